"""The default model's test AUC and Brier score beside peers that see the same history.

`python benchmarks/accuracy.py DATA STUDY` prints the tables of docs/benchmarks.md. The studies are
`cohorts`, `main-codes`, `shapes`, `record-end`, `episodes`, `ablation` and `published`.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import _r_package
import numpy as np
import pandas as pd
from _cohorts import LEAKY, REAL, SIMULATED, VIGNETTE_SETTINGS, Benchmark
from _shapes import SHAPES, UNSEEN_SHAPES
from sklearn.metrics import brier_score_loss, roc_auc_score

import samgep
from samgep._progress import quiet, track
from samgep.model.members import _fit_link, _rule
from samgep.model.recipes import _default
from samgep.simulations import HistoryPeers

PEERS = ("trees", "ridge", "both")
SHAPE_PATIENTS, SHAPE_TESTED = 1000, 400
EPISODE_METRICS = ("episode_count_r2", "first_event_r2")
CUT_ROWS = 4
USELESS_RATE = 0.2
Predictions = Iterator[tuple[str, np.ndarray]]


@dataclass(frozen=True)
class Draw:
    """One cohort with labels for the first `charts` patients of one review order."""

    name: str
    charts: int
    train: samgep.Cohort
    test: samgep.Cohort
    benchmark: Benchmark

    def fit(self, **changes: object) -> samgep.SAMGEP:
        return samgep.SAMGEP(**self.benchmark.settings | changes).fit(self.train)

    def predict(self, **changes: object) -> np.ndarray:
        return self.fit(**changes).posterior(self.test).probability


def draws(benchmarks: dict[str, Benchmark], charts: list[int], orders: int) -> Iterator[Draw]:
    for name, benchmark in track(list(benchmarks.items()), "Cohorts"):
        train, test = samgep.Cohort(benchmark.train), samgep.Cohort(benchmark.test)
        for count in charts:
            for order in benchmark.review_orders[: orders if count else 1]:
                yield Draw(name, count, train.keep_labels(order[:count]), test, benchmark)


def shape(name: str, orders: int) -> Benchmark:
    """The model's constants were chosen on other seeds."""
    (generator, phenotype), rng = (SHAPES | UNSEEN_SHAPES)[name], np.random.default_rng(2027)
    frame = generator(rng, SHAPE_PATIENTS + SHAPE_TESTED)
    tested = frame["patient"] >= SHAPE_PATIENTS
    review_orders = [rng.permutation(SHAPE_PATIENTS).tolist() for _ in range(orders)]
    return Benchmark(frame[~tested], frame[tested], review_orders, {"phenotype": phenotype}, [])


def beside_peers(draw: Draw) -> Predictions:
    model, peers = draw.fit(), HistoryPeers(draw.train, draw.test)
    yield "default", model.posterior(draw.test).probability
    past = model.predict(draw.test, past_only=True)
    yield "past only", past["probability"].to_numpy()[draw.test.align(past)]
    yield from ((name, getattr(peers, name)) for name in PEERS)
    yield from (
        (name, model.posterior(draw.test, member=name).probability) for name in model.member_weights_.index
    )


def with_main_codes(draw: Draw) -> Predictions:
    yield "main codes", draw.predict(surrogate=draw.benchmark.surrogates)
    if draw.charts:
        rng = np.random.default_rng(0)
        train, test = (
            samgep.Cohort(cohort.to_frame().assign(useless=rng.poisson(USELESS_RATE, cohort.n_rows)))
            for cohort in (draw.train, draw.test)
        )
        noisy = replace(draw, train=train, test=test)
        yield "a useless code, not named", noisy.predict()
        yield "a useless code, named", noisy.predict(surrogate="useless")


