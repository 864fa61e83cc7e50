"""The report's findings: who was studied, how often the phenotype occurred, and the effects."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd

from samgep._arrays import Floats
from samgep.data import Cohort
from samgep.estimate import Analysis
from samgep.report._effects import effect_axis, is_ratio, row_names
from samgep.report._paper_tables import METHOD_NAMES, cell, interval, p_value, percent
from samgep.report._units import Units, round_step
from samgep.report.page._parts import Chart, Forest, Problem, Scale, Table, attempt

Times = Sequence[float | str] | None
Effect: TypeAlias = str | pd.DataFrame
_HEADROOM = 1.02
_STILL_FOLLOWED = 0.1  # of the patients; later, a curve is too uncertain to tabulate unasked


@dataclass(frozen=True)
class Occurrence:
    """The phenotype in the whole cohort, or in a covariate's groups.

    For the opening sentences, `risks` has each column's incidence by each time, and `rates` its rate.
    """

    charts: list[Chart]
    table: Table
    risks: dict[str, dict[str, str]]
    rates: dict[str, str] = field(default_factory=dict)
    no_rate: str | None = None
    totals: Table | Problem | None = None
    weighting: str = ""


def patients_table(analysis: Analysis, by: str | None) -> Table:
    table = analysis.baseline_table(by)
    variable, level = table.pop("variable"), table.pop("level")
    if "smd" in table:
        table["SMD"] = table.pop("smd").map(lambda size: "" if np.isnan(size) else f"{size:.2f}")
    table.insert(0, "Characteristic", (variable + ", " + level.astype(str)).str.removesuffix(", "), True)
    return Table("The patients at their index date", table)


def balance_table(analysis: Analysis) -> Table:
    """It is refused unless the analysis has weights for treatment."""
    table = analysis.balance()
    cells = {
        f"{name.capitalize()} weighting": table[name].map("{:.2f}".format) for name in ("before", "after")
    }
    return Table("Balance between the arms", pd.DataFrame({"Term": table["term"], **cells}))


def occurrence(analysis: Analysis, by: str | None, times: Times, units: Units) -> Occurrence:
    """Groups are shown label-corrected only; the whole cohort also by the other two methods."""
    cohort, compare = analysis.cohort, by is None and is_corrected(analysis)
    if cohort.chart_labels is not None and np.isnan(cohort.labels).all():
        shares = _cells(analysis.share_with_event(by, compare=compare), by, percent)
        table = _table(analysis, by, {"Share with an event during follow-up": shares})
        return Occurrence([], table, {"during follow-up": shares})
    curves = analysis.cumulative_incidence(by, compare=compare)
    first = 0.0 if cohort.timeline and curves["time"].min() <= 1 else curves["time"].min()
    ticks = units.ticks(first, curves["time"].max())
    charts = [_chart("Patients with a first event", curves, by, first, ticks, units, share=True)]
    counts = analysis.at_risk(by, times=ticks if len(ticks) else [first])
    for _, part in _groups(counts, by):
        charts[0].at_risk.append(
            list(zip(charts[0].x(part["time"]).tolist(), part["at_risk"].map(cell), strict=True))
        )
    if times is None:
        followed = counts.groupby("time")["followed"].sum()
        marks = _marks(
            analysis, curves, by, followed.index[followed >= _STILL_FOLLOWED * followed.max()].to_numpy()
        )
    else:
        marks = analysis.cumulative_incidence(by, times=times, compare=compare)
    risks = {units.length(time): _cells(part, by, percent) for time, part in marks.groupby("time")}
    rows = {f"Cumulative incidence at {time}": cells for time, cells in risks.items()}
    rates, no_rate = {}, None
    if analysis.phenotype != "onset":
        found = attempt(lambda: (analysis.mean_episodes(by), analysis.episode_rate(by, compare=compare)))
        if isinstance(found, Problem):
            no_rate = found.problem
        else:
            word, periods = units.person_time
            charts.append(_chart("Episodes per patient", found[0], by, first, ticks, units, share=False))
            rates = _cells(found[1], by, lambda *figures: interval(*np.multiply(figures, periods)))
            rows[f"Episodes per {word}"] = rates
    # A plain table's time is that at which a period opens.
    until = "by" if cohort.timeline else "by the end of the period at"
    return Occurrence(
        charts,
        _table(analysis, by, rows),
        {f"{until} {time}": cells for time, cells in risks.items()},
        rates,
        no_rate,
        attempt(lambda: _totals(analysis, by, units)),
        curves.attrs["description"].partition(", ")[2],
    )


def is_corrected(analysis: Analysis) -> bool:
    return analysis.model is not None and not analysis.design.read.all()


def _marks(analysis: Analysis, curves: pd.DataFrame, by: str | None, ticks: Floats) -> pd.DataFrame:
    """The curves at the round times of their axis, or failing that at the quartiles of follow-up."""
    at_a_tick = np.isclose(curves["time"].to_numpy()[:, None], ticks[None, ticks != 0]).any(axis=1)
    covered = len(_groups(curves[at_a_tick], by)) == len(_groups(curves, by))
    return curves[at_a_tick] if at_a_tick.any() and covered else analysis.landmarks(curves)


def _groups(table: pd.DataFrame, by: str | None) -> list[tuple[str, pd.DataFrame]]:
    """In the order in which the estimates give them, which is that of the covariate's categories."""
    if by is None:
        return [("All patients", table)]
    return [(f"{by} = {level}", part) for level, part in table.groupby(by, sort=False, observed=True)]


