"""The report's sentences: the opening summary, and a methods paragraph to adapt for a paper."""

from collections.abc import Iterator, Sequence
from importlib.metadata import version

import numpy as np

from samgep.data import Cohort, describe_agreement
from samgep.estimate import Analysis
from samgep.model import SAMGEP
from samgep.report._units import Units
from samgep.report.page._model import Accuracy
from samgep.report.page._parts import Forest, Problem, attempt
from samgep.report.page._results import Occurrence, interval_name, is_corrected

MOST_EFFECTS_IN_SUMMARY, MOST_ROWS_IN_SUMMARY = 2, 4


def n_charts(cohort: Cohort) -> tuple[int, int]:
    """How many charts were read, and how many of those had the phenotype."""
    answers = cohort.labels if cohort.chart_labels is None else np.fmax(cohort.labels, cohort.chart_labels)
    read, found = (len(np.unique(cohort.row_patient[rows])) for rows in (~np.isnan(answers), answers == 1))
    return read, found


def opening(
    analysis: Analysis,
    units: Units,
    accuracy: Accuracy | Problem | None,
    occurrences: Sequence[Occurrence | Problem],
    forests: Sequence[Forest | Problem],
) -> dict[str, str]:
    """Who, how many charts, how accurate, and what was found."""
    cohort = analysis.cohort
    read, found = n_charts(cohort)
    charts = f"{read:,} of their charts were reviewed, and {found:,} of those had the phenotype."
    if cohort.agreement:
        charts += f" {describe_agreement(cohort.agreement)}"
    sentences = {"Who": _who(cohort, units), "Charts": charts if read else "No chart has been reviewed."}
    if accuracy is not None:
        sentences["Accuracy"] = _how_accurate(accuracy)
    if occurrences:
        sentences["Findings"] = " ".join(_findings(analysis, units, occurrences))
    if shown := [forest for forest in forests if isinstance(forest, Forest)][:MOST_EFFECTS_IN_SUMMARY]:
        sentences["Effects"] = "\n".join(map(_effect, shown))
    return sentences


def _effect(forest: Forest) -> str:
    rows = "; ".join(f"{name}, {figures}" for name, figures in forest.headline[:MOST_ROWS_IN_SUMMARY])
    return f"{forest.table.title} \N{EM DASH} {rows}."


def _who(cohort: Cohort, units: Units) -> str:
    timeline = cohort.timeline
    periods = np.bincount(cohort.row_patient, None if timeline is None else timeline.person_time)
    word, per_unit = units.person_time
    median = np.median(periods) * (units.step * units.scale if units.word else 1)
    sentence = (
        f"{cohort.n_patients:,} patients were followed for a median of {round(median, 1):,g} "
        f"{units.word or 'period'}s, or {periods.sum() / per_unit:,.0f} {word}s in all"
    )
    if timeline is not None and timeline.dated:
        ends = cohort.follow_up()
        first, last = ends["start"].min().year, ends["end"].max().year
        sentence += f", in {first}" if first == last else f", from {first} to {last}"
    if timeline is not None and timeline.inferred:
        sentence += " (follow-up was inferred from their records)"
    if timeline is not None and (deaths := (timeline.exit == "death").sum()):
        sentence += f". Death or another competing exit ended follow-up for {deaths:,}"
    return f"{sentence}."


def _how_accurate(accuracy: Accuracy | Problem) -> str:
    if isinstance(accuracy, Problem):
        return "The model's accuracy could not be measured."
    figures = accuracy.headline
    prefix, what = ("", "periods") if "auc" in figures else ("patient_", "patients")
    sentence = (
        f"On charts that it had not learned from, the model told {what} with the phenotype from those "
        f"without with an AUC of {figures.get(f'{prefix}auc')}, where 0.5 is chance and 1 is perfect."
    )
    found, right = (figures.get(prefix + name, "").partition(" ")[0] for name in ("sensitivity", "ppv"))
    if found and right:
        sentence += f" It flagged {found} of the affected {what}, and {right} of its flags were right."
    return sentence


