"""MEDS and REDCap as they come, id columns by table, and the command's care for its earlier output."""

import datetime
import io

import numpy as np
import pandas as pd
import pytest

from samgep import InputError, cohort_from_events, read_cohort

EVENTS = pd.DataFrame({"patient": [1, 1, 2, 2, 3, 3], "date": ["2020-01-01", "2020-02-20"] * 3, "code": "A"})
RELAPSE, CLEAR, UNREAD = [0, 1], [0, 0], [np.nan, np.nan]


def test_a_meds_data_set(run_cli, tmp_path):
    rows = [
        (1, None, "GENDER//F"),
        (1, "1950-03-01", "MEDS_BIRTH"),
        (1, "2020-01-01", "ICD10CM//G35"),
        (1, "2020-03-10", "MEDS_DEATH"),
        (2, "1960-01-01", "MEDS_BIRTH"),
        (2, "1960-01-01", "Gender/M"),
        (2, "2020-01-01", "ICD10CM//G35"),
    ]
    events = pd.DataFrame(rows, columns=["subject_id", "time", "code"]).astype({"time": "datetime64[us]"})
    codes = pd.DataFrame({"code": ["ICD10CM//G35"], "description": "MS", "parent_codes": [["G"]]})
    tables = {"data/train/0": events[:4], "data/tuning/0": events[4:], "metadata/codes": codes}
    for name, table in tables.items():
        (tmp_path / "meds" / name).parent.mkdir(parents=True)
        table.to_parquet(tmp_path / "meds" / f"{name}.parquet")
    for folder in ("meds", "meds/data"):
        options = ["--covariate", "age", "--covariate", "sex", "--out", tmp_path / "c.csv"]
        assert run_cli("cohort", tmp_path / folder, *options)[0] == 0
        cohort = read_cohort(tmp_path / "c.csv")
        assert cohort.time.tolist() == [0, 1, 2, 0] and cohort.names == {"ICD10CM//G35": "MS"}
        assert cohort.features == ("ICD10CM//G35",)
        assert cohort.baseline.to_numpy().tolist() == [[69, "female"], [60, "male"]]
        assert cohort.follow_up()["exit"].tolist() == ["death", "censored"]
    status, _, error = run_cli("cohort", tmp_path / "meds/data", "--out", tmp_path / "meds/data/c.parquet")
    assert status and "a part of the input" in error


@pytest.mark.parametrize(
    ("export", "labels"),
    [
        ("record_id,date,relapse_complete | 1,2020-02-10,2 | 2,,1 | 3,,0", [RELAPSE, CLEAR, UNREAD]),
        ("record_id,date,relapse_complete | 1,2020-02-10,0 | 2,,0", [RELAPSE, CLEAR, UNREAD]),
        (
            "Record ID,Complete?,Date,Complete? | 1,Complete,2020-02-10,Complete | 2,Incomplete,,Complete"
            "| 3,Complete,,Incomplete",
            [RELAPSE, CLEAR, UNREAD],
        ),
        (
            "record_id,redcap_repeat_instrument,redcap_repeat_instance,chart_complete,date,relapse_complete"
            "| 1,,,2,, | 1,relapse,1,,2020-02-10,0 | 2,,,2,, | 3,,,0,,",
            [RELAPSE, CLEAR, UNREAD],
        ),
        (
            "record_id,redcap_repeat_instance,enrolment_complete,date,relapse_complete"
            "| 1,,2,, | 1,1,,2020-02-10,2 | 2,,2,, | 3,,2,, | 3,1,,,2",
            [RELAPSE, UNREAD, CLEAR],
        ),
        (
            "record_id,redcap_repeat_instance,event,date | 1,,1, | 1,1,,2020-02-10 | 2,,0, | 3,,,",
            [RELAPSE, CLEAR, UNREAD],
        ),
    ],
    ids=["raw", "no status set", "labels", "repeating", "none is an instance", "answer on another form"],
)
def test_redcap_tells_read_from_unread(tmp_path, export, labels):
    (tmp_path / "r.csv").write_text(export.replace("|", "\n"))
    cohort = cohort_from_events(EVENTS, review=tmp_path / "r.csv", patient="record_id")
    np.testing.assert_array_equal(cohort.labels, np.ravel(labels))


