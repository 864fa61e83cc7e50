"""Test AUC and Brier score with 50 and 100 labelled patients: `python benchmarks/accuracy.py DATA`.

The R package SAMGEP joins on its own cohort, if it is installed.
With `--ablation`, the default with one part taken away at a time, instead of the other methods.
"""

import argparse
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from unittest.mock import patch

import _r_package
import numpy as np
import pandas as pd
from _cohorts import NAMES, VIGNETTE_SETTINGS, Benchmark
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.model_selection import GroupKFold

import samgep
from samgep._progress import quiet, track
from samgep.model import _default, _discriminant, _forest_chain
from samgep.model._encoding import Encoding

Predictions = Iterator[tuple[str, np.ndarray]]


def baselines(train: samgep.Cohort, test: samgep.Cohort) -> Predictions:
    encoding = Encoding.fit(train, None)
    labelled, new = encoding.encode(train).labelled_rows(), encoding.encode(test)
    x, x_new = (np.c_[r.counts.toarray(), r.log_utilization, np.log1p(r.time)] for r in (labelled, new))
    folds = list(GroupKFold(5).split(x, groups=labelled.row_patient))
    tuned = {"cv": folds, "scoring": "neg_log_loss", "max_iter": 500, "use_legacy_attributes": False}
    for name, model in {
        "lasso": LogisticRegressionCV(
            Cs=np.logspace(-1.5, 0.5, 6),
            l1_ratios=[1],
            solver="liblinear",
            intercept_scaling=10,
            random_state=0,
            **tuned,
        ),
        "ridge": LogisticRegressionCV(Cs=np.logspace(-3, 0.5, 8), l1_ratios=[0], **tuned),
        "random forest": RandomForestClassifier(200, min_samples_leaf=3, random_state=0),
    }.items():
        yield name, model.fit(x, labelled.labels).predict_proba(x_new)[:, 1]


def methods(train: samgep.Cohort, test: samgep.Cohort, settings: dict) -> Predictions:
    model = samgep.SAMGEP(**settings).fit(train)
    yield "default", model.posterior(test).probability
    past = model.predict(test, past_only=True)
    yield "default, past only", past["probability"].to_numpy()[test.align(past)]
    for name, fixed in (("published, fixed", VIGNETTE_SETTINGS), ("published, tuned", {})):
        yield name, samgep.SAMGEP.paper(**settings, **fixed).fit(train).posterior(test).probability
    yield from baselines(train, test)


def ablations(train: samgep.Cohort, test: samgep.Cohort, settings: dict) -> Predictions:
    def predict(cohort: samgep.Cohort = train, **changes: object) -> np.ndarray:
        return samgep.SAMGEP(**settings | changes).fit(cohort).posterior(test).probability

    with patch.object(_default, "_shares", wraps=_default._shares) as shares:
        model = samgep.SAMGEP(**settings).fit(train)
    members = {name: model.posterior(test, member=name).probability for name in model.member_weights_.index}
    yield "default", model.posterior(test).probability
    for name, probability in members.items():
        yield f"only {name}", probability
    for dropped in _default.SHARE_PRIORS:
        with patch.dict(_default.SHARE_PRIORS):
            del _default.SHARE_PRIORS[dropped]
            weights = _default._shares(*shares.call_args.args)
        yield f"no {dropped} member", sum(weight * members[name] for name, weight in weights.items())
    reviewed = train.patients[np.unique(train.row_patient[~np.isnan(train.labels)])]
    yield "no unlabelled patients", predict(train.select(reviewed))
    yield "exact E-step in place of the window", predict(e_step="exact")
    uncalibrated = {"calibrate": lambda records, probability, centre, precision: centre}
    for name, change in {
        "no embeddings": patch.object(
            samgep.Embedding, "for_features", lambda _, f, *__: np.zeros((len(f), 1))
        ),
        "no shrinkage of the weights": patch.object(_discriminant, "EXPECTED_DISTANCE", 1e3),
        "no sparse prior": patch.object(_discriminant, "VARIANCE_MULTIPLES", np.ones(4)),
        "no whitening in time": patch.object(_discriminant, "_memory", lambda *_: 0.0),
        "no ceilings": patch.object(Encoding, "with_ceilings", lambda encoding, _: encoding),
        "no ridge on the states": patch("samgep.model._estimator.STATE_RIDGE", 0.0),
        "no cross-fitted scores": patch.object(_default, "_cross_fitted", lambda r, _, p: p[-1].scores(r)),
        "no calibration of the MGPs": patch.multiple(_default, **uncalibrated),
        "no calibration of the forest": patch.multiple(_forest_chain, **uncalibrated),
        "no context for the forest": patch("samgep.model._context._add_neighbours"),
    }.items():
        with change:
            probability = predict()
        yield name, probability


def draws(data: Path, labels: list[int], orders: int, simulated: bool) -> Iterator[tuple]:
    for name in NAMES:
        benchmark = Benchmark.read(data, name)
        train, test = samgep.Cohort(benchmark.train), samgep.Cohort(benchmark.test)
        for count in labels:
            for order in benchmark.review_orders[:orders]:
                yield f"{name} {count}", train.keep_labels(order[:count]), test, benchmark.settings
    for name in ("informative-5", "log-t") if simulated else ():
        for seed in range(orders):
            simulation = samgep.simulate(name, seed, patients=600, labels=labels[0], test_patients=300)
            yield f"{name} {labels[0]}", simulation.train, simulation.test, {}


def r_package_scores(data: Path, labels: list[int], orders: int) -> Iterator[tuple]:
    name = "ms_relapse_sim"
    benchmark = Benchmark.read(data, name)
    for count, order in track(list(product(labels, benchmark.review_orders[:orders])), "The R package"):
        _, probability = _r_package.fit_and_predict(benchmark, order[:count], "fixed")
        yield f"{name} {count}", "R package, fixed", *scores(benchmark.test["label"], probability)


def scores(labels: np.ndarray, probability: np.ndarray) -> tuple[float, float]:
    return roc_auc_score(labels, probability), brier_score_loss(labels, probability.clip(0, 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--ablation", action="store_true")
    parser.add_argument("--orders", type=int, default=10)
    arguments = parser.parse_args()
    run, labels = (ablations, [50]) if arguments.ablation else (methods, [50, 100])
    rows = []
    cases = list(draws(arguments.data, labels, arguments.orders, arguments.ablation))
    for cell, train, test, settings in track(cases, "Draws"):
        with quiet():
            rows += [(cell, method, *scores(test.labels, p)) for method, p in run(train, test, settings)]
    if not arguments.ablation and _r_package.is_installed():
        rows += r_package_scores(arguments.data, labels, arguments.orders)
    table = pd.DataFrame(rows, columns=["cell", "method", "auc", "brier"])
    for metric, digits in (("auc", 3), ("brier", 4)):
        print(table.pivot_table(metric, "method", "cell", sort=False).round(digits).to_csv(), end="\n\n")


if __name__ == "__main__":
    main()
