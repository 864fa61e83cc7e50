"""Answer one R session's calls, so that it starts Python, and refits a model, only once.

R writes a call to a file in a private folder, and a line to our standard input. We answer in another file.
No port is opened, and when R ends, so does the input, and so do we.
"""

import os
import sys
import traceback
import warnings
from pathlib import Path
from typing import Any

from samgep._errors import InputError, MissingExtraError


def serve(folder: Path) -> None:
    """Answer calls until standard input closes."""
    (folder / "process").write_text(f"{os.getpid()}\n")
    from samgep._r_values import from_r, to_r
    from samgep.samgepr._calls import answer

    for line in sys.stdin:
        # R sends empty lines while it waits, to learn whether we are alive.
        if not line.strip():
            continue
        reply: dict[str, Any] = {}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            try:
                reply["value"] = answer(**from_r((folder / "call").read_bytes()))
            except (InputError, MissingExtraError, OSError) as error:
                reply["error"] = str(error)
            except Exception:
                reply["error"] = f"samgep failed unexpectedly.\n{traceback.format_exc()}"
        reply["warnings"] = list(dict.fromkeys(str(warning.message) for warning in caught))
        (folder / "unfinished").write_bytes(to_r(reply))
        (folder / "unfinished").replace(folder / "reply")
