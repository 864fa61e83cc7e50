import zipfile
from datetime import datetime

import openpyxl
import pandas as pd
import pytest

from samgep import InputError
from samgep.data import read_table

REVIEW = {"patient": "id", "date": "time"}
FEBRUARY = datetime(2020, 2, 10)


@pytest.fixture
def workbook(tmp_path):
    def save(rows, merged=(), edits=()):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cells in merged:
            book.active.merge_cells(cells)
        hidden = book.create_sheet("old copy")
        hidden.append(["patient", "date"])
        hidden.sheet_state = "hidden"
        book.save(tmp_path / "saved.xlsx")
        with (
            zipfile.ZipFile(tmp_path / "saved.xlsx") as old,
            zipfile.ZipFile(tmp_path / "t.xlsx", "w") as new,
        ):
            for name in old.namelist():
                content = old.read(name).replace(b"<v></v>", b"<v />").replace(b"<v/>", b"<v />")
                for before, after in edits:
                    content = content.replace(before, after)
                new.writestr(name, content)
        return tmp_path / "t.xlsx"

    return save


def test_a_merged_cell_belongs_to_every_row_that_it_spans(tmp_path):
    frame = pd.DataFrame({"patient": [1, 1, 1, 2], "date": FEBRUARY, "code": list("abcd")})
    frame.set_index(["patient", "date", "code"]).assign(n=1).to_excel(tmp_path / "t.xlsx")
    assert read_table(tmp_path / "t.xlsx", REVIEW).drop(columns="n").to_dict() == frame.to_dict()


def test_a_merged_title_and_a_header_two_rows_deep(workbook):
    rows = [["Review"], ["patient", "Relapse"], [None, "date", "end"], [1, FEBRUARY], [None, FEBRUARY], [2]]
    table = read_table(workbook(rows, ["A1:C1", "A2:A3", "B2:C2", "A4:A5"]), REVIEW)
    assert list(table) == ["patient", "date", "end"]
    assert table["patient"].tolist() == [1, 1, 2] and table["date"].count() == 2


FORMULA = [["patient", "date"], [1, "=C9"], [2, FEBRUARY]]
SAVED_BY_EXCEL = (b'fullCalcOnLoad="1"', b"")
AS_TEXT = (b'<c r="B2">', b'<c r="B2" t="str">')


@pytest.mark.parametrize(
    "edits",
    [[], [(b"<v />", b"<v>0</v>")], [AS_TEXT, (b"<v />", b"")]],
    ids=["openpyxl", "XlsxWriter", "openxlsx"],
)
def test_a_formula_with_no_stored_value_is_refused_where_it_is_used(workbook, edits):
    path = workbook(FORMULA, edits=edits)
    with pytest.raises(InputError, match="'date', row 2: a formula has no stored value"):
        read_table(path, REVIEW)
    assert read_table(path, {"patient": "id"})["patient"].tolist() == [1, 2]


def test_a_formula_may_come_to_nothing_or_to_zero(workbook):
    assert read_table(workbook(FORMULA, edits=[SAVED_BY_EXCEL, AS_TEXT]), REVIEW)["date"].count() == 1
    path = workbook(FORMULA[:2], edits=[SAVED_BY_EXCEL, (b"<v />", b"<v>0</v>")])
    assert read_table(path, {"date": "number"})["date"].tolist() == [0]


@pytest.mark.parametrize("text", ["25/01/2020", "1/25/20", "25-01-2020 08:00"])
def test_half_converted_dates_are_refused(workbook, text):
    with pytest.raises(InputError, match=r"'date', row 3: .* mix with date cells"):
        read_table(workbook([["patient", "date"], [1, FEBRUARY], [2, text]]), REVIEW)
    with pytest.raises(InputError, match=r"'end', row 2: .* mix with date cells"):
        read_table(workbook([["date", "end"], [FEBRUARY, text]]), {"date": "time", "end": "time"})
    typed_in = datetime(2020, 12, 31)
    with pytest.raises(InputError, match="mix with date cells"):
        read_table(workbook([["date", "end"], [FEBRUARY, typed_in], [text]]), {"date": "time", "end": "time"})


@pytest.mark.parametrize(("cell", "text"), [(datetime(2020, 2, 20), "25/01/2020"), (FEBRUARY, "2020-01-25")])
def test_a_mix_that_shows_no_swap_is_read(workbook, cell, text):
    table = read_table(workbook([["patient", "date"], [1, cell], [2, text]]), REVIEW)
    assert table["date"].tolist() == [cell, datetime(2020, 1, 25)]


def test_errors_in_other_columns_and_a_wrong_size_are_harmless(workbook):
    rows = [["patient", "ratio", None, "ratio"], [1, "#DIV/0!", "x", 1], [2, 1.5, None, "1,200"]]
    path = workbook(rows, edits=[(b'ref="A1:D3"', b'ref="A1:A1"')])
    assert read_table(path, {"patient": "id"})["patient"].tolist() == [1, 2]