def _cells(table: pd.DataFrame, by: str | None, words: Callable[..., str]) -> dict[str, str]:
    """One text for each group, or else for each method."""
    parts = _groups(table, by)
    if "method" in table:
        parts = [(METHOD_NAMES[str(method)], part) for method, part in table.groupby("method", sort=False)]
    return {name: words(*part[["estimate", "low", "high"]].iloc[0]) for name, part in parts}


def _table(analysis: Analysis, by: str | None, rows: dict[str, dict[str, str]]) -> Table:
    fullest = max(rows.values(), key=len)
    cells = pd.DataFrame(list(rows.values()), list(rows))[list(fullest)].fillna("")
    cells = cells.rename_axis(f"Estimate ({interval_name(analysis)})").reset_index()
    return Table("Incidence and episodes" + (f", by {by}" if by else ""), cells)


def interval_name(analysis: Analysis) -> str:
    return f"{100 * analysis.confidence:g}% CI"


def _chart(
    title: str, curves: pd.DataFrame, by: str | None, first: float, ticks: Floats, units: Units, share: bool
) -> Chart:
    if "method" in curves:
        curves = curves[curves["method"] == "corrected"]
    # One wide limit at a curve's end must not flatten the rest.
    top = min(curves["high"].max(), 2 * curves["estimate"].max()) or 1.0
    step = round_step(top)
    heights = step * np.arange(np.ceil(min(top * _HEADROOM, 1 if share else np.inf) / step - 1e-9) + 1)
    x, y = Scale(first, max(curves["time"].max(), *ticks, first)), Scale(0, heights[-1])
    words = (lambda height: f"{100 * height:g}%") if share else "{:g}".format
    chart = Chart(title, units.axis, x, y, x.marks(ticks, units.number), y.marks(heights, words))
    for name, curve in _groups(curves, by):
        if first < curves["time"].min():
            curve = pd.concat(
                [pd.DataFrame({"time": [first], "estimate": 0.0, "low": 0.0, "high": 0.0}), curve]
            )
        chart.add_curve(name, curve)
    return chart


