"""A member is one class and one registration."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

import samgep
from samgep.chain import Chain
from samgep.model._default import MEMBERS, Entry
from samgep.model.members import Candidate, Member


@dataclass(frozen=True)
class Prevalence(Member):
    """Gives every row the share of cases among the labels."""

    kind = "prevalence"
    share: float

    @classmethod
    def fit(cls, training):
        share = float(np.nanmean(training.reviewed.labels))
        return Candidate(cls(share), np.full(training.reviewed.n_rows, share))

    def chain(self, records, past_only=False):
        return Chain(records.offsets, np.zeros((records.n_rows, 2, 2)) + np.array([0, logit(self.share)]))


def test_a_new_member_is_fitted_blended_saved_and_loaded(monkeypatch, train, test, tmp_path):
    monkeypatch.setitem(MEMBERS, "toy", Entry(Prevalence.fit, share=0.25, spread=1e-6))
    samgep.SAMGEP().fit(samgep.Cohort(train)).save(tmp_path / "model.samgep")
    model, new = samgep.load(tmp_path / "model.samgep"), samgep.Cohort(test)
    weights = model.member_weights_
    assert weights["toy"] == pytest.approx(0.25, abs=1e-6)
    for past_only in (False, True):
        each = {name: model.predict(new, member=name, past_only=past_only) for name in [None, *weights.index]}
        assert_allclose(each["toy"]["probability"], train["label"].mean())
        mixed = sum(weight * each[name]["probability"] for name, weight in weights.items())
        assert_allclose(each[None]["probability"], mixed)
    assert "toy" in set(model.summary().performance["member"])
