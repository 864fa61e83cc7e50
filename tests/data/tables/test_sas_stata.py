from datetime import datetime
from types import SimpleNamespace

import pandas as pd
import pyreadstat
import pytest

from samgep import InputError
from samgep.data import read_table

JULY = datetime(2020, 7, 1)
DAYS = (JULY - datetime(1960, 1, 1)).days
SECONDS = DAYS * 86400


def times_in(path, write, stored, **options):
    frame = pd.DataFrame({f"t{i}": [value, None] for i, value in enumerate(stored.values())}, dtype=float)
    write(frame.assign(n=1), str(path), variable_format=dict(zip(frame, stored, strict=True)), **options)
    table = read_table(path, dict.fromkeys(frame, "time"), others="number").drop(columns="n")
    assert table.iloc[1].isna().all()
    return dict(zip(stored, table.iloc[0], strict=True))


def test_every_stata_date_format(tmp_path):
    stored = dict.fromkeys(["%td", "%tdDD/NN/CCYY", "%-tdMonth_dd", "%d", "%dD_m_Y"], DAYS)
    stored |= {"%tc": SECONDS * 1000, "%tcHH:MM": SECONDS * 1000, "%tC": (SECONDS + 27) * 1000}
    stored |= {"%tm": 726, "%tmCCYY-NN": 726, "%tq": 242, "%th": 121, "%tw": 60 * 52 + 26}
    others = {"%ty": datetime(2020, 1, 1), "%tg": 5, "%9.0g": 5, "%tdCCYY": datetime(9999, 12, 31)}
    found = times_in(
        tmp_path / "t.dta", pyreadstat.write_dta, stored | others | {"%ty": 2020, "%tdCCYY": 1e8}
    )
    assert found == dict.fromkeys(stored, JULY) | others


def test_every_family_of_sas_date_formats(tmp_path):
    dates = (
        "DATE9. DATE11. MONYY7. YYMMDDN8. MMDDYYS10. DDMMYYP10. YYQ6. WORDDATE18. YEAR4. E8601DA10. NLDATE20."
    )
    moments = "DATETIME22.3 DTDATE9. E8601DN10. B8601DT19. DATEAMPM22. NLDATM30. DTMONYY7. E8601DZ25."
    stored = dict.fromkeys(dates.split(), DAYS) | dict.fromkeys(moments.split(), SECONDS)
    found = times_in(tmp_path / "t.xpt", pyreadstat.write_xport, stored | {"TIME8.": 43200, "BEST12.": 3})
    assert found == dict.fromkeys(stored, JULY) | {"TIME8.": 0.5, "BEST12.": 3}


def test_a_business_calendar_is_refused_as_a_time(tmp_path):
    with pytest.raises(InputError, match="dofb"):
        times_in(tmp_path / "t.dta", pyreadstat.write_dta, {"%tbsimple": 3})


def test_value_labels_or_values_as_the_column_is_used(tmp_path):
    frame = pd.DataFrame({name: [2, 1, 2, 3] for name in ("arm", "grade", "code", "day")})
    frame = frame.assign(event=[1, 2, 2, 1], age=[61, 70, 48, 999], patient=[1, 2, 3, 4])
    labels = {
        "arm": {1: "placebo", 2: "drug b", 3: "drug a"},
        "grade": {1: "mild", 2: "moderate", 3: "severe"},
        "code": {1: "G35", 2: "I10"},
        "day": {1: "2020-01-05", 2: "2020-02-05", 3: "2020-03-05"},
        "event": {1: "No", 2: "Yes"},
        "age": {999: "unknown"},
        "patient": {1: "007", 2: "012", 3: "013", 4: "020"},
    }
    pyreadstat.write_dta(frame, str(tmp_path / "t.dta"), variable_value_labels=labels)
    kinds = {"grade": "number", "code": "text", "day": "time", "event": "number", "patient": "id"}
    table = read_table(tmp_path / "t.dta", kinds)
    assert table["arm"].cat.categories.tolist() == ["placebo", "drug b", "drug a"]
    assert table.iloc[0].tolist() == ["drug b", 2, "I10", datetime(2020, 2, 5), 0, 61, "007"]
    assert table.iloc[3].tolist() == ["drug a", 3, "3", datetime(2020, 3, 5), 0, 999, "020"]


def test_sas_labels_come_from_the_catalogue_beside_the_file(tmp_path, monkeypatch):
    frame = pd.DataFrame({"arm": [2.0, 1, 3], "dose": [2.0, 1, 3], "sex": list("121")}).astype(
        {"sex": object}
    )
    pyreadstat.write_xport(
        frame, str(tmp_path / "t.xpt"), variable_format={"arm": "ARMF.", "dose": "8.2", "sex": "$SEX."}
    )
    table = read_table(tmp_path / "t.xpt", {"arm": "auto", "dose": "auto"})
    assert table["arm"].cat.categories.tolist() == ["1", "2", "3"] and table["dose"].dtype == float
    # Only SAS can write a catalogue.
    (tmp_path / "FORMATS.sas7bcat").touch()
    catalogue = SimpleNamespace(
        value_labels={"ARMF": {1.0: "placebo", 2.0: "b", 3.0: "a"}, "$SEX.": {"1": "m", "2": "f"}}
    )
    monkeypatch.setattr(pyreadstat, "read_sas7bcat", lambda path: (None, catalogue))
    assert read_table(tmp_path / "t.xpt").iloc[1].tolist() == ["placebo", 1, "f"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("version", [12, 13, 14, None])
def test_text_in_the_files_own_encoding(tmp_path, encoding, version):
    word = "fièvre €".encode(encoding)
    frame = pd.DataFrame({"code": ["Q" * len(word), ""], "arm": [1, 1]}).astype({"code": object})
    path = tmp_path / ("t.dta" if version else "t.xpt")
    if version:
        pyreadstat.write_dta(
            frame, str(path), version=version, variable_value_labels={"arm": {1: frame["code"][0]}}
        )
    else:
        pyreadstat.write_xport(frame, str(path))
    path.write_bytes(path.read_bytes().replace(b"Q" * len(word), word))
    table = read_table(path, {"code": "text"})
    assert table["code"][0] == "fièvre €" and pd.isna(table["code"][1])
    assert table["arm"][0] == ("fièvre €" if version else 1)


def test_an_id_that_stata_stored_as_a_float_may_be_rounded(tmp_path):
    pd.DataFrame({"id": [123456789, 2]}, dtype="float32").to_stata(tmp_path / "t.dta", write_index=False)
    with pytest.raises(InputError, match="lost its last digits"):
        read_table(tmp_path / "t.dta", {"id": "id"})
