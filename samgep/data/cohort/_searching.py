"""Finding times among all patients' rows at once."""

import numpy as np

from samgep._arrays import Floats, Ints


def by_patient(patients: Ints, times: Floats) -> np.ndarray:
    """Keys for `searchsorted` that order by patient, then time, as NumPy orders complex numbers."""
    keys = np.empty(len(patients), complex)
    keys.real, keys.imag = patients, times
    return keys


def ranges(first: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Every position in each range `first:stop`, and the range that it came from."""
    sizes = np.maximum(stop - first, 0)
    source = np.repeat(np.arange(len(sizes)), sizes)
    return first[source] + np.arange(len(source)) - (np.cumsum(sizes) - sizes)[source], source
