"""Child processes that cannot outlive their parent, and a clock of the CPU time that a fit uses."""

import os
import subprocess
import sys
import time
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress

# A child deep in compiled code would never notice that its parent was killed. So a tiny guard waits on a
# pipe, which closes however the parent ends, and then kills the child with all that it started.
_GUARD = """
import os, signal, sys
sys.stdin.read()
if hasattr(os, "killpg"):
    os.killpg(int(sys.argv[1]), signal.SIGKILL)
else:
    os.kill(int(sys.argv[1]), signal.SIGTERM)
"""
_OWN_GROUP = None if sys.platform == "win32" else 0
_ONE_THREAD = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}
_started: set[int] = set()


class Child:
    """A process on one thread, with pipes to and from it. It ends with this object, or with this process."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str] | None = None) -> None:
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **_ONE_THREAD, **(environment or {})},
            process_group=_OWN_GROUP,
        )
        self._guard = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _GUARD, str(process.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=_OWN_GROUP,
        )
        assert process.stdin and process.stdout
        self.input, self.output = process.stdin, process.stdout
        _started.update((process.pid, self._guard.pid))
        self.close = weakref.finalize(self, _end, process, self._guard)

    def kill(self) -> None:
        """From any thread. A thread that is reading `output` then finds its end."""
        assert self._guard.stdin
        self._guard.stdin.close()


def _end(process: subprocess.Popen[bytes], guard: subprocess.Popen[bytes]) -> None:
    # The guard goes first, while the child's id cannot yet belong to another process.
    for ending in (guard, process):
        with suppress(OSError), ending:
            pass
        _started.discard(ending.pid)


class CpuClock:
    """The CPU seconds of this process and its descendants, other than a `Child`."""

    # Listing the live descendants takes milliseconds. They can have done little unless this much time passed.
    LOOK_AFTER_SECONDS = 0.03

    def __init__(self) -> None:
        self._read_at, self._ended, self._alive = -self.LOOK_AFTER_SECONDS, 0.0, 0.0

    def __call__(self) -> float:
        times = os.times()
        ended = times.children_user + times.children_system
        if ended != self._ended or time.monotonic() - self._read_at >= self.LOOK_AFTER_SECONDS:
            self._ended, self._alive = ended, _live_descendants_seconds()
        self._read_at = time.monotonic()
        return time.process_time() + ended + self._alive


def _live_descendants_seconds() -> float:
    import psutil

    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.pid not in _started:
                used = process.cpu_times()
                total += used.user + used.system + used.children_user + used.children_system
    return total