def published(draw: Draw) -> Predictions:
    for name, fixed in (("published, tuned", {}), ("published, fixed", VIGNETTE_SETTINGS)):
        model = samgep.SAMGEP.paper(**draw.benchmark.settings, **fixed).fit(draw.train)
        yield name, model.posterior(draw.test).probability
    if draw.name == SIMULATED and _r_package.is_installed():
        reviewed = draw.train.patients[np.unique(draw.train.row_patient[~np.isnan(draw.train.labels)])]
        yield "R package, fixed", _r_package.fit_and_predict(draw.benchmark, reviewed.tolist(), "fixed")[1]


def ablations(draw: Draw) -> Predictions:
    model, members = draw.fit(), _default.MEMBERS
    yield "default", model.posterior(draw.test).probability
    for name in model.member_weights_.index:
        yield f"only {name}", model.posterior(draw.test, member=name).probability
    groups = {name: [name] for name in model.member_weights_.index}
    groups["Gaussian process"] = ["supervised", "semi_supervised"]
    changes = {
        f"no {title}": (_default, "MEMBERS", {name: members[name] for name in members if name not in group})
        for title, group in groups.items()
    }
    changes |= {
        "equal prior shares": (_rule, "softmax", lambda shares: np.full(len(shares), 1 / len(shares))),
        "no neighbouring rows": (_fit_link, "NEAR_WEIGHT", 0.0),
        "no learned weights": (_fit_link, "SCORING_STEPS", 0),
    }
    for name, change in changes.items():
        with patch.object(*change):
            yield name, draw.predict()


def scored(cases: Iterator[Draw], run: Callable[[Draw], Predictions]) -> pd.DataFrame:
    """The mean over review orders, by cohort, number of charts and method."""
    rows = []
    for draw in cases:
        with quiet():
            rows += [
                (
                    draw.name,
                    draw.charts,
                    method,
                    roc_auc_score(draw.test.labels, p),
                    brier_score_loss(draw.test.labels, p.clip(0, 1)),
                )
                for method, p in run(draw)
            ]
    table = pd.DataFrame(rows, columns=["cohort", "charts", "method", "auc", "brier"])
    return table.groupby(["cohort", "charts", "method"], sort=False).mean().unstack(sort=False)


def record_end(cases: Iterator[Draw]) -> pd.DataFrame:
    """The mean probability in the test records' fourth row, with the rows after it and without them."""
    rows = []
    for draw in cases:
        test = draw.test
        position = np.arange(test.n_rows) - test.offsets[test.row_patient]
        cut = samgep.Cohort(draw.benchmark.test.sort_values("time").groupby("patient").head(CUT_ROWS))
        last = position == CUT_ROWS - 1
        with quiet():
            model = draw.fit()
            methods = {
                "default": lambda cohort, model=model: model.posterior(cohort).probability,
                "trees": lambda cohort, draw=draw: HistoryPeers(draw.train, cohort).trees,
            }
            rows += [
                (
                    draw.name,
                    name,
                    test.labels[last].mean(),
                    run(test)[last].mean(),
                    run(cut)[last[position < CUT_ROWS]].mean(),
                )
                for name, run in methods.items()
            ]
    table = pd.DataFrame(rows, columns=["cohort", "method", "labels", "whole", "cut"])
    return table.groupby(["cohort", "method"], sort=False).mean()


def episodes(cases: Iterator[Draw]) -> pd.DataFrame:
    """How well the test patients' numbers of episodes and times of the first are predicted."""
    rows = {}
    for number, draw in enumerate(cases):
        with quiet():
            scores = samgep.metrics.score(draw.test, draw.fit().predict(draw.test))
        rows[draw.name, draw.charts, number] = {name: scores[name] for name in EPISODE_METRICS}
    return pd.DataFrame(rows).T.groupby(level=[0, 1], sort=False).mean()


