import shutil
from pathlib import Path

import duckdb
import pandas as pd
import pytest

from samgep import InputError, cohort_from_omop
from samgep.data import Omop, connect, read_cohort

BIG = -4783904755296699562
TABLES = {
    "person": {"person_id": [BIG, 2, 3]},
    "observation_period": {
        "person_id": [BIG, 2, 2, 99],
        "observation_period_start_date": ["2150-01-10", "2020-01-01", "2020-04-01", "2020-01-01"],
        "observation_period_end_date": ["2150-03-09", "2020-01-31", "2020-04-30", "2020-02-01"],
    },
    "condition_occurrence": {
        "person_id": [BIG, BIG, BIG, 2, 2, 3],
        "condition_concept_id": [11, 12, 0, 11, 11, 11],
        "condition_start_date": [
            "2150-01-10",
            "2150-03-09",
            "2150-01-11",
            "2020-02-15",
            "2020-04-30",
            "2020-01-01",
        ],
        "condition_start_datetime": ["2150-01-10 13:00:00", *[None] * 5],
        "visit_occurrence_id": [BIG + 1, *[None] * 5],
    },
    "drug_exposure": {"person_id": [2], "drug_concept_id": [20], "drug_exposure_start_date": ["2020-01-05"]},
    "measurement": {"person_id": [], "measurement_concept_id": [], "measurement_date": []},
    "visit_occurrence": {
        "person_id": [BIG, BIG, 2],
        "visit_start_date": ["2150-01-10", "2150-01-20", "2020-04-02"],
    },
    "concept": {
        "concept_id": [10, 11, 12],
        "concept_name": ['"Open quote', "None", '5" wound'],
        "valid_start_date": ["1970-01-01"] * 3,
    },
    "concept_ancestor": {"ancestor_concept_id": [10, 10, 11], "descendant_concept_id": [11, 12, 11]},
}


def save(folder, layout):
    folder = folder / "cdm"
    folder.mkdir()
    for name, columns in TABLES.items():
        frame = pd.DataFrame(columns, dtype=object)
        dates = [column for column in frame if column.endswith("_date")]
        if layout == "csv":
            frame.to_csv(folder / f"{'2b_' * name.startswith('concept')}{name}.csv.gz", index=False)
        elif layout == "athena":
            frame[dates] = frame[dates].map(lambda date: date.replace("-", ""))
            lines = [
                "\t".join("" if cell is None else str(cell) for cell in row)
                for row in [list(frame), *frame.to_numpy()]
            ]
            (folder / f"{name.upper()}.csv").write_text("\n".join(lines))
        elif layout == "parquet parts":
            (folder / name).mkdir()
            frame[:1].to_parquet(folder / name / "part-0.parquet")
            frame[1:].to_parquet(folder / name / "part-1.parquet")
        else:
            frame = frame.astype(dict.fromkeys(dates, "datetime64[us]"))
            with duckdb.connect(folder / "site.duckdb") as database:
                database.register("frame", frame)
                database.execute(
                    f"CREATE SCHEMA IF NOT EXISTS cdm; CREATE TABLE cdm.{name.upper()} AS FROM frame"
                )
    return folder / "site.duckdb" if layout == "duckdb" else folder


@pytest.mark.parametrize("layout", ["csv", "athena", "parquet parts", "duckdb"])
def test_every_layout_gives_the_same_cohort(tmp_path, layout):
    path = save(tmp_path, layout)
    cohort = cohort_from_omop(path)
    assert cohort.to_frame().filter(regex="^(?!label|samgep_)").to_dict("list") == {
        "patient": [BIG, BIG, 2, 2],
        "time": [0, 1, 0, 3],
        "utilization": [2, 0, 0, 1],
        "11": [1, 0, 0, 1],
        "12": [0, 1, 0, 0],
        "20": [0, 0, 1, 0],
    }
    assert dict(cohort.dropped[["reason", "count"]].to_numpy()) == dict.fromkeys(
        [
            "no observation period",
            "no such person",
            "patient not followed",
            "in a gap of follow-up",
            "no code, or concept 0",
        ],
        1,
    )
    with connect() as database:
        omop = Omop(database, path)
        concepts = omop.table("concept", {"concept_name": "text", "valid_start_date": "time"}).df()
        assert concepts["concept_name"].tolist() == TABLES["concept"]["concept_name"]
        assert (concepts["valid_start_date"] == "1970-01-01").all()
        assert omop.events(visits=True).aggregate("max(visit::VARCHAR)").fetchall() == [(str(BIG + 1),)]


def test_the_command_counts_descendants_for_an_omop_cohort_table(run_cli, tmp_path):
    (tmp_path / "concepts.csv").write_text("Concept Id,Code\n10,G35\n11,G36\n")
    (tmp_path / "members.csv").write_text(f"subject_id,cohort_start_date\n{BIG},2150-01-01\n")
    options = [
        "--features",
        tmp_path / "concepts.csv",
        "--descendants",
        "--follow-up",
        tmp_path / "members.csv",
    ]
    assert run_cli("cohort", save(tmp_path, "csv"), *options, "--out", tmp_path / "c.csv")[0] == 0
    cohort = read_cohort(tmp_path / "c.csv")
    assert cohort.features == ("10", "11")
    assert cohort.counts.toarray().tolist() == [[1, 1], [0, 0], [1, 0]]


def test_periods_under_a_day_use_the_time_of_day(tmp_path):
    cohort = cohort_from_omop(save(tmp_path, "csv"), "6 hours", features=[11]).select([BIG])
    assert cohort.time[cohort.counts.nonzero()[0]].tolist() == [2]


def test_misnamed_doubled_and_absent_tables(tmp_path):
    folder = save(tmp_path, "athena")
    (folder / "DRUG_EXPOSURE.csv").rename(folder / "DRUGS_EXPOSURE.csv")
    assert "DRUGS_EXPOSURE.csv" in cohort_from_omop(folder).summary()
    (folder / "CONCEPT_ANCESTOR.csv").unlink()
    with pytest.raises(InputError, match="no concept_ancestor table"):
        cohort_from_omop(folder, features=[10], descendants=True)
    shutil.copy(folder / "CONDITION_OCCURRENCE.csv", folder / "condition_occurrence.tsv")
    with pytest.raises(InputError, match="more than once"):
        cohort_from_omop(folder)
    with pytest.raises(InputError, match="none of the OMOP tables"):
        cohort_from_omop(tmp_path)
    with pytest.raises(InputError, match="not a DuckDB file"):
        cohort_from_omop(folder / "PERSON.csv")


def test_the_database_fetches_nothing_and_spills_in_private():
    with connect() as database:
        settings = dict(database.sql("SELECT name, value FROM duckdb_settings()").fetchall())
        spill = Path(settings["temp_directory"])
        assert settings["autoinstall_known_extensions"] == settings["enable_external_access"] == "false"
        assert spill.stat().st_mode & 0o077 == 0 and Path.cwd() not in spill.parents
    assert not spill.exists()