def _totals(analysis: Analysis, by: str | None, units: Units) -> Table:
    word, periods = units.person_time
    columns = {}
    for name, part in _groups(analysis.totals(by), by):
        total = part.iloc[0]
        figures = {
            "Patients": total["patients"],
            f"{word.capitalize()}s": total["person_time"] / periods,
            "Deaths": total["deaths"],
            "Events (estimated)": round(total["events"]),
            "Reviewed charts": total["charts"],
            f"{word.capitalize()}s at risk in those charts": total["reviewed_person_time"] / periods,
            "Events in those charts": total["reviewed_events"],
        }
        columns[name] = {row: cell(float(figure)) for row, figure in figures.items()}
    cells = pd.DataFrame(columns)
    if (cells.loc["Deaths"] == "0").all():
        cells = cells.drop("Deaths")
    return Table(
        "Events and follow-up" + (f", by {by}" if by else ""), cells.rename_axis("Total").reset_index()
    )


def effect_tables(analysis: Analysis, effects: Effect | Sequence[Effect]) -> Iterator[pd.DataFrame | Problem]:
    for effect in [effects] if isinstance(effects, str | pd.DataFrame) else effects:
        if isinstance(effect, pd.DataFrame):
            yield effect
            continue
        rates = None if analysis.phenotype == "onset" else attempt(partial(analysis.rate_ratio, effect))
        hazards = attempt(partial(analysis.hazard_ratio, effect))
        if rates is not None and not (
            isinstance(rates, Problem) and isinstance(hazards, Problem) and rates == hazards
        ):
            yield rates
        yield hazards


def forest(analysis: Analysis, table: pd.DataFrame, ratios: list[pd.DataFrame]) -> Forest:
    """All the page's `ratios` share one axis, so that they can be compared by eye."""
    ratio, contrast = is_ratio(table), "term" in table
    low, high, marks = effect_axis(ratios if ratio else [table], ratio)
    scale, figures = Scale(low, high, ratio), table[["estimate", "low", "high"]].to_numpy(float)
    named = table.assign(term=_in_words(table["term"], analysis.cohort)) if contrast else table
    cells = pd.DataFrame(
        {
            "Comparison" if contrast else "Group": row_names(named),
            f"Estimate ({interval_name(analysis)})": [interval(*row) for row in figures],
        }
    )
    if "p" in table:
        cells["p"] = list(map(p_value, table["p"]))
    reading = "A ratio of 1 means no difference." if ratio else "0 means no difference." if contrast else ""
    title, units = table.attrs.get("description", "Effect"), Units.of(analysis.cohort)
    if title.startswith("Risk difference"):
        reading += " 0.01 is one percentage point."
    elif "event-free time" in title and analysis.cohort.timeline is not None and units.period_days:
        reading += f" The unit is {units.length(1)}."
    # The first covariate of a formula is the one of interest.
    covariate = table["term"].str.partition("[")[0] if contrast else pd.Series("", table.index)
    return Forest(
        Table(title, cells),
        [scale(row).tolist() for row in figures],
        float(scale([float(ratio)])[0]) if contrast else None,
        scale.marks(marks),
        reading,
        cells[(covariate == covariate.iloc[0]).to_numpy()].iloc[:, :2].to_numpy().tolist(),
    )


def _in_words(terms: pd.Series, cohort: Cohort) -> list[str]:
    """`arm[treated]` becomes "arm: treated vs placebo", and `age` becomes "age, per unit"."""
    covariates = cohort.baseline if cohort.timeline is None else cohort.timeline.span_covariates
    words = {}
    for name, values in covariates.items():
        if values.dtype.kind in "iuf":
            words[str(name)] = f"{name}, per unit"
        if not any(term.startswith(f"{name}[") for term in terms):
            continue
        levels = {f"{name}[{level}]": level for level in values.unique()}
        if len(left := [level for term, level in levels.items() if term not in {*terms}]) == 1:
            words |= {term: f"{name}: {level} vs {left[0]}" for term, level in levels.items()}
    return [words.get(term, term) for term in terms]
