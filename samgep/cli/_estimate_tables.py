"""Which tables `samgep estimate` makes from its options."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from samgep._errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from samgep.estimate import Analysis

Tables = dict[str, "pd.DataFrame"]
Targets = dict[str, Callable[..., "pd.DataFrame"]]


@dataclass(frozen=True)
class Request:
    """The options that say what to estimate."""

    by: list[str]
    adjust: str | None
    times: list[str] | None
    hazard_terms: list[str]
    events: Any
    competing: Any
    check_hazards: bool
    rate_terms: list[str]
    family: Any
    periods_per_year: float | None
    until: str | None
    table_one: bool
    compare: bool

    def __post_init__(self) -> None:
        if self.adjust and not self.by:
            raise InputError("--adjust needs --by, the groups to compare.")
        cox_options = self.events != "first" or self.competing != "cause-specific" or self.check_hazards
        if cox_options and not (self.hazard_terms or self.adjust):
            raise InputError("--events, --competing and --check-hazards need --hazard-ratio or --adjust.")
        if self.family != "poisson" and not (self.rate_terms or self.adjust or len(self.by) == 1):
            raise InputError("--family needs --rate-ratio, --adjust or one --by.")

    def covariates_in(self, table: Path, formulas: Iterable[str | None]) -> list[str]:
        """The table's columns that the request or the further formulas name."""
        from samgep.data.tables import Reader
        from samgep.formula import covariate_formula

        texts = [*self.hazard_terms, *self.rate_terms, self.adjust, *formulas]
        if not any(texts):
            return self.by
        header = list(Reader(table, {}, {}, "text").kinds)
        found = (covariate_formula(text.strip(), header).columns for text in texts if text)
        return [*self.by, *(str(name) for names in found for name in names)]

    def estimates(self, analysis: "Analysis") -> Tables:
        """Those asked for by name must succeed. Of the usual ones, all that the labels support."""
        asked = self._asked_for(analysis)
        needed = set(asked)
        if self.times:
            needed.add("cumulative_incidence")
        if self.family != "poisson":
            needed.add("rate_ratio")
        tables, failed = {}, defaultdict(list)
        for name, target in (self._usual(analysis) | asked).items():
            try:
                tables[name] = target(compare=self.compare)
            except InputError as error:
                if name in needed:
                    raise
                failed[str(error)].append(name.replace("_", " "))
        if "rate_regression" in tables and tables["rate_regression"].equals(tables.get("rate_ratio")):
            del tables["rate_regression"]
        if not tables:
            raise InputError(next(iter(failed)))
        for reason, names in failed.items():
            print(f"Not estimated: {', '.join(names)}. {reason}", file=sys.stderr)
        return tables

    def descriptions(self, analysis: "Analysis", weighted: bool) -> Tables:
        tables = {}
        if self.table_one:
            tables["table_1"] = analysis.baseline_table(self.by)
            if analysis.cohort.chart_labels is None:
                tables["totals"] = analysis.totals(self.by)
                tables["at_risk"] = analysis.at_risk(self.by, times=self.times)
        if weighted:
            tables["balance"] = analysis.balance(None if analysis.treatment else self.by[0])
        return tables

    def _usual(self, analysis: "Analysis") -> Targets:
        by, times = self.by, self.times
        targets: Targets = {
            "cumulative_incidence": partial(analysis.cumulative_incidence, by, times=times),
            "mean_episodes": partial(analysis.mean_episodes, by, times=times),
            "episode_rate": partial(analysis.episode_rate, by),
        }
        if analysis.cohort.chart_labels is not None:
            targets = {"share_with_event": partial(analysis.share_with_event, by), **targets}
        timeline = analysis.cohort.timeline
        if timeline is not None and timeline.dated and analysis.phenotype != "onset":
            targets["annual_rate"] = partial(analysis.annual_rate, by, adjust=self.adjust)
        if times:
            targets["restricted_mean"] = partial(analysis.restricted_mean, by, times=times)
        if times and len(by) == 1:
            for name in ("risk_difference", "risk_ratio", "restricted_mean_difference"):
                targets[name] = partial(getattr(analysis, name), by[0], times=times)
        if len(by) == 1:
            targets["rate_ratio"] = partial(analysis.rate_ratio, by=by[0], family=self.family)
        return targets

    def _asked_for(self, analysis: "Analysis") -> Targets:
        targets: Targets = {}
        if self.until:
            targets["share_with_event"] = partial(analysis.share_with_event, self.by, until=self.until)
        if self.periods_per_year is not None:
            targets["annual_rate"] = partial(
                analysis.annual_rate, self.by, adjust=self.adjust, periods_per_year=self.periods_per_year
            )
        if model := self._model(analysis, self.rate_terms):
            targets["rate_regression"] = partial(analysis.rate_ratio, *model, family=self.family)
        if model := self._model(analysis, self.hazard_terms):
            choices = {"events": self.events, "competing": self.competing}
            targets["hazard_ratio"] = partial(analysis.hazard_ratio, *model, **choices)
            if self.check_hazards:
                check = partial(analysis.proportional_hazards, model[0], events=self.events)
                targets["proportional_hazards"] = check
        return targets

    def _model(self, analysis: "Analysis", terms: list[str]) -> tuple[str, list[str]] | None:
        """A regression's formula, and the groups to fit it within."""
        from samgep.data.tables import fold
        from samgep.formula import covariate_formula

        if not (terms or self.adjust):
            return None
        header = [*analysis.cohort.baseline, *analysis.cohort.features]
        parts = [covariate_formula(text, header) for text in [*(terms or self.by), self.adjust] if text]
        # A covariate is constant within its own groups, so its ratio is across them.
        used = {fold(str(name)) for part in parts for name in part.columns}
        return " + ".join(part.text for part in parts), [name for name in self.by if fold(name) not in used]