def rate_efficiency(benchmark: Benchmark, trials: int) -> pd.Series:
    """The mean squared error of an episode rate from 100 random charts alone, over that with the model."""
    truth = samgep.Cohort(pd.concat([benchmark.train, benchmark.test]))
    labels, starts = truth.labels, truth.offsets[:-1]
    begins = labels > np.where(truth.steps > 0, np.roll(labels, 1), 0)
    counts, periods = np.add.reduceat(begins, starts, dtype=float), np.diff(truth.offsets)
    rng, rate, errors = np.random.default_rng(0), counts.sum() / periods.sum(), []
    for _ in track(range(trials), "Trials"):
        read = rng.choice(truth.n_patients, 100, replace=False)
        with quiet():
            model = samgep.SAMGEP(surrogate=benchmark.surrogates).fit(truth.keep_labels(truth.patients[read]))
            predicted = model.posterior(truth).expected_episodes[truth.offsets[1:] - 1]
        # Other samples of 100 are corrected with this fit's predictions, which cuts the Monte Carlo error.
        unread = np.setdiff1d(np.arange(truth.n_patients), read)
        samples = rng.choice(unread, (2000, 100))
        own, guess = (one[unread].sum() / periods[unread].sum() for one in (counts, predicted))
        actual, expected = (counts - own * periods)[samples], (predicted - guess * periods)[samples]
        centred = expected - expected.mean(axis=1, keepdims=True)
        slope = (centred * actual).sum(axis=1) / (centred**2).sum(axis=1)
        corrected = actual.mean(axis=1) - slope * expected.mean(axis=1)
        errors.append((np.mean(actual.mean(axis=1) ** 2), np.mean(corrected**2)))
    alone, corrected = np.mean(errors, axis=0)
    return pd.Series({"rate": rate, "relative efficiency": alone / corrected})


def show(table: pd.DataFrame) -> None:
    auc, brier = table["auc"], table["brier"]
    if set(PEERS) <= set(auc):
        auc = auc.assign(lead=auc["default"] - auc[list(PEERS)].max(axis=1))
        if members := [name for name in _default.MEMBERS if name in auc]:
            auc = auc.assign(over_members=auc["default"] - auc[members].max(axis=1))
    print("AUC", auc.round(4).to_string(), "Brier score", brier.round(4).to_string(), sep="\n\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "study",
        choices=["cohorts", "main-codes", "shapes", "record-end", "episodes", "ablation", "published"],
    )
    parser.add_argument("--orders", type=int, default=10, help="review orders for each cohort")
    arguments = parser.parse_args()
    study, orders = arguments.study, arguments.orders

    def read(*names: str) -> dict[str, Benchmark]:
        return {name: Benchmark.read(arguments.data, name) for name in names}

    def shapes() -> dict[str, Benchmark]:
        return {name: shape(name, orders) for name in SHAPES | UNSEEN_SHAPES}

    if study == "cohorts":
        table = scored(draws(read(*REAL, SIMULATED), [20, 50], orders), beside_peers)
        show(table)
        print(
            "\nMean over the real cohorts",
            table.loc[list(REAL)].groupby("charts").mean().round(4).T,
            sep="\n",
        )
    elif study == "main-codes":
        coded = {name: one for name, one in read(*REAL).items() if one.surrogates}
        show(scored(draws(coded, [0, 20, 50], orders), with_main_codes))
    elif study == "shapes":
        show(scored(draws(shapes(), [20, 50], orders), beside_peers))
    elif study == "record-end":
        print(record_end(draws(read(LEAKY, *REAL), [50], orders)).round(3))
    elif study == "episodes":
        print(episodes(draws(read(*REAL, SIMULATED), [50], orders)).round(3))
        print(rate_efficiency(Benchmark.read(arguments.data, "eicu_ventilation"), orders).round(3))
    elif study == "ablation":
        auc = scored(draws(read(*REAL, SIMULATED) | shapes(), [20, 50], orders), ablations)["auc"]
        kinds = dict.fromkeys(REAL, "real") | dict.fromkeys(SHAPES | UNSEEN_SHAPES, "shapes")
        print(auc.round(3).to_string(), auc.rename(kinds).groupby(level=[0, 1]).mean().T.round(4), sep="\n\n")
    else:
        show(scored(draws(read(*REAL, SIMULATED), [50], orders), published))


if __name__ == "__main__":
    main()
