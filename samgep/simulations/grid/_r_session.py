"""One R process, which runs a worker's R generator and methods. `worker.R` is the other side."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from samgep._errors import InputError
from samgep._files import scratch_folder
from samgep._r_values import from_r, to_r
from samgep.simulations.grid._child import Child
from samgep.simulations.grid._plugins import Plugin

REPLY = re.compile(rb"(.*)samgep-reply (\d+)\s*", re.DOTALL)
# Each R function, with the argument names of each way that it will be called. "" is an unnamed one.
Calls = Iterable[tuple[Plugin, list[list[str]]]]


class RError(Exception):
    """R stopped with an error, whose message this is."""


@dataclass(frozen=True)
class RValue:
    """Any R object, serialised. R methods get it as it is, and only a Python method needs it converted."""

    data: bytes


class RSession:
    """Starts R and loads the functions, or says what is missing. `seconds` is the CPU time of R's replies."""

    def __init__(self, calls: Calls) -> None:
        self._calls, self._resources = list(calls), ExitStack()
        self.seconds = 0.0
        self.warning: str | None = None
        self._start()

    def draw(
        self, plugin: Plugin, seed: int, settings: Mapping[str, Any], parts: tuple[str, str]
    ) -> tuple[RValue, Any]:
        data, truth = self._call("draw", plugin, seed=seed, settings=settings, parts=parts)
        return RValue(data), truth

    def fit(self, plugin: Plugin, seed: int, inputs: list[RValue]) -> dict[str, Any]:
        return self._call("fit", plugin, seed=seed, inputs=[value.data for value in inputs])

    def to_python(self, value: RValue) -> Any:
        return self._call("convert", value=value.data)

    def close(self) -> None:
        self._resources.close()

    def _start(self) -> None:
        if (program := shutil.which("Rscript")) is None:
            raise InputError(
                "This grid has R functions, and Rscript is not on the PATH. "
                "Install R; on Debian or Ubuntu: sudo apt-get install r-base-core"
            )
        folder = self._resources.enter_context(scratch_folder())
        self._exchange = self._resources.enter_context((folder / "exchange").open("w+b", buffering=0))
        # R is killed and not asked to quit, so its own temporary files go where they will be removed.
        script = Path(__file__).with_name("worker.R")
        self._child = Child(
            [program, os.fspath(script), os.fspath(folder / "exchange")], {"TMPDIR": str(folder)}
        )
        self._resources.callback(self._child.close)
        for plugin, calls in self._calls:
            request = {"file": plugin.fingerprint, "name": plugin.name, "code": plugin.code, "calls": calls}
            reply = self._ask({"action": "load"} | request) or {"error": "R quit"}
            if "error" in reply:
                self.close()
                raise InputError(
                    f"Cannot load the R function {plugin.name}: {' '.join(reply['error'].split())}."
                )

    def _call(self, action: str, plugin: Plugin | None = None, **request: Any) -> Any:
        if plugin:
            request |= {"file": plugin.fingerprint, "name": plugin.name}
        # R may have been killed from outside. Only a call that ends it twice is to blame.
        for _ in range(2):
            if reply := self._ask({"action": action} | request):
                break
            self.close()
            self._start()
        else:
            raise RError("R died twice in this fit: it crashed, quit or ran out of memory.")
        self.seconds += reply["seconds"]
        self.warning = self.warning or reply.get("warning")
        if "error" in reply:
            raise RError(reply["error"])
        return reply.get("value")

    def _ask(self, request: Mapping[str, Any]) -> dict[str, Any] | None:
        """R's reply, or None if R has died."""
        self._exchange.seek(0)
        unwritten = memoryview(to_r(request))
        while unwritten:
            unwritten = unwritten[self._exchange.write(unwritten) :]
        with suppress(BrokenPipeError):
            self._child.input.write(b"\n")
            self._child.input.flush()
        for line in self._child.output:
            match = REPLY.fullmatch(line)
            if printed := match[1] if match else line:
                sys.stderr.write(printed.decode(errors="replace"))
            if match:
                self._exchange.seek(0)
                return from_r(self._exchange.read(int(match[2])))
        return None
