"""One data set, and each method fitted and scored on it."""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from threadpoolctl import threadpool_limits

from samgep._progress import quiet
from samgep._r_values import to_r
from samgep.simulations.grid._child import CpuClock
from samgep.simulations.grid._config import Config, hashed_seed
from samgep.simulations.grid._kind import Kind, Method, Row, Task
from samgep.simulations.grid._plugins import Plugin
from samgep.simulations.grid._r_session import RSession, RValue

GENERATOR_FAILED = "The generator failed."


@dataclass(frozen=True)
class Replicate:
    """A data set, and the `methods` still to be run on it."""

    scenario: str
    number: int
    seed: int
    methods: tuple[str, ...]

    def method_seed(self, kind: Kind) -> int:
        return hashed_seed(self.seed, "method") if kind.separate_seeds else self.seed

    def rows(self, kind: Kind, method: str, scores: list[Row]) -> list[Row]:
        names = {"scenario": self.scenario, "replicate": self.number, "method": method, "seed": self.seed}
        if kind.separate_seeds:
            names["method_seed"] = self.method_seed(kind)
        return [names | row | {"status": "failed" if "error" in row else "ok"} for row in scores]

    def failed(self, kind: Kind, method: str, error: str) -> list[Row]:
        return self.rows(kind, method, [subject | {"error": error} for subject in kind.subjects()])


def start_r(config: Config) -> RSession | None:
    """R with the config's functions loaded and checked, if it has any."""
    arguments = [[""] * len(config.kind.arguments)]
    calls = [(plugin, arguments) for plugin in config.methods.values() if plugin and plugin.in_r]
    if config.generator and config.generator.in_r:
        calls.append(
            (config.generator, [list(names) for names in set(map(tuple, config.scenarios.values()))])
        )
    return RSession(calls) if calls else None


class Fitter:
    """Runs a config's replicates in this process, on one thread, until it is closed."""

    def __init__(self, config: Config) -> None:
        self._config, self._kind, self._cpu = config, config.kind, CpuClock()
        plugins = [config.generator, *config.methods.values()]
        # Libraries load first, so that the limit on threads reaches them, and no fit is charged for them.
        self._functions = {plugin: plugin.function() for plugin in plugins if plugin and not plugin.in_r}
        self._built_in = self._kind.built_in_methods() if None in plugins[1:] else {}
        self._r, self._resources = start_r(config), ExitStack()
        if self._r:
            self._resources.callback(self._r.close)
        # BLAS sums in an order that depends on its threads; one thread makes every machine's run alike.
        self._resources.enter_context(threadpool_limits(1))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def steps(self, replicate: Replicate) -> Iterator[list[Row]]:
        """No rows once the data are drawn, and then each method's, whether it succeeds or not."""
        try:
            data, failure = self._draw(replicate), None
        except (Exception, SystemExit) as error:
            failure = f"{GENERATOR_FAILED} {_describe(error)}"
        yield []
        for method in replicate.methods:
            if failure:
                yield replicate.failed(self._kind, method, failure)
            else:
                yield replicate.rows(self._kind, method, self._scores(method, data))

    def _draw(self, replicate: Replicate) -> "_DataSet":
        plugin, settings = self._config.generator, self._config.scenarios[replicate.scenario]
        drawn: Any
        if plugin and plugin.in_r:
            assert self._r
            first, second = self._r.draw(plugin, replicate.seed, settings, self._kind.drawn)
            # Data that are only passed on may be any R object. A kind with two inputs reads them itself.
            drawn = first if len(self._kind.arguments) == 1 else self._r.to_python(first), second
        else:
            with quiet():
                drawn = self._python_generator(random_state=replicate.seed, **settings)
        return _DataSet(*self._kind.split(drawn), settings, replicate.method_seed(self._kind), self._r)

    @cached_property
    def _python_generator(self) -> Callable[..., Any]:
        if self._config.generator:
            return self._functions[self._config.generator]
        built_in = self._kind.built_in_generator()
        assert built_in
        return built_in.draw

    def _scores(self, method: str, data: "_DataSet") -> list[Row]:
        plugin, timer = self._config.methods[method], _Timer()
        if self._r:
            self._r.warning = None
        with warnings.catch_warnings(record=True) as warned, quiet():
            try:
                if plugin is None:
                    answer = self._built_in_answer(self._built_in[method], data, timer)
                else:
                    answer = self._plugin_answer(plugin, data, timer)
                scores = self._kind.score(answer, data.truth)
            except (Exception, SystemExit) as error:
                scores = [subject | {"error": _describe(error)} for subject in self._kind.subjects()]
        facts: Row = {"seconds": round(timer.seconds, 6)}
        # Warnings about a library's future come once in a process, and say nothing of this fit.
        about_fit = (entry.message for entry in warned if not issubclass(entry.category, DeprecationWarning))
        if warning := next(about_fit, self._r and self._r.warning):
            facts["warning"] = " ".join(str(warning).split())
        return [row | facts for row in scores]

    def _built_in_answer(self, method: Method, data: "_DataSet", timer: "_Timer") -> Any:
        task = Task(data.in_python, data.settings, data.seed)
        # Each method is charged for the step that it shares, as if it had run alone.
        if method.prepare not in data.prepared:
            try:
                result = timer.call(self._cpu, method.prepare, task)
            except Exception as error:
                result = error
            data.prepared[method.prepare] = result, timer.seconds
        result, timer.seconds = data.prepared[method.prepare]
        if isinstance(result, Exception):
            raise result
        return timer.call(self._cpu, method.answer, result, task)

    def _plugin_answer(self, plugin: Plugin, data: "_DataSet", timer: "_Timer") -> Any:
        if plugin.in_r and (r := self._r):
            return timer.call(lambda: r.seconds, r.fit, plugin, data.seed, data.in_r)
        # Copies, so that a method which changes its input cannot change what the others see.
        inputs = copy.deepcopy(data.in_python)
        return timer.call(self._cpu, self._functions[plugin], *inputs, random_state=data.seed)


class _Timer:
    """Adds up the time of calls, also of those that fail."""

    seconds = 0.0

    def call(self, clock: Callable[[], float], function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        started = clock()
        try:
            return function(*arguments, **keywords)
        finally:
            self.seconds += max(clock() - started, 0.0)


class _DataSet:
    """A replicate's inputs, converted at most once for each language, and what built-in methods share."""

    def __init__(
        self, inputs: tuple[Any, ...], truth: Any, settings: Mapping[str, Any], seed: int, r: RSession | None
    ) -> None:
        self._inputs, self.truth, self.settings, self.seed, self._r = inputs, truth, settings, seed, r
        self.prepared: dict[Any, tuple[Any, float]] = {}

    @cached_property
    def in_python(self) -> tuple[Any, ...]:
        return tuple(self._r.to_python(v) if self._r and isinstance(v, RValue) else v for v in self._inputs)

    @cached_property
    def in_r(self) -> list[RValue]:
        return [value if isinstance(value, RValue) else RValue(to_r(value)) for value in self._inputs]


def _describe(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())
