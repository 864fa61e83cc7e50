"""Where a method's data comes from, as a command or a config describes it."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import ClassVar

from samgep._errors import InputError
from samgep.mce._graph import Graph
from samgep.mce._records import Records

_COLUMNS = ("patient", "time", "code", "visit")


@dataclass(frozen=True)
class DataSource:
    """An edge list, events or an OMOP CDM. OMOP gives records if there is a window, and else a graph."""

    # For a benchmark's config, which pydantic reads.
    __pydantic_config__: ClassVar = {"extra": "forbid"}

    graph: Path | None = None
    events: Path | None = None
    omop: Path | None = None
    enriched: bool = True
    window: str | float | None = None
    domain: str | None = None
    patient: str = "patient"
    time: str = "time"
    code: str = "code"
    visit: str | None = None

    def __post_init__(self) -> None:
        kinds = [kind for kind in ("graph", "events", "omop") if getattr(self, kind)]
        if len(kinds) != 1:
            raise InputError("Give exactly one of graph, events and omop.")
        relevant = {*kinds, "enriched" if self.is_graph else "window"}
        relevant |= {"domain"} if self.omop else set(_COLUMNS if self.events else ())
        for field in fields(self):
            if field.name not in relevant and getattr(self, field.name) != field.default:
                data = "a graph" if self.is_graph else "records"
                raise InputError(f"The option {field.name!r} does not apply to {data} from {kinds[0]}.")

    @property
    def is_graph(self) -> bool:
        return bool(self.graph or (self.omop and self.window is None))

    def load(self) -> Graph | Records:
        window = "visit" if self.window is None else self.window
        if self.graph:
            return Graph.from_edges(self.graph, enriched=self.enriched)
        if self.events:
            return Records.from_events(
                self.events, window, **{name: getattr(self, name) for name in _COLUMNS}
            )
        assert self.omop
        if self.is_graph:
            return Graph.from_omop(self.omop, enriched=self.enriched, domain=self.domain)
        return Records.from_omop(self.omop, window, domain=self.domain)
