"""Check cohorts made from real events and OMOP tables against a row-by-row computation.

python benchmarks/events_counts.py DATA

DATA holds events/eicu_events.parquet, and one folder of OMOP tables in omop/ for each CDM.
The check shares no code with the package: it uses the csv module, dictionaries and dateutil.
"""

import csv
import gzip
import re
import sys
from collections import Counter, defaultdict
from datetime import date
from functools import cache
from pathlib import Path

import pandas as pd
from dateutil.relativedelta import relativedelta

import samgep

TABLES = {
    "condition_occurrence": ("condition_concept_id", "condition_start_date"),
    "drug_exposure": ("drug_concept_id", "drug_exposure_start_date"),
    "procedure_occurrence": ("procedure_concept_id", "procedure_date"),
    "device_exposure": ("device_concept_id", "device_exposure_start_date"),
    "measurement": ("measurement_concept_id", "measurement_date"),
    "observation": ("observation_concept_id", "observation_date"),
}


def records(folder, table):
    for path in folder.iterdir():
        if path.name.lower().split(".")[0] == table:
            with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
                lines = list(file)
            header = re.findall(r"\w+", lines[0].lower())  # one export has spaces for its header's tabs
            yield from csv.DictReader(lines[1:], header, delimiter="\t" if "\t" in lines[:2][-1] else ",")


def day(text):
    return date(*map(int, text.split("-")))


@cache
def months_between(start, end):
    apart = relativedelta(end, start)
    return 12 * apart.years + apart.months


def expected_from_omop(folder):
    events = [
        (int(row["person_id"]), day(row[when]), row[concept])
        for table, (concept, when) in TABLES.items()
        for row in records(folder, table)
    ]
    events += [
        (int(row["person_id"]), day(row["visit_start_date"]), "visits")
        for row in records(folder, "visit_occurrence")
    ]
    people = {row["person_id"] for row in records(folder, "person")}
    spans = {
        int(row["person_id"]): [day(row[f"observation_period_{bound}_date"]) for bound in ("start", "end")]
        for row in records(folder, "observation_period")
        if row["person_id"] in people
    }
    deaths = defaultdict(list)
    for row in records(folder, "death"):
        deaths[int(row["person_id"])].append(day(row["death_date"]))
    if spans:
        spans = {person: (start, min([end, *deaths[person]])) for person, (start, end) in spans.items()}
    else:
        days = defaultdict(list)
        for person, when, _ in events:
            days[person].append(when)
        spans = {person: (min(own), min(deaths[person], default=max(own))) for person, own in days.items()}
    spans = {person: (start, end) for person, (start, end) in spans.items() if start <= end}
    cells = Counter(
        (person, months_between(spans[person][0], when), code)
        for person, when, code in events
        if code != "0" and person in spans and spans[person][0] <= when <= spans[person][1]
    )
    return cells, sum(months_between(*span) + 1 for span in spans.values())


def expected_from_eicu(path):
    events = pd.read_parquet(path).query("minute >= 0")
    cells = Counter(
        (stay, minute // 360, code.strip())
        for stay, minute, code in zip(events["stay_id"], events["minute"], events["code"], strict=True)
    )
    return cells, int((events.groupby("stay_id")["minute"].max() // 360 + 1).sum())


def cells_of(cohort):
    keys = list(zip(cohort.patients[cohort.row_patient], cohort.time.astype(int).tolist(), strict=True))
    counts = cohort.counts.tocoo()
    cells = {
        (*keys[row], cohort.features[column]): n
        for row, column, n in zip(*counts.coords, counts.data, strict=True)
    }
    if cohort.utilization is not None:
        cells |= {(*keys[row], "visits"): cohort.utilization[row] for row in cohort.utilization.nonzero()[0]}
    return cells


def check(name, cohort, expected, n_rows):
    found = cells_of(cohort)
    wrong = sum(found.get(cell, 0) != expected[cell] for cell in {*found, *expected}) + abs(
        cohort.n_rows - n_rows
    )
    print(f"{name}: {cohort.summary()}\n  {len(expected):,} non-zero cells expected, {wrong:,} differ\n")
    return wrong


def main(data):
    eicu = data / "events" / "eicu_events.parquet"
    cohort = samgep.cohort_from_events(eicu, 360, patient="stay_id", time="minute", start=0)
    wrong = check("eicu_events", cohort, *expected_from_eicu(eicu))
    for folder in sorted((data / "omop").iterdir()):
        wrong += check(folder.name, samgep.cohort_from_omop(folder, "month"), *expected_from_omop(folder))
    sys.exit(1 if wrong else 0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
