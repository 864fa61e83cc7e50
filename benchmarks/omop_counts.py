"""One `samgep cohort` command on GiBleed, beside SQL that shares no code with it.

    python benchmarks/omop_counts.py DATA

New users of celecoxib or diclofenac, observed for a year before, are followed by month.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb

import samgep

CELECOXIB, DICLOFENAC, ACETAMINOPHEN = 1118084, 1124300, 1125315
GI_BLEED_ICD10, SINUSITIS, VIRAL_SINUSITIS = 35208414, 4283893, 40481087
# Each item is a concept id, and whether it is excluded.
INDEX = [(CELECOXIB, False), (DICLOFENAC, False)]
FEATURES = [(GI_BLEED_ICD10, False), (ACETAMINOPHEN, False), (SINUSITIS, False), (VIRAL_SINUSITIS, True)]
TABLES = "condition_occurrence drug_exposure person observation_period concept concept_ancestor"
SQL = f"""
CREATE TABLE entered AS
WITH firsts AS (
    SELECT person_id, min(drug_exposure_start_date) AS index_date
    FROM drug_exposure JOIN concept_ancestor ON descendant_concept_id = drug_concept_id
    WHERE ancestor_concept_id IN ({CELECOXIB}, {DICLOFENAC}) GROUP BY ALL)
SELECT person_id, index_date, observation_period_end_date AS last_date,
    year(index_date) - year_of_birth AS age, if(gender_concept_id = 8507, 'male', 'female') AS sex
FROM firsts JOIN person USING (person_id) JOIN observation_period USING (person_id)
WHERE index_date BETWEEN observation_period_start_date + 365 AND observation_period_end_date;

CREATE TABLE members AS
SELECT * FROM (
    SELECT ancestor_concept_id AS feature, descendant_concept_id AS concept_id FROM concept_ancestor
    WHERE ancestor_concept_id IN ({ACETAMINOPHEN}, {SINUSITIS})
    UNION SELECT concept_id_1, descendant_concept_id
    FROM concept_relationship JOIN concept_ancestor ON ancestor_concept_id = concept_id_2
    WHERE concept_id_1 = {GI_BLEED_ICD10} AND relationship_id = 'Maps to')
WHERE concept_id NOT IN (
    SELECT descendant_concept_id FROM concept_ancestor WHERE ancestor_concept_id = {VIRAL_SINUSITIS});

WITH events(person_id, concept_id, day) AS (
    SELECT person_id, condition_concept_id, condition_start_date FROM condition_occurrence
    UNION ALL SELECT person_id, drug_concept_id, drug_exposure_start_date FROM drug_exposure)
SELECT person_id, datediff('month', index_date, day)
    - (index_date + to_months(datediff('month', index_date, day)::INTEGER) > day)::INTEGER, feature, count(*)
FROM events JOIN members USING (concept_id) JOIN entered USING (person_id)
WHERE day BETWEEN index_date AND last_date GROUP BY ALL
"""


def from_command(cdm: Path) -> samgep.Cohort:
    with tempfile.TemporaryDirectory() as folder:
        for name, concepts in (("index", INDEX), ("features", FEATURES)):
            items = [
                {"concept": {"CONCEPT_ID": concept}, "isExcluded": excluded, "includeDescendants": True}
                for concept, excluded in concepts
            ]
            Path(folder, f"{name}.json").write_text(json.dumps({"items": items}))
        options = "--index index.json --washout 365 --features features.json --covariate age --covariate sex"
        command = [sys.executable, "-m", "samgep", "cohort", cdm, *options.split(), "--out", "cohort.parquet"]
        subprocess.run(command, cwd=folder, check=True)
        return samgep.read_cohort(Path(folder, "cohort.parquet"))


def main(data: Path) -> None:
    cdm = data.resolve() / "omop" / "gibleed"
    cohort, database = from_command(cdm), duckdb.connect()
    for table in (*TABLES.split(), "concept_relationship"):
        database.read_csv(str(cdm / f"{table}.csv.gz")).create(table)
    cells = cohort.counts.tocoo()
    patients = cohort.patients[cohort.row_patient]
    features = [int(cohort.features[column]) for column in cells.col]
    people = (
        cohort.patients,
        cohort.follow_up()["start"].dt.date,
        cohort.baseline["age"],
        cohort.baseline["sex"],
    )
    compared = {
        "non-zero cells": (
            zip(patients[cells.row], cohort.time[cells.row], features, cells.data, strict=True),
            SQL,
        ),
        "patients": (zip(*people, strict=True), "SELECT person_id, index_date, age, sex FROM entered"),
        "names": (
            cohort.names.items(),
            "SELECT feature::VARCHAR, concept_name FROM members JOIN concept c ON feature = c.concept_id",
        ),
    }
    for what, (ours, query) in compared.items():
        theirs = set(database.execute(query).fetchall())
        print(f"{what}: {len(theirs):,} by SQL, {len(theirs ^ set(ours))} differ")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
