"""The estimator that users call."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from samgep._arrays import Floats
from samgep._errors import InputError, listed
from samgep._files import StrPath
from samgep.chain import Posterior
from samgep.data import Cohort
from samgep.embeddings import Embedding, learn_embedding
from samgep.model import _storage
from samgep.model._cross_fit import CrossFit
from samgep.model._default import STATE_RIDGE, Default
from samgep.model._discriminant import Background
from samgep.model._em import EStep
from samgep.model._encoding import Encoding
from samgep.model._labels import implied_labels, require_both_classes
from samgep.model._paper import Paper
from samgep.model._records import Records
from samgep.model._states import StateForm
from samgep.model._summary import Score, Size, Summary, cross_validated_scores, summarise
from samgep.model._threads import one_thread

MAX_FEATURES = 5_000
MAX_ROWS = 20_000_000
MAX_PATH_CELLS = 2**31
CHOICES = {
    "phenotype": ("relapsing", "onset"),
    "e_step": ("window", "exact"),
    "log_counts": (None, True, False),
}
OUTPUTS = ("probability", "cumulative_probability", "expected_episodes")


class SAMGEP(BaseEstimator):
    """The probability of a phenotype in each period, learned from a few reviewed charts. It needs no tuning.

    Args:
        phenotype: "relapsing" comes and goes; "onset" stays once it has begun.
        embeddings: Vectors of the features, as an `Embedding` or a DataFrame indexed by name.
            By default they are learned from the cohort.
        random_state: The seed.
        log_counts: Whether features enter as `log(1 + count)`. By default, those that are counts do.
        e_step: "window" is the three-timepoint E-step. "exact" uses whole records and refits the transitions.
    """

    _title = "SAMGEP"

    def __init__(
        self,
        phenotype: str = "relapsing",
        embeddings: Embedding | pd.DataFrame | None = None,
        random_state: int = 0,
        log_counts: bool | None = None,
        e_step: EStep = "window",
    ) -> None:
        self.phenotype = phenotype
        self.embeddings = embeddings
        self.random_state = random_state
        self.log_counts = log_counts
        self.e_step = e_step

    @staticmethod
    def paper(*arguments: Any, **settings: Any) -> "PaperSAMGEP":
        """The estimator as published. See `PaperSAMGEP` for its settings."""
        return PaperSAMGEP(*arguments, **settings)

    def fit(self, cohort: Cohort) -> Self:
        """Learn from the labelled rows and from all the others."""
        self._check_settings()
        _check_size(cohort)
        require_both_classes(cohort.labels)
        with one_thread():
            encoding = self._encoding(cohort)
            embedding = learn_embedding(cohort) if self.embeddings is None else Embedding.of(self.embeddings)
            vectors = embedding.for_features(cohort.features)
            refit = self._prepare(cohort, encoding, vectors)
            self.blend_ = refit.method.fit(refit.records, np.random.default_rng(self.random_state))
        records = refit.records
        self.encoding_, self.vectors_ = encoding, vectors
        self._size = Size(
            records.n_patients,
            records.n_rows,
            *(int(marks.sum()) for marks in (records.reviewed, records.is_labelled, records.labels == 1)),
        )
        # Cross-validation costs five more fits, so it waits until it is asked for. Neither is ever saved.
        self._training: tuple[Cohort, CrossFit] | None = cohort, refit
        self._scores: tuple[Score, ...] | None = None
        return self

    def predict(
        self,
        cohort: Cohort,
        *,
        given_labels: bool = False,
        past_only: bool = False,
        member: str | None = None,
    ) -> pd.DataFrame:
        """`patient, time, probability, cumulative_probability, expected_episodes`, in the input's order.

        Args:
            cohort: The patients to score. Their labels are not looked at.
            given_labels: Make the labelled rows certain, and let them inform their neighbours.
            past_only: Give each row only what was known by then. Later rows revise the past, so
                the cumulative probability and the episodes may then fall as well as rise.
            member: One of `member_weights_`, in place of the blend.
        """
        if not past_only:
            return _table(cohort, self.posterior(cohort, given_labels=given_labels, member=member))
        records = self._records(cohort, given_labels, past_only=True)
        with one_thread():
            outputs = self.blend_.past_only(records, member)
        return cohort.table(**dict(zip(OUTPUTS, outputs.T, strict=True)))

    def posterior(
        self, cohort: Cohort, *, given_labels: bool = False, member: str | None = None
    ) -> Posterior:
        """The distribution of each patient's path, with rows in the cohort's sorted order."""
        records = self._records(cohort, given_labels)
        with one_thread():
            return self.blend_.posterior(records, member)

    def held_out(self, cohort: Cohort) -> pd.DataFrame:
        """The columns of `predict` for every row, each from a refit without that patient's labels.

        Reviewed and unreviewed patients are treated alike, which label-corrected estimates need.
        """
        return _table(cohort, cross_fit(self, cohort))

    def sample_paths(
        self,
        cohort: Cohort,
        n: int = 100,
        *,
        given_labels: bool = False,
        member: str | None = None,
        random_state: int = 0,
    ) -> pd.DataFrame:
        """`patient, time, path_1, ..., path_n`: whole histories of 0 and 1, in the input's order."""
        if not 1 <= n <= MAX_PATH_CELLS // cohort.n_rows:
            raise InputError(f"n must be from 1 to {MAX_PATH_CELLS // cohort.n_rows:,} for this cohort.")
        posterior = self.posterior(cohort, given_labels=given_labels, member=member)
        paths = posterior.sample(n, np.random.default_rng(random_state))
        return cohort.table(**{f"path_{number}": path for number, path in enumerate(paths, 1)})

    @property
    def member_weights_(self) -> pd.Series:
        """Each member's share of the blend."""
        return pd.Series(self.blend_.shares, name="weight").rename_axis("member")

    @property
    def cross_validated_(self) -> pd.DataFrame:
        """Predictions for the reviewed training patients by refits without their labels. Not saved."""
        return self._held_out(None)

    def summary(self) -> Summary:
        """Cross-validated performance, members, feature weights, coefficients, tuning and convergence."""
        scores = self._cross_validated_scores()
        title = f"{self._title}, {self.phenotype} phenotype"
        return summarise(title, self.encoding_, self.blend_, self._size, scores)

    def save(self, path: StrPath) -> None:
        """Write the model and its summary, without any patient's rows or id. `samgep.load` reads it."""
        scores, parameters = self._cross_validated_scores(), self.get_params(deep=False)
        own_embeddings = parameters.pop("embeddings") is not None
        published = isinstance(self, PaperSAMGEP)
        fitted = self.encoding_, self.vectors_, self.blend_, self._size
        _storage.write(_storage.Stored(published, parameters, own_embeddings, *fitted, scores), path)

    def _held_out(self, member: str | None) -> pd.DataFrame:
        if self._training is None:
            raise AttributeError("A loaded model has no training rows; use samgep.model.cross_fit.")
        cohort, refit = self._training
        reviewed = refit.records.reviewed
        return _table(cohort.select(cohort.patients[reviewed]), refit.posterior(reviewed, member))

    def _cross_validated_scores(self) -> tuple[Score, ...]:
        check_is_fitted(self)
        if self._scores is None:
            assert self._training is not None
            self._scores = cross_validated_scores(self._training[1])
        return self._scores

    def _records(self, cohort: Cohort, given_labels: bool, past_only: bool = False) -> Records:
        check_is_fitted(self)
        _check_type(cohort)
        labels = np.full(cohort.n_rows, np.nan)
        if given_labels:
            labels = implied_labels(cohort, self.phenotype == "onset")
        # What a label implies for earlier rows is news from the future.
        labels = cohort.labels if given_labels and past_only else labels
        return replace(self.encoding_.encode(cohort, past_only), labels=labels)

    def _prepare(self, cohort: Cohort, encoding: Encoding, vectors: Floats) -> CrossFit:
        onset = self.phenotype == "onset"
        records = replace(encoding.encode(cohort), labels=implied_labels(cohort, onset))
        form = StateForm(onset, encoding.clock.has_gaps, ridge=0.0)
        return CrossFit(self._method(records, encoding, vectors, form), records, self.random_state)

    def _encoding(self, cohort: Cohort) -> Encoding:
        return Encoding.fit(cohort, self.log_counts).with_ceilings(cohort)

    def _method(
        self, records: Records, encoding: Encoding, vectors: Floats, form: StateForm
    ) -> Default | Paper:
        return Default(vectors, replace(form, ridge=STATE_RIDGE), self.e_step, Background.of(records))

    def _check_settings(self) -> None:
        for name, allowed in CHOICES.items():
            if getattr(self, name) not in allowed:
                raise InputError(f"{name} is {getattr(self, name)!r}; choose from {listed(allowed)}.")
        if not isinstance(self.random_state, Integral) or self.random_state < 0:
            raise InputError(f"random_state is {self.random_state!r}; it must be a whole number, 0 or more.")


