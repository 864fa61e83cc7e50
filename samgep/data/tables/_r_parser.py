"""R's files as trees of objects, through rdata's parser. Nothing in them is run."""

import bz2
import gzip
import lzma
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rdata.parser import DEFAULT_ALTREP_MAP, RData, RObject, RObjectInfo, RObjectType, parse_data
from rdata.parser._xdr import ParserXDR

_DECOMPRESSORS = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
_WORKSPACE, _XDR = (b"RDX2\n", b"RDX3\n"), b"X\n"
_NEVER_SCIENTIFIC = 100  # as R's option scipen
_DEEPEST = 50_000  # a workspace is a linked list, and rdata goes two calls deeper for each object

# Type numbers, as in the section "Serialization Formats" of "R Internals".
_BYTECODE, _WEAK_REFERENCE, _RAW = 21, 23, 24
_PERSISTENT, _PACKAGE, _BASE_NAMESPACE, _UNBOUND = 247, 248, 250, 252
_SKIPPED = (_BYTECODE, _WEAK_REFERENCE, _RAW, _PERSISTENT, _PACKAGE, _BASE_NAMESPACE, _UNBOUND)
_PAIRS, _PAIRS_WITH_ATTRIBUTES, _REPEAT, _FIRST_OF_REPEATS = (2, 6), (239, 240), 243, 244
_HAS_ATTRIBUTES = 1 << 9
_NOTHING = RObject(RObjectInfo(RObjectType.NILVALUE, False, False, False, 0, 0), None, None)


class _Parser(ParserXDR):
    """Steps over what rdata cannot parse. A workspace's functions and models hold it; no table does."""

    def parse_int(self) -> int:
        if len(word := self.file.read(4)) < 4:
            raise EOFError("it ends too soon")
        return int.from_bytes(word, signed=True)

    def parse_R_object(self, reference_list: Any = None, *_: Any, **__: Any) -> RObject:
        references = [] if reference_list is None else reference_list
        start, flags = self.file.tell(), self.parse_int()
        kind = flags & 0xFF
        if kind not in _SKIPPED:
            self.file.seek(start)
            return super().parse_R_object(references)
        if kind == _BYTECODE:
            self.parse_int()
            self._skip_bytecode(references)
        elif kind == _RAW:
            self.parse_string(self.parse_int())
        elif kind in (_PERSISTENT, _PACKAGE):
            self.parse_int()
            for _name in range(self.parse_int()):
                self.parse_R_object(references)
        if kind in (_WEAK_REFERENCE, _PERSISTENT, _PACKAGE):
            references.append(_NOTHING)
        if flags & _HAS_ATTRIBUTES:
            self.parse_R_object(references)
        return _NOTHING

    def _skip_bytecode(self, references: list[RObject]) -> None:
        """Its instructions, then its constants."""
        self.parse_R_object(references)
        for _ in range(self.parse_int()):
            self._skip_constant(references)

    def _skip_constant(self, references: list[RObject]) -> None:
        kind = self.parse_int()
        if kind == _FIRST_OF_REPEATS:
            _, kind = self.parse_int(), self.parse_int()
        if kind == _BYTECODE:
            self._skip_bytecode(references)
        elif kind == _REPEAT:
            self.parse_int()
        elif kind in (*_PAIRS, *_PAIRS_WITH_ATTRIBUTES):
            if kind in _PAIRS_WITH_ATTRIBUTES:
                self.parse_R_object(references)
            self.parse_R_object(references)  # the tag, then the head and the tail
            self._skip_constant(references)
            self._skip_constant(references)
        else:
            self.parse_R_object(references)


def _spelled_numbers(state: RObject) -> tuple[RObjectInfo, Any]:
    """R puts off `as.character` of numbers. rdata would then write NA as "nan", and 17 digits for R's 15."""
    numbers, penalty = state.value
    stored = np.ma.filled(numbers.value.astype(float), np.nan)
    rounded = np.array([float(f"{number:.15g}") for number in np.nan_to_num(stored)])
    if numbers.info.type == RObjectType.INT:
        penalty = replace(penalty, value=penalty.value + _NEVER_SCIENTIFIC)
    spell = DEFAULT_ALTREP_MAP[b"deferred_string"]
    info, cells = spell(replace(state, value=(replace(numbers, value=rounded), penalty)))
    return info, [
        replace(cell, value=None) if na else cell for cell, na in zip(cells, np.isnan(stored), strict=True)
    ]


_COMPACT_FORMS = {
    **DEFAULT_ALTREP_MAP,
    b"deferred_string": _spelled_numbers,
    b"wrap_list": DEFAULT_ALTREP_MAP[b"wrap_real"],
}


def parse(path: Path) -> RData:
    data = path.read_bytes()
    for magic, library in _DECOMPRESSORS.items():
        if data.startswith(magic):
            data = library.decompress(data)
            break
    start = len(_WORKSPACE[0]) if data.startswith(_WORKSPACE) else 0
    if not data.startswith(_XDR, start):  # saved with ascii = TRUE
        return parse_data(data, altrep_constructor_dict=_COMPACT_FORMS)
    parser = _Parser(
        memoryview(data)[start + len(_XDR) :], expand_altrep=True, altrep_constructor_dict=_COMPACT_FORMS
    )
    usual_depth = sys.getrecursionlimit()
    sys.setrecursionlimit(max(usual_depth, _DEEPEST))
    try:
        parsed = parser.parse_all()
    finally:
        sys.setrecursionlimit(usual_depth)
    parser.check_complete()
    return parsed
