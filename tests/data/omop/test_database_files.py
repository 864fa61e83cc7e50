import os
import subprocess
import sys
import time

import duckdb
import pandas as pd
import pytest

from samgep import InputError, cohort_from_omop

EVENT = "1::HUGEINT AS person_id, 10 AS condition_concept_id, DATE '2020-01-05' AS condition_start_date"
TABLE = f"CREATE SCHEMA cdm; CREATE TABLE cdm.cdm.condition_occurrence AS SELECT {EVENT};"
AGAIN = f"INSERT INTO cdm.cdm.condition_occurrence SELECT {EVENT}"


def test_views_and_a_schema_named_like_the_file(tmp_path):
    drugs = {"person_id": [1], "drug_concept_id": 20, "drug_exposure_start_date": "2020-01-06"}
    pd.DataFrame(drugs).to_parquet(tmp_path / "drugs.parquet")
    with duckdb.connect(tmp_path / "cdm.duckdb") as database:
        database.execute("SET file_search_path = ?", [str(tmp_path)])
        database.execute(f"""{TABLE}
            CREATE VIEW drug_exposure AS FROM 'drugs.parquet';
            CREATE TABLE gone (x INTEGER); CREATE VIEW note AS FROM gone; DROP TABLE gone""")
    assert cohort_from_omop(tmp_path / "cdm.duckdb").features == ("10", "20")
    (tmp_path / "drugs.parquet").unlink()
    with pytest.raises(InputError, match=r"drug_exposure cannot be read: .*drugs\.parquet"):
        cohort_from_omop(tmp_path / "cdm.duckdb")


def test_a_file_that_this_program_holds_open(tmp_path):
    with duckdb.connect(tmp_path / "cdm.duckdb") as database:
        database.execute(TABLE + AGAIN)
        assert cohort_from_omop(tmp_path / "cdm.duckdb").counts.sum() == 2
        database.execute(AGAIN)
    assert cohort_from_omop(tmp_path / "cdm.duckdb").counts.sum() == 3


def test_a_file_that_another_program_holds_open(tmp_path):
    hold = "import duckdb, sys; d = duckdb.connect('cdm.duckdb'); d.execute(sys.argv[1])"
    hold += "; print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, TABLE + AGAIN], cwd=tmp_path, **pipes) as other:
        other.stdout.readline()
        assert cohort_from_omop(tmp_path / "cdm.duckdb").counts.sum() == 2
        other.communicate(b"\n")


def test_another_kind_of_database_is_named(tmp_path):
    (tmp_path / "cdm.db").write_bytes(b"SQLite format 3\0" + bytes(5000))
    with pytest.raises(InputError, match="not a DuckDB file"):
        cohort_from_omop(tmp_path / "cdm.db")


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_a_killed_program_leaves_no_scratch_files(tmp_path):
    spill = """if True:
        from samgep.data import connect
        with connect() as database:
            database.execute("SET memory_limit = '8MB'; SET threads = 1")
            database.execute("CREATE TABLE events AS SELECT hash(range) FROM range(2000000)")
            print(flush=True)
            input()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", spill], env=os.environ | {"TMPDIR": str(tmp_path)}, **pipes
    ) as run:
        run.stdout.readline()
        assert list(tmp_path.glob("*/*"))
        run.kill()
    deadline = time.monotonic() + 30
    while list(tmp_path.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not list(tmp_path.iterdir())