class PaperSAMGEP(SAMGEP):
    """SAMGEP as published. Cross-validation over patients chooses the settings that are left at None.

    Args:
        l1: The penalty on the feature weights, 0 or more.
        ar_scale: The factor on the residuals' autocorrelation, from 0 to 1.
        blend: The share of the semi-supervised member, from 0 to 1.
        surrogate: The feature whose weight is 1. By default, the one that best separates the labels.

    The other arguments are those of `SAMGEP`.
    """

    _title = "SAMGEP as published"

    def __init__(
        self,
        phenotype: str = "relapsing",
        embeddings: Embedding | pd.DataFrame | None = None,
        random_state: int = 0,
        log_counts: bool | None = None,
        e_step: EStep = "window",
        l1: float | None = None,
        ar_scale: float | None = None,
        blend: float | None = None,
        surrogate: str | None = None,
    ) -> None:
        super().__init__(phenotype, embeddings, random_state, log_counts, e_step)
        self.l1 = l1
        self.ar_scale = ar_scale
        self.blend = blend
        self.surrogate = surrogate

    def _encoding(self, cohort: Cohort) -> Encoding:
        return Encoding.fit(cohort, self.log_counts)

    def _method(self, records: Records, encoding: Encoding, vectors: Floats, form: StateForm) -> Paper:
        if self.surrogate is not None and self.surrogate not in encoding.features:
            raise InputError(f"The surrogate {self.surrogate!r} is not one of the features.")
        surrogate = None if self.surrogate is None else encoding.features.index(self.surrogate)
        given = {"l1": self.l1, "ar_scale": self.ar_scale, "blend": self.blend}
        return Paper(vectors, form, self.e_step, surrogate, given)

    def _check_settings(self) -> None:
        super()._check_settings()
        for name, highest in (("l1", 1e6), ("ar_scale", 1), ("blend", 1)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 <= float(value) <= highest):
                raise InputError(f"{name} is {value!r}; it must be a number from 0 to {highest:g}, or None.")


