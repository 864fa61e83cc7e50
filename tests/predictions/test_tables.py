"""Any classifier's table, matched to a cohort and checked."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from samgep import Cohort, InputError
from samgep.predictions import Predictor, held_out_predictions

FRAME = pd.DataFrame(
    {
        "patient": [7, 7, 7, 12, 12],
        "time": pd.to_datetime(["2020-01-01", "2020-02-01", "2020-03-01", "2020-01-01", "2020-02-01"]),
        "label": [0, 1, 0, None, None],
        "code": [0, 2, 1, 1, 0],
    }
)
COHORT = Cohort(FRAME[::-1])
TABLE = FRAME[["patient", "time"]].assign(probability=[0.2, 0.5, 0.1, 0.4, 0.0])


@pytest.mark.parametrize(
    "respell",
    [
        lambda table: table,
        lambda table: table[::-1],
        lambda table: table.astype({"patient": str, "time": str}),
        lambda table: table.astype({"patient": float}).rename(columns=str.upper),
        lambda table: pd.concat([table[:1].assign(patient="A1"), table]),
        lambda table: table.assign(in_sample="FALSE"),
    ],
)
def test_rows_are_matched_however_the_table_spells_them(respell, tmp_path):
    respell(TABLE).to_csv(tmp_path / "table.csv", sep=";")
    for source in (respell(TABLE), tmp_path / "table.csv"):
        predictions = held_out_predictions(source, COHORT)
        assert_allclose(predictions.probability, TABLE["probability"])
        assert_allclose(predictions.cumulative_probability, [0.2, 0.6, 0.64, 0.4, 0.4])
        assert_allclose(predictions.expected_episodes, [0.2, 0.6, 0.65, 0.4, 0.4])


def test_a_model_is_asked_through_the_protocol_and_gives_the_phenotype():
    class Onset:
        phenotype = "onset"

        def held_out(self, cohort):
            return TABLE

    assert isinstance(Onset(), Predictor)
    assert_allclose(held_out_predictions(Onset(), COHORT).expected_episodes, [0.2, 0.5, 0.5, 0.4, 0.4])


def test_in_sample_predictions_need_held_out_ones_beside_them():
    table = TABLE.assign(in_sample=FRAME["patient"] == 7, cumulative_probability=1.0)
    with pytest.raises(InputError, match="patient '7' are in-sample"):
        held_out_predictions(table, COHORT)
    mended = held_out_predictions(table.assign(held_out_probability=[0.1, 0, 0, np.nan, np.nan]), COHORT)
    assert_allclose(mended.cumulative_probability, [0.1, 0.1, 0.1, 0.4, 0.4])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE[:3], "lack 2 of the 5 rows .unreviewed patients need predictions too"),
        (TABLE.assign(probability=[0, 0, 0, 0, np.nan]), "'probability' has nan for patient 12"),
        (TABLE.assign(probability=55), "needs a number from 0 to 1"),
        (TABLE["probability"].to_numpy(), "table of patient, time and probability, not ndarray"),
    ],
)
def test_faulty_tables(table, message):
    with pytest.raises(InputError, match=message):
        held_out_predictions(table, COHORT)