def test_a_date_on_an_unfinished_form_is_refused():
    sheet = pd.DataFrame({"patient": [1, 2], "date": "2020-02-10", "relapse_complete": [2, 0]})
    with pytest.raises(InputError, match=r"patient 2.*marked Incomplete"):
        cohort_from_events(EVENTS, review=sheet)
    with pytest.raises(InputError, match="row 2: 'done' is not one of REDCap's"):
        cohort_from_events(EVENTS, review=sheet.assign(relapse_complete=[2, "done"]))
    assert np.nansum(cohort_from_events(EVENTS, review=sheet.assign(relapse_complete=[1, 0])).labels) == 2


def test_redcap_follow_up_is_spread_over_events():
    export = (
        "record_id,redcap_event_name,start,arm,end\n1,first,2020-01-01,a,\n1,visit,,,\n1,last,,,2020-03-31"
    )
    spans = pd.read_csv(io.StringIO(export))
    cohort = cohort_from_events(
        EVENTS, follow_up=spans, covariates=["arm"], patient={"follow_up": "record_id"}
    )
    assert cohort.n_rows == 3 and cohort.baseline["arm"].tolist() == ["a"]


@pytest.mark.parametrize("clock", ["12:30", pd.Timedelta(hours=12), datetime.time(12)])
def test_a_time_of_day_beside_the_date_is_not_the_events_time(tmp_path, clock):
    EVENTS.assign(time=clock).to_parquet(tmp_path / "e.parquet")
    with pytest.raises(InputError, match="Name 'date' as the time column"):
        cohort_from_events(tmp_path / "e.parquet", 30)
    assert cohort_from_events(tmp_path / "e.parquet", time="date").n_rows == 6


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    EVENTS.to_csv("events.csv", index=False)
    pd.DataFrame({"patient": [1, 2], "date": ["2020-02-10", None]}).to_csv("review.csv", index=False)


def test_each_table_has_its_own_id_column(files, run_cli):
    EVENTS.rename(columns={"patient": "mrn"}).assign(patient=9).to_csv("events.csv", index=False)
    pd.DataFrame({"record_id": [2], "mrn": 1, "date": "2020-02-10"}).to_csv("review.csv", index=False)
    command = ["cohort", "events.csv", "--review", "review.csv", "--out", "c.csv", "--patient"]
    assert run_cli(*command, "mrn", "--patient", "review=record_id")[0] == 0
    np.testing.assert_array_equal(read_cohort("c.csv").labels, np.ravel([UNREAD, RELAPSE, UNREAD]))
    for wrong, message in (
        ("mnr", "no column 'mnr'"),
        ("review=id", "no column 'id'"),
        ("sheet=x", "tables are"),
    ):
        assert message in run_cli(*command, wrong)[2]


@pytest.mark.parametrize("out", ["c.csv", "c.parquet"])
def test_a_labelled_table_is_never_replaced_by_one_with_fewer_labels(files, run_cli, tmp_path, out):
    command = ["cohort", "events.csv", "--out", out]
    assert run_cli(*command)[0] == run_cli(*command, "--review", "review.csv")[0] == 0
    assert run_cli(*command, "--review", "review.csv", "--period", "week")[0] == 0
    before = (tmp_path / out).read_bytes()
    assert "would lose, for patient '1', '2'" in run_cli(*command)[2]
    pd.read_csv("review.csv")[:1].to_csv("fewer.csv", index=False)
    assert "would lose, for patient '2'" in run_cli(*command, "--review", "fewer.csv")[2]
    assert (tmp_path / out).read_bytes() == before


def test_only_the_commands_own_table_is_replaced(files, run_cli):
    assert "not this command's earlier output" in run_cli("cohort", "events.csv", "--out", "review.csv")[2]
    run_cli("cohort", "events.csv", "--out", "c.csv")
    pd.read_csv("c.csv").assign(arm="a").to_csv("c.csv", index=False)
    assert "not this command's earlier output" in run_cli("cohort", "events.csv", "--out", "c.csv")[2]
    assert "one of the inputs" in run_cli("cohort", "events.csv", "--out", "d.csv", "--calendar", "d.csv")[2]