def load(path: StrPath) -> SAMGEP:
    """Read a model that `SAMGEP.save` wrote. No code in the file is run."""
    stored = _storage.read(path)
    model = (PaperSAMGEP if stored.published else SAMGEP)(**stored.parameters)
    if stored.own_embeddings:
        model.embeddings = pd.DataFrame(stored.vectors, index=list(stored.encoding.features))
    model.encoding_, model.vectors_, model.blend_ = stored.encoding, stored.vectors, stored.blend
    model._size, model._scores, model._training = stored.size, stored.scores, None
    return model


def cross_fit(model: SAMGEP, cohort: Cohort) -> Posterior:
    """Every patient's posterior, by a refit of `model` on `cohort` without that patient's labels.

    Reviewed and unreviewed patients are treated alike, whichever labels `model` was fitted on.
    """
    _check_size(cohort)
    require_both_classes(cohort.labels)
    if not hasattr(model, "blend_"):
        model = clone(model).fit(cohort)
    if model._training is not None and model._training[0] is cohort:
        refit = model._training[1]
    else:
        with one_thread():
            refit = model._prepare(cohort, model.encoding_, model.vectors_)
    return refit.posterior(np.ones(cohort.n_patients, dtype=bool))


def _table(cohort: Cohort, posterior: Posterior) -> pd.DataFrame:
    return cohort.table(**{name: getattr(posterior, name) for name in OUTPUTS})


def _check_type(cohort: object) -> None:
    if not isinstance(cohort, Cohort):
        raise InputError(
            f"Expected a Cohort, not {type(cohort).__name__}. Make one with samgep.Cohort(frame)."
        )


def _check_size(cohort: Cohort) -> None:
    _check_type(cohort)
    if len(cohort.features) > MAX_FEATURES:
        raise InputError(
            f"The cohort has {len(cohort.features):,} features, and the limit is {MAX_FEATURES:,}. "
            "Choose fewer, for example with `samgep mce recommend`."
        )
    if cohort.n_rows > MAX_ROWS:
        raise InputError(
            f"The cohort has {cohort.n_rows:,} rows, and the limit for a fit is {MAX_ROWS:,}. "
            "Fit on the reviewed patients and a sample of the others; `predict` has no limit."
        )
