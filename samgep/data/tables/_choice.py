"""Which of a table's columns are read, under which names."""

import re
from collections import Counter
from collections.abc import Container, Mapping, Sequence

from samgep._columns import Header, fold
from samgep._errors import InputError, listed
from samgep.data.tables._header import UNNAMED, Name, counts_rows, returned_name, row_name_columns, spellings
from samgep.data.tables._sheet import Kind, Sheet, Use

Chosen = dict[int, tuple[str, Use]]  # by position
_REMARKS = re.compile(r"(remark|note|comment|memo)s?")


def choose_columns(
    title: str,
    names: list[str],
    sheet: Sheet,
    wanted: Mapping[Name, Kind],
    required: Sequence[Name],
    others: Kind | None,
    key: str | None,
) -> Chosen:
    """The name and use of each column to be read, in the table's order. See `read_table`."""
    chosen = _named(title, names, wanted, [*required], key)
    row_names = row_name_columns(names, sheet.top)
    if key and (key, "text") not in chosen.values():
        chosen[_key_position(title, key, names, sheet, chosen.keys(), row_names)] = (key, "text")
    taken = {name for name, _ in chosen.values()}
    for position, name in enumerate(names if others else ()):
        if position in chosen or position in row_names:
            continue
        if others in ("auto", "text"):
            name = name if name and name not in taken else f"{name or 'column'} {position + 1}"
            chosen[position] = (name, "spare" if others == "auto" else "text")
            taken.add(name)
        elif others and not _holds_remarks(name, position, sheet, key):
            chosen[position] = (name or f"column {position + 1}", others)
    if twice := [name for name, n in Counter(name for name, _ in chosen.values()).items() if n > 1]:
        raise InputError(f"{title} has more than one column named {listed(twice)}.")
    return dict(sorted(chosen.items()))


def _holds_remarks(name: str, position: int, sheet: Sheet, key: str | None) -> bool:
    """Among columns of numbers, one that somebody has added for comments or sums. Vectors need no names."""
    if _REMARKS.fullmatch(fold(name)):  # or a count of clinical notes
        return not any(re.fullmatch(r"[\d.,]+|(?i:true|false)", cell) for cell in sheet.top(position))
    return not key and UNNAMED.fullmatch(name) is not None


def _named(
    title: str, names: list[str], wanted: Mapping[Name, Kind], required: list[Name], key: str | None
) -> Chosen:
    header, needed = Header(names), {*required, key}
    chosen: Chosen = {}
    absent = []
    for wish, kind in wanted.items():
        found = header.find(*spellings(wish))
        if len(found) > 1:
            raise InputError(f"{title} has more than one column named {spellings(wish)[0]!r}.")
        if found and found[0] in chosen and wish in needed:
            raise InputError(f"{title}: column {names[found[0]]!r} is given for two purposes.")
        if found:
            chosen.setdefault(found[0], (returned_name(wish), kind))
        elif wish in required:
            absent.append(" or ".join(map(repr, spellings(wish))))
    if absent:
        raise InputError(
            f"{title} has no column {', and no '.join(absent[:5])}. "
            f"Its columns are {listed(filter(None, names), 12)}."
        )
    return chosen


def _key_position(
    title: str, key: str, names: list[str], sheet: Sheet, taken: Container[int], row_names: list[int]
) -> int:
    """The first column that does more than number the rows; pandas stores its index last."""
    named = [i for i in row_names if not counts_rows(sheet.top(i))]
    free = [i for i in (*named, *range(len(names))) if i not in taken and (i in named or i not in row_names)]
    if not free or re.fullmatch(r"-?\d+[.,]\d+.*", names[-1]):
        raise InputError(f"{title} needs a header row, and a first column or one called {key!r} with names.")
    return free[0]
