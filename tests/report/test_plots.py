import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from lifelines import KaplanMeierFitter
from statsmodels.stats.proportion import proportion_confint

import samgep
from samgep import report
from samgep.metrics import calibration_bins
from samgep.simulations import GridResults
from samgep.simulations._kinds import METRICS


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def cohort():
    return samgep.simulate(patients=100, test_patients=150, features=20, skipped=0.2).test


def grid_results(settings):
    """Two replicates whose every metric is the scenario's number, plus and minus 0.1."""
    scenarios = pd.DataFrame(settings).rename(index="s{}".format)
    rows = [
        {"scenario": name, "replicate": replicate, "method": "m", "status": "ok"}
        | dict.fromkeys([*METRICS, "seconds"], number + noise)
        for number, name in enumerate(scenarios.index)
        for replicate, noise in enumerate([-0.1, 0.1])
    ]
    return GridResults(pd.DataFrame(rows), scenarios)


def panels_of(figure):
    return {
        ax.get_xlabel(): dict(
            zip(
                [tick.get_text() for tick in ax.get_xticklabels()],
                np.round(ax.lines[0].get_ydata().astype(float), 9),
                strict=True,
            )
        )
        for ax in figure.axes
    }


def test_cumulative_curves_are_kaplan_meier_and_the_mean_cumulative_count(cohort):
    frame = cohort.to_frame()
    incidence, count = report.plot_cumulative(cohort, cohort.table(probability=cohort.labels)).axes
    last, first = (
        frame.groupby("patient")["time"].max(),
        frame.query("label == 1").groupby("patient")["time"].min(),
    )
    fit = KaplanMeierFitter().fit(first.reindex(last.index).fillna(last), last.index.isin(first.index))
    starts = frame.loc[frame["label"] > frame.groupby("patient")["label"].shift(fill_value=0), "time"]
    for line in incidence.lines:
        assert line.get_ydata() == pytest.approx(1 - fit.predict(line.get_xdata()).to_numpy())
    for line in count.lines:
        expected = np.cumsum([(starts == time).sum() / (last >= time).sum() for time in line.get_xdata()])
        assert line.get_ydata() == pytest.approx(expected)


def test_calibration_intervals_are_wilsons_and_widen_when_rows_repeat_a_patient():
    rows = pd.DataFrame({"patient": range(50), "label": [1.0] * 15 + [0.0] * 35, "probability": 0.3})
    for table in (rows, pd.concat([rows] * 4, ignore_index=True)):
        interval = calibration_bins(table.assign(weight=1.0))[["low", "high"]].iloc[0].tolist()
        assert interval == pytest.approx(proportion_confint(15, 50, method="wilson"), abs=1e-4)


def test_tracks_show_the_chosen_patients_rows_whatever_the_tables_order(cohort):
    table = cohort.table(probability=np.linspace(0, 1, cohort.n_rows))
    (ax,) = report.plot_tracks(cohort, table[::-1], patients=[103]).axes
    assert ax.lines[0].get_xydata() == pytest.approx(
        table.query("patient == 103")[["time", "probability"]].to_numpy()
    )
    assert sum(bool(ax.patches) for ax in report.plot_tracks(cohort, table).axes) == 4


def test_roc_draws_on_the_callers_axes(cohort):
    figure, ax = plt.subplots()
    assert report.plot_roc(cohort, cohort.table(probability=cohort.labels), ax) is figure
    assert "AUC 1.000" in ax.get_legend().get_texts()[0].get_text()


def test_plots_survive_sparse_labels_and_names_that_look_like_mathematics(cohort, tmp_path):
    scattered = cohort.with_labels(np.where(cohort.time % 3 == 1, cohort.labels, np.nan))
    table = scattered.table(probability=scattered.labels).dropna()
    report.save_prediction_plots(scattered, {r"$\bad{$": table}, tmp_path)
    assert len(list(tmp_path.glob("*.png"))) == 4 and not plt.get_fignums()


def test_factor_panels_hold_the_other_settings_fixed():
    results = grid_results({"labels": [100, 50, 100], "counts": ["a", "a", "b"], "features": 5})
    assert panels_of(report.plot_factors(results)) == {
        "labels": {"50": 1, "100": 0},
        "counts": {"a": 0, "b": 2},
    }
    assert panels_of(report.plot_labels(results)) == {"labelled patients": {"50": 1, "100": 0}}


def test_factor_panels_of_a_factorial_show_marginal_means():
    results = grid_results({"labels": [50, 50, 100, 100], "flag": [True, False, True, False]})
    expected = {"labels": {"50": 0.5, "100": 2.5}, "flag": {"False": 2, "True": 1}}
    assert panels_of(report.plot_factors(results)) == expected


def test_confounded_scenarios_are_shown_by_name():
    results = grid_results({"labels": [50, 100], "counts": ["a", "b"]})
    assert panels_of(report.plot_factors(results)) == {"scenario": {"s0": 0, "s1": 1}}
    with pytest.raises(samgep.InputError, match="number of labels"):
        report.plot_labels(results)
