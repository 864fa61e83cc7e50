"""R's files as trees of objects, through rdata's parser. Nothing in them is run."""

import bz2
import gzip
import lzma
from pathlib import Path
from typing import Any

from rdata.parser import DEFAULT_ALTREP_MAP, RData, RObject, RObjectInfo, RObjectType, parse_data
from rdata.parser._xdr import ParserXDR

_DECOMPRESSORS = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
_WORKSPACE, _XDR = (b"RDX2\n", b"RDX3\n"), b"X\n"
# Type numbers from "R Internals", section 1.8.
_WEAK_REFERENCE, _RAW, _PERSISTENT, _PACKAGE, _BASE_NAMESPACE, _UNBOUND = 23, 24, 247, 248, 250, 252
_SKIPPED = (_WEAK_REFERENCE, _RAW, _BASE_NAMESPACE, _PERSISTENT, _PACKAGE, _UNBOUND)
_INLINE_IN_BYTECODE = (2, 6, 21, 239, 240, 243, 244)
_HAS_ATTRIBUTES = 1 << 9
_NOTHING = RObject(RObjectInfo(RObjectType.NILVALUE, False, False, False, 0, 0), None, None)


class _Parser(ParserXDR):
    """Steps over the types that rdata lacks. A workspace's functions and models hold them; no table does."""

    def parse_R_object(
        self, reference_list: Any = None, bytecode_rep_list: Any = None, info_int: int | None = None
    ) -> RObject:
        references = [] if reference_list is None else reference_list
        start = self.file.tell()
        flags = int.from_bytes(self.file.read(4))
        kind = flags & 0xFF
        if kind not in _SKIPPED or info_int in _INLINE_IN_BYTECODE:
            self.file.seek(start)
            return super().parse_R_object(references, bytecode_rep_list, info_int)
        if kind == _RAW:
            self.parse_string(self.parse_int())
        elif kind in (_PERSISTENT, _PACKAGE):
            self.parse_int()
            for _ in range(self.parse_int()):
                self.parse_R_object(references)
        if kind in (_WEAK_REFERENCE, _PERSISTENT, _PACKAGE):
            references.append(_NOTHING)
        if flags & _HAS_ATTRIBUTES:
            self.parse_R_object(references)
        return _NOTHING


def parse(path: Path) -> RData:
    data = path.read_bytes()
    for magic, library in _DECOMPRESSORS.items():
        if data.startswith(magic):
            data = library.decompress(data)
            break
    start = len(_WORKSPACE[0]) if data.startswith(_WORKSPACE) else 0
    if not data.startswith(_XDR, start):  # saved with ascii = TRUE
        return parse_data(data)
    body = memoryview(data)[start + len(_XDR) :]
    parser = _Parser(body, expand_altrep=True, altrep_constructor_dict=DEFAULT_ALTREP_MAP)
    parsed = parser.parse_all()
    parser.check_complete()
    return parsed
