"""Work spread over a Dask cluster."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, TypeVar

import samgep
from samgep._errors import InputError, import_extra

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def on_cluster(
    address: str, work: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item]
) -> Iterator[Iterator[Result]]:
    """`work(shared, item)` for each item, in the order in which they end.

    `shared` is sent once, and the cluster drops it when this client leaves or is killed. Dask runs an item
    again if its worker is lost.
    """
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None

    def results() -> Iterator[Result]:
        arrived = client.submit(_Parcel.open, _Parcel(shared), pure=False)
        futures = client.map(_run, list(map(_Parcel, items)), work=work, shared=arrived, pure=False)
        for future in distributed.as_completed(futures, loop=client.loop):
            yield future.result()
            # A result still held by a worker that dies would be computed again.
            future.release()

    with client:
        try:
            if not client.nthreads():
                print(f"Waiting for workers to join {address}.", file=sys.stderr)
            yield results()
        except (CancelledError, ConnectionError, distributed.KilledWorker) as error:
            raise ConnectionError(
                f"Lost the Dask scheduler at {address}, or its workers keep dying. Run the command again."
            ) from error


class _Parcel:
    """A value with its sender's version. Dask would search a bare list or dataclass for futures."""

    def __init__(self, value: Any) -> None:
        self._value, self._version = value, samgep.__version__

    def open(self) -> Any:
        if self._version != samgep.__version__:
            raise InputError(
                f"A Dask worker has samgep {samgep.__version__}, and this machine has {self._version}."
            )
        return self._value


def _run(item: _Parcel, work: Callable[[Any, Any], Result], shared: Any) -> Result:
    return work(shared, item.open())
