"""Output files appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

StrPath = str | os.PathLike[str]


@contextmanager
def atomic_path(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path with the same ending; it replaces `path` if the block succeeds."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{secrets.token_hex(4)}-{target.name}")
    try:
        yield scratch
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_files(*paths: StrPath) -> Iterator[list[Path]]:
    """`atomic_path` for files that belong together: none is replaced until all are written."""
    with ExitStack() as stack:
        yield [stack.enter_context(atomic_path(path)) for path in paths]