def _findings(analysis: Analysis, units: Units, occurrences: Sequence[Occurrence | Problem]) -> Iterator[str]:
    whole, *grouped = occurrences
    if isinstance(whole, Problem):
        yield f"Nothing could be estimated. {whole.problem}"
        return
    groups = grouped[0].risks if grouped and isinstance(grouped[0], Occurrence) else {}
    # The latest time that the whole cohort and every group reach.
    widest = max(map(len, groups.values()), default=0)
    shared = [time for time in whole.risks if len(groups.get(time, ())) == widest]
    time = (shared or list(whole.risks))[-1]
    yield f"An estimated {_first(whole.risks[time])} of patients had the phenotype {time}."
    if shared and groups:
        yield f"That share was {'; '.join(f'{share} with {name}' for name, share in groups[time].items())}."
    if whole.rates:
        yield f"There were {_first(whole.rates)} episodes per {units.person_time[0]}."
    if whole.weighting:
        yield f"These figures are {whole.weighting}."
    yield f"Brackets hold {interval_name(analysis).replace('CI', 'confidence intervals')}."
    if is_corrected(analysis):
        yield "They allow for the model's errors."


def _first(cells: dict[str, str]) -> str:
    return next(iter(cells.values()))


def methods(
    analysis: Analysis,
    units: Units,
    measured: bool,
    whole: Occurrence | Problem | None,
    forests: Sequence[Forest | Problem],
) -> str:
    """Only what was really done for this page."""
    cohort, model, timeline = analysis.cohort, analysis.model, analysis.cohort.timeline
    period = f" of {units.length(units.step)}" if units.period_days else ""
    course = (
        "a lasting state from its onset" if analysis.phenotype == "onset" else "a state that comes and goes"
    )
    sentences = [f"We studied {cohort.n_patients:,} patients, with the phenotype defined as {course}."]
    if isinstance(model, SAMGEP):
        sentences.append(
            f"We counted {len(model.encoding_.features):,} features of their records in periods{period}, "
            "and estimated the probability of the phenotype in each by semi-supervised learning (SAMGEP)."
        )
        if codes := [model.surrogate] if isinstance(model.surrogate, str) else model.surrogate:
            named = (
                f"{code} ({cohort.names[code]})" if code in cohort.names else str(code) for code in codes
            )
            sentences.append(f"Its main codes were named in advance: {', '.join(named)}.")
    if not n_charts(cohort)[0]:
        sentences.append("No charts were reviewed, so the model was not validated and only ranks periods.")
    elif not isinstance(basis := attempt(analysis.describe), Problem):
        sentences.append(f"The reference standard was chart review: {basis}")
    if cohort.agreement:
        sentences.append(describe_agreement(cohort.agreement))
    if measured:
        sentences.append(
            "Accuracy was measured on predictions made without each patient's own labels, with intervals "
            "that allow for repeated periods within patients."
        )
    if isinstance(whole, Occurrence) and whole.charts:
        deaths = (
            timeline is not None and (timeline.exit == "death").any() and "compete" in analysis.describe()
        )
        first, mean = ("Aalen-Johansen", "Ghosh-Lin") if deaths else ("Kaplan-Meier", "Nelson-Aalen")
        episodes = f", and the mean number of episodes by the {mean} method" if whole.rates else ""
        sentences.append(f"Cumulative incidence was estimated by the {first} method{episodes}.")
    if titles := [forest.table.title for forest in forests if isinstance(forest, Forest)]:
        listed = "; ".join(title[0].lower() + title[1:] for title in titles)
        sentences.append(
            f"We also estimated the following, with errors that are robust by patient: {listed}."
        )
    if isinstance(whole, Occurrence) and is_corrected(analysis):
        sentences.append(
            "Each estimate is that of the reviewed charts, made more precise by the difference between the "
            "predictions for those charts and for the whole cohort (prediction-powered inference), so its "
            "validity does not rest on the model being right."
        )
    return " ".join([*sentences, f"Analyses used samgep {version('samgep')}."])
