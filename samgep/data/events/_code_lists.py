"""Lists of codes: a user's own, the recommender's, and those that ATLAS and Athena export."""

import json
import os
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from samgep._errors import InputError
from samgep._files import scratch_folder
from samgep.data.tables import MISSING, Columns, Reader, Renamed, Source, open_frame

CodeList: TypeAlias = Source | Iterable[Any]

_FLAGS = ("exclude", "descendants", "mapped")
_COLUMNS: Columns = {
    "concept_id": "text",
    "id": "text",
    "concept": "text",
    "code": "text",
    ("concept_code", "source_code"): "text",
    ("vocabulary", "vocabulary_id", "vocab"): "text",
    "feature": "text",
    ("concept_name", "description"): "text",
    "name": "text",
    Renamed("set", ("concept_set_id", "codeset_id")): "text",
    Renamed("set_name", ("concept_set_name",)): "text",
    ("exclude", "is_excluded", "excluded"): "number",
    ("descendants", "include_descendants"): "number",
    ("mapped", "include_mapped"): "number",
}
# In ATLAS's archive, the other two files list what this one came to under ATLAS's own vocabulary.
_EXPRESSION = "conceptSetExpression.csv"
_IDS_ALONE = re.compile(rb"(\xef\xbb\xbf)?[\d,;\s]+")


def read_items(source: CodeList) -> pd.DataFrame:
    """One row for each item of a list.

    Returns:
        `id` (an OMOP concept id) and `code`, of which at least one is given; `is_source`, true if the
        list says that the code is a vocabulary's own; `vocabulary`, `feature` and `name`, where given;
        `set` and `set_name`; and the flags `exclude`, `descendants` and `mapped`. `descendants` is
        missing if the list leaves it open.
    """
    reader = _open(source)
    table = reader.frame()
    if not {"concept_id", "id", "concept", "code", "concept_code"} & {*table}:
        raise InputError(f"{reader.title} has no column 'code', 'concept' or 'concept_id'.")
    text = table.drop(columns=list(_FLAGS), errors="ignore").astype(object)

    def first_of(*names: str) -> pd.Series:
        return next((text[name] for name in names if name in text), pd.Series(None, text.index, object))

    has_code, has_sets = "code" in text or "concept_code" in text, "set" in text
    if "id" in text and has_code and "vocabulary" not in text and not _are_concept_ids(text["id"]):
        text = text.drop(columns="id")
    if "concept_id" in text or "id" in text:
        # Athena's column "Concept" says whether the concept is a standard one.
        ids, codes = first_of("concept_id", "id"), first_of("code", "concept_code")
        if "concept_id" not in text and not has_code and "concept" in text:
            ids, codes = first_of(), text["concept"]
    else:
        ids, codes = (
            first_of("concept") if has_code else first_of(),
            first_of("code", "concept_code", "concept"),
        )
    items = pd.DataFrame(
        {
            "id": ids.astype(str).str.removesuffix(".0").astype(object).mask(ids.isna() | ids.isin(MISSING)),
            "code": codes,
            "is_source": has_code and ("vocabulary" in text or "code" not in text),
            "vocabulary": first_of("vocabulary"),
            "feature": first_of("feature").mask(lambda names: names.isin(MISSING)),
            # In a concept set, ATLAS's column "Name" is that of the set.
            "name": first_of("concept_name") if has_sets else first_of("concept_name", "name"),
            "set": first_of("set", "set_name").fillna(""),
            "set_name": first_of("set_name", "name") if has_sets else first_of("set_name"),
        }
    )
    for flag in _FLAGS:
        answers = table[flag].fillna(0) if flag in table else pd.Series(float("nan"), table.index)
        if not answers.dropna().isin((0, 1)).all():
            raise InputError(f"{reader.title}, column {flag!r}, needs true or false in each row.")
        items[flag] = answers.astype("boolean") if flag == "descendants" else answers == 1
    items = items.dropna(subset=["id", "code"], how="all").reset_index(drop=True)
    if items["exclude"].all():
        raise InputError(f"{reader.title} lists no codes{', only exclusions' if len(items) else ''}.")
    return items


def _are_concept_ids(ids: pd.Series) -> bool:
    """A column called "id" beside the codes may only number the rows."""
    numbers = pd.to_numeric(ids.dropna(), errors="coerce")
    return bool(numbers.notna().all() and numbers.max() > len(ids))


def _open(source: CodeList) -> Reader:
    if isinstance(source, pd.DataFrame):
        return Reader(source, {}, _COLUMNS)
    if not isinstance(source, str | os.PathLike):
        codes = list(source) if isinstance(source, Iterable) else [source]
        return _in_memory("The code list", pd.DataFrame({"code": pd.Series(codes, dtype=object)}))
    path = Path(source)
    ending = path.suffix.lower() if path.is_file() else ""
    if ending == ".json":
        return _in_memory(str(path), _read_json(path))
    if ending == ".zip" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive, scratch_folder() as folder:
            for member in archive.namelist():
                if Path(member).name == _EXPRESSION:
                    expression = Reader(archive.extract(member, folder), {}, _COLUMNS).frame()
                    return _in_memory(str(path), expression.rename(columns={"set": "concept_set_id"}))
    # ATLAS shows a set's concept ids as one line, to be copied.
    if ending in (".txt", ".csv") and _IDS_ALONE.fullmatch(content := path.read_bytes()):
        ids = [digits.decode() for digits in re.findall(rb"\d+", content)]
        return _in_memory(str(path), pd.DataFrame({"code": pd.Series(ids, dtype=object)}))
    return Reader(path, {}, _COLUMNS)


def _in_memory(title: str, frame: pd.DataFrame) -> Reader:
    return Reader((title, open_frame(frame)), {}, _COLUMNS)


def _read_json(path: Path) -> pd.DataFrame:
    try:
        rows = list(_json_items(json.loads(path.read_bytes()), {}))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} cannot be read as JSON: {error}") from error
    if not rows:
        raise InputError(f"{path} holds no concept set. Export one from ATLAS as JSON, or as CSV.")
    return pd.DataFrame(rows, dtype=object)


def _json_items(node: Any, within: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The items of an expression, of named concept sets, or of a cohort definition's concept sets."""
    if isinstance(node, list):
        for position, child in enumerate(node):
            is_set = isinstance(child, dict) and ("expression" in child or "items" in child)
            yield from _json_items(child, within | {"concept_set_id": position} if is_set else within)
        return
    if not isinstance(node, dict):
        return
    fields = {key.replace("_", "").lower(): value for key, value in node.items()}
    if "conceptid" in fields:
        described = {"concept_id": "conceptid", "concept_code": "conceptcode", "concept_name": "conceptname"}
        yield within | {name: fields.get(key) for name, key in described.items()}
    elif "concept" in fields:
        # ATLAS may leave out a flag that is false.
        flags = zip(_FLAGS, ("isexcluded", "includedescendants", "includemapped"), strict=True)
        yield from _json_items(
            fields["concept"], within | {name: fields.get(key, False) for name, key in flags}
        )
    elif "expression" in fields:
        expression = fields["expression"]  # the web service sends it as JSON within JSON
        named = within | {"concept_set_name": fields.get("name")}
        yield from _json_items(json.loads(expression) if isinstance(expression, str) else expression, named)
    else:
        yield from _json_items(fields.get("items") or fields.get("conceptsets"), within)
