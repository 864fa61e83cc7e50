import pickle
import uuid
from datetime import datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from samgep import InputError
from samgep.data import read_table, write_table
from samgep.data.tables import parquet_blocks


def save(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)
    return path


def test_nested_parts_are_read_and_a_writers_leftovers_are_not(tmp_path):
    save(tmp_path / "held_out/0.parquet", id=[1], x=[0.5])
    save(tmp_path / "train/a/0.snappy.PARQUET", x=[2], id=["007"])
    save(tmp_path / "train/000000_0", id=pa.array([3], pa.int32()), x=[None], extra=[1])
    for leftover in ("_temporary/0.parquet", ".1a2b-0.parquet", "_metadata"):
        save(tmp_path / leftover, id=[9], x=[9])
    (tmp_path / "README").write_text("notes")
    table = read_table(tmp_path, {"id": "id", "x": "number"}).fillna({"x": -1})
    assert table[["id", "x"]].to_numpy().tolist() == [["1", 0.5], ["3", -1], ["007", 2]]
    with pytest.raises(InputError, match=r"0\.parquet has no column 'extra'"):
        read_table(tmp_path, {"extra": "number"})


def test_hive_folders_are_columns(tmp_path):
    save(tmp_path / "patient=007/code=A%2FB/year=2020/0.parquet", n=[1, 2])
    save(tmp_path / "patient=12/code=__HIVE_DEFAULT_PARTITION__/year=2021/0.parquet", n=[3])
    kinds = {"patient": "id", "code": "text"}
    table = read_table(tmp_path, kinds).fillna({"code": "none"})
    assert table.to_numpy().tolist() == [
        [1, "007", "A/B", 2020],
        [2, "007", "A/B", 2020],
        [3, "12", "none", 2021],
    ]
    assert read_table(tmp_path, {"patient": "id"}, others=None)["patient"].tolist() == ["007", "007", "12"]
    assert read_table(parquet_blocks(tmp_path, "patient", 1)[0], kinds)["patient"].tolist() == ["007", "007"]


@pytest.mark.parametrize(
    ("mark", "name"),
    [("_delta_log/0.json", "Delta"), (".hoodie/x", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")],
)
@pytest.mark.parametrize("folder", ["", "t", "t/data/site=a"])
def test_a_table_that_keeps_replaced_rows_is_refused(tmp_path, mark, name, folder):
    save(tmp_path / "t/data/site=a/0.parquet", n=[1])
    save(tmp_path / "t" / mark, n=[1])
    with pytest.raises(InputError, match=name):
        read_table(tmp_path / folder)


def test_int96_keeps_far_dates(tmp_path):
    dates = [datetime(1, 1, 1), datetime(2020, 1, 31, 12), datetime(9999, 12, 31)]
    options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
    pq.write_table(pa.table({"end": dates}), tmp_path / "t.parquet", **options)
    assert read_table(tmp_path / "t.parquet", {"end": "time"})["end"].tolist() == dates


def test_decimals_floats_and_uuids(tmp_path):
    ids = [uuid.UUID(int=2**127 + i) for i in range(2)]
    decimals = pa.array([Decimal(0), Decimal(4783904755296699562)], pa.decimal128(38, 10))
    path = save(
        tmp_path / "t.parquet",
        id=decimals,
        concept=decimals,
        age=pa.array([Decimal("61.10"), None], pa.decimal128(5, 2)),
        time=pa.array([0.7, 0.3], pa.float32()),
        code=pa.array([250.1, 401], pa.float32()),
        key=pa.array([item.bytes for item in ids], pa.binary(16)),
        rounded=pa.array([1, 2**24 + 1.0], pa.float32()),
    )
    table = read_table(path, {"id": "id", "concept": "integer", "time": "time", "code": "text", "key": "id"})
    assert table["id"].tolist() == table["concept"].tolist() == [0, 4783904755296699562]
    assert table["age"][0] == 61.1 and table["time"].tolist() == [0.7, 0.3]
    assert table["code"].tolist() == ["250.1", "401"] and table["key"].tolist() == [*map(str, ids)]
    assert read_table(pd.DataFrame({"key": ids}), {"key": "id"})["key"].tolist() == [*map(str, ids)]
    with pytest.raises(InputError, match=r"'rounded', row 2.*lost its last digits"):
        read_table(path, {"rounded": "id"})


def test_columns_that_are_not_used_may_hold_anything(tmp_path):
    path = save(
        tmp_path / "t.parquet",
        far=pa.array([2**31 - 1], pa.date32()),
        scan=[b"\x81\xff\x00"],
        codes=[["a", "b"]],
        nested=[{"id": 1}],
        id=[7],
    )
    for others in (None, "auto"):
        assert read_table(path, {"id": "id"}, others=others)["id"].tolist() == [7]
    with pytest.raises(InputError, match="'codes', holds lists"):
        read_table(path, {"codes": "text"})


@pytest.mark.parametrize("levels", [["placebo", "low", "high", "unused"], [3, 1, 2, 9]])
def test_categories_keep_their_order(tmp_path, levels):
    frame = pd.DataFrame({"arm": pd.Categorical([levels[2], None, levels[0]], levels, ordered=True), "n": 1})
    assert read_table(frame)["arm"].equals(frame["arm"])
    write_table(frame, tmp_path / "t.parquet")
    arm = read_table(tmp_path / "t.parquet", {"arm": "auto"})["arm"]
    assert arm.cat.ordered and arm.cat.categories.tolist() == [*map(str, levels)]
    assert arm.cat.codes.tolist() == [2, -1, 0]
    frame.to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet")["arm"].dtype == "category"


@pytest.mark.parametrize(
    ("ids", "sizes"),
    [
        ("aaabbbbbcdddeeefgghh", [8, 4, 4, 4]),
        ("aabbccddaeeffgghhiij", [9, 6, 5]),
        ("abcdefghijabcdefghij", [20]),
    ],
)
def test_blocks_keep_each_ids_rows_together(tmp_path, ids, sizes):
    table = pa.table({"id": list(ids), "x": [*map(str, range(19)), "many"]})
    pq.write_table(table[:10], tmp_path / "0.parquet", row_group_size=4)
    pq.write_table(table[10:], tmp_path / "1.parquet", row_group_size=2)
    blocks = pickle.loads(pickle.dumps(parquet_blocks(tmp_path, "ID", 4)))
    frames = [read_table(block) for block in blocks]
    assert [*map(len, frames)] == sizes and pd.concat(frames).to_dict("list") == table.to_pydict()
    with pytest.raises(InputError, match="row 20: 'many'"):
        read_table(blocks[-1], {"x": "number"})
