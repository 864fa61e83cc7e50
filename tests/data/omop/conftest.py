import pytest

TABLES = {
    "concept": """concept_id,concept_name,vocabulary_id,concept_class_id,standard_concept,concept_code
        10,Diabetes,SNOMED,Disorder,S,73211009
        11,Type 2 diabetes,SNOMED,Disorder,S,44054006
        12,Type 1 diabetes,SNOMED,Disorder,S,46635009
        13,Brittle diabetes,SNOMED,Disorder,S,11530004
        20,metformin,RxNorm,Ingredient,S,6809
        21,metformin 500 MG Tablet,RxNorm,Clinical Drug,S,861007
        22,Biguanides,ATC,ATC 4th,C,A10BA
        23,glipizide,RxNorm,Ingredient,S,4821
        30,History of event,OMOP Extension,Context,S,OMOP1
        31,Positive,SNOMED,Qualifier Value,S,10828004
        32,Urine ketones,LOINC,Lab Test,S,2514-8
        40,Type 2 diabetes without complications,ICD10CM,Code,,E11.9
        41,Type 2 diabetes without complications,ICD10,Code,,E11.9
        42,Type 2 diabetes mellitus,ICD10CM,Code,,E11
        43,History of type 1 diabetes,ICD10CM,Code,,Z86.39
        44,Diabetes,ICD9CM,Code,,250.00
        45,Cyclist injured,ICD10CM,Code,,V10.3
        46,History of cancer,ICD9CM,Code,,V10.3
        47,Other,ICD9CM,Code,,11""",
    "concept_ancestor": """ancestor_concept_id,descendant_concept_id
        10,10 | 10,11 | 10,12 | 10,13 | 11,11 | 12,12 | 12,13 | 20,20 | 20,21 | 22,20 | 22,21""",
    "concept_relationship": """concept_id_1,concept_id_2,relationship_id,invalid_reason
        11,11,Maps to, | 40,11,Maps to, | 41,11,Maps to, | 40,12,Maps to,D | 42,40,Subsumes,
        43,30,Maps to, | 43,12,Maps to value, | 44,10,Maps to, | 46,30,Maps to,""",
    # Each concept occurs a different power of two times, so a count shows which events are in it.
    "condition_occurrence": "person_id,condition_start_date,condition_concept_id,"
    "condition_source_concept_id,condition_source_value\n"
    + "1,2020-01-05,10,0,\n"
    + "1,2020-02-05,11,40,E119\n" * 2
    + "1,2020-03-05,12,,R73\n" * 4
    + "1,2020-03-06,13,,\n" * 8
    + "1,2020-03-07,0,40.0,E119\n" * 16,
    "drug_exposure": "person_id,drug_exposure_start_date,drug_concept_id\n" + "1,2020-01-05,21\n" * 32,
    "observation": "person_id,observation_date,observation_concept_id,value_as_concept_id\n"
    + "1,2020-01-05,30,12\n" * 64
    + "1,2020-01-05,30,11\n" * 128,
    "measurement": "person_id,measurement_date,measurement_concept_id,value_as_concept_id\n"
    + "1,2020-01-05,32,31\n" * 256,
}


@pytest.fixture
def make_cdm(tmp_path):
    """A folder of the tables above, with some replaced, or left out as None. Bars also end rows."""

    def make(**changes):
        folder = tmp_path / "cdm"
        folder.mkdir(exist_ok=True)
        for name, text in (TABLES | changes).items():
            if text is None:
                (folder / f"{name}.csv").unlink(missing_ok=True)
            else:
                rows = (row.strip() for row in text.replace("|", "\n").splitlines())
                (folder / f"{name}.csv").write_text("\n".join(rows))
        return folder

    return make
