import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from samgep import Cohort, InputError


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "patient": ["b", "a", "b", "c", "a"],
            "time": [3, 1, 0, 5, 0],
            "label": [1, np.nan, 0, np.nan, 0],
            "utilization": [2, 0, 1, 4, 3],
            "y": [0, 1, 0, 2, 0],
            "x": [1.5, 0, 0, -1, 4],
        },
        index=list("vwxyz"),
    )


def test_rows_and_features_are_sorted_and_restored(frame):
    cohort = Cohort(frame)
    assert list(cohort.patients) == ["a", "b", "c"]
    assert_array_equal(cohort.offsets, [0, 2, 4, 5])
    assert_array_equal(cohort.steps, [0, 1, 0, 3, 0])
    assert_array_equal(cohort.counts.toarray(), [[4, 0], [0, 1], [0, 0], [1.5, 0], [-1, 2]])
    pd.testing.assert_frame_equal(cohort.to_frame()[frame.columns], frame, check_dtype=False)
    assert_array_equal(cohort.align(frame.iloc[:4]), [-1, 1, 2, 0, 3])


def test_sparse_forms_equal_the_dense_one(frame):
    matrix = sparse.csr_array(frame[["y", "x"]].to_numpy())
    rest = frame.drop(columns=["x", "y"])
    columns = pd.DataFrame.sparse.from_spmatrix(matrix, index=frame.index, columns=["y", "x"])
    for cohort in Cohort.from_sparse(rest, matrix, ["y", "x"]), Cohort(rest.join(columns)):
        assert_array_equal(cohort.counts.toarray(), Cohort(frame).counts.toarray())
    assert_array_equal(matrix.toarray(), frame[["y", "x"]])


def test_neighbouring_64_bit_ids_stay_apart(frame):
    ids = frame["patient"].map({"a": 2**63 - 1, "b": 2**63 - 2, "c": -(2**63)})
    cohort = Cohort(frame.assign(patient=ids))
    assert cohort.n_patients == 3
    assert cohort.table()["patient"].equals(ids)


def test_select_and_keep_labels(frame):
    cohort = Cohort(frame.assign(arm=["t", "c", "t", "c", "c"]), covariates=["arm"])
    part = cohort.select(["c", "b"])
    pd.testing.assert_frame_equal(part.to_frame(), cohort.to_frame().loc[["v", "x", "y"]])
    assert_array_equal(cohort.keep_labels(["a"]).labels, [0, np.nan, np.nan, np.nan, np.nan])
    with pytest.raises(InputError, match="no patient 'd'"):
        cohort.select(["d"])


@pytest.mark.parametrize("unit", ["D", "W", "MS", "ME", "6h"])
def test_dates_are_equal_periods(frame, unit):
    dates = pd.date_range("2023-12-01", periods=6, freq=unit)[frame["time"]]
    cohort = Cohort(frame.assign(time=dates))
    assert_allclose(cohort.time / cohort.period, [0, 1, 0, 3, 0])


def test_the_label_column_is_never_a_feature(frame):
    assert Cohort(frame, label=None).features == ("x", "y")
    assert Cohort(frame.rename(columns={"label": " Label"})).features == ("x", "y")
    assert np.isnan(Cohort(frame.drop(columns="label")).labels).all()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"time": [0, 1, 0, 5, 0]}, {}, r"row 3 \(patient b, time 0\) repeats row 1"),
        ({"time": [0, 1, None, 5, 0]}, {}, "'time' has no value in row 3"),
        ({"patient": ["b", None, "b", "c", "a"]}, {}, "'patient' has no value in row 2"),
        ({"label": [0, 2, 0, 0, 0]}, {}, r"'label' has 2 in row 2 \(patient a"),
        ({"x": [0, 0, np.nan, 0, 0]}, {}, "'x' has no value in row 3"),
        ({"x": pd.arrays.SparseArray([0, 0, np.nan, 0, 1])}, {}, "'x' has no value in row 3"),
        ({"x": [0, 0, 0, np.inf, 0]}, {}, "'x' has inf in row 4"),
        ({"x": [0, "many", 0, 0, 0]}, {}, "'x' has 'many' in row 2"),
        ({"utilization": [0, -1, 0, 0, 0]}, {}, "'utilization' has -1 in row 2"),
        ({}, {"label": "relapse"}, "no column 'relapse'"),
        ({}, {"features": ["x", "label"]}, "'label' has another role"),
        ({}, {"covariates": ["y"]}, "'y' has 1 in row 2.*constant within a patient"),
    ],
)
def test_bad_input_is_named(frame, change, options, message):
    with pytest.raises(InputError, match=message):
        Cohort(frame.assign(**change), **options)
