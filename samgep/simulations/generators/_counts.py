"""Counts of codes, given the states. The constants are frozen: published results rest on them."""

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from samgep._arrays import Floats, Ints
from samgep.simulations.generators._scenario import Scenario

BLOCK = 10
RELATIVE_EFFECTS = (1.5, 1.25, 1.0, 0.75, 0.5)
T_DEGREES = 5
LARGEST_LOG_COUNT = 20.0
PATIENT_FEATURES_AT_ONCE = 50_000


def feature_names(scenario: Scenario) -> list[str]:
    """Name the columns of `draw_counts`.

    Args:
        scenario: Its number of `features` is used.

    Returns:
        `f001`, `f002` and so on. The informative features come first.
    """
    width = max(3, len(str(scenario.features)))
    return [f"f{number:0{width}}" for number in range(1, scenario.features + 1)]


def draw_log_counts(scenario: Scenario, offsets: Ints, states: Floats, rng: np.random.Generator) -> Floats:
    """Latent log counts (rows x features) of records in consecutive periods."""
    lengths, feature = np.diff(offsets), np.arange(scenario.features)
    shared, carried = scenario.block_correlation, scenario.autocorrelation
    blocks = rng.standard_normal((len(states), feature[-1] // BLOCK + 1), dtype=np.float32)
    latent = rng.standard_normal((len(states), scenario.features), dtype=np.float32)
    latent *= (1 - shared) ** 0.5
    latent += np.repeat(blocks * shared**0.5, BLOCK, axis=1)[:, : scenario.features]
    for time in range(1, lengths.max()):
        rows = offsets[:-1][lengths > time] + time
        latent[rows] = carried * latent[rows - 1] + (1 - carried**2) ** 0.5 * latent[rows]
    if scenario.counts == "log-t":
        # One scale for a patient's whole series makes it t, and leaves its autocorrelation exact.
        scales = np.sqrt(T_DEGREES / rng.chisquare(T_DEGREES, (len(lengths), scenario.features)))
        latent *= np.repeat(scales.astype(np.float32), lengths, axis=0)
    # Golden-ratio steps put rare and common features (2% to 36% of cells in state 0) into every block.
    share_present = 0.02 * 18 ** ((0.5 + feature * 0.6180339887) % 1)
    latent += ndtri(share_present).astype(np.float32)
    effects = scenario.effect * np.resize(RELATIVE_EFFECTS, scenario.informative)
    latent[states == 1, : scenario.informative] += effects
    return latent


def draw_counts(
    scenario: Scenario, offsets: Ints, states: Floats, rng: np.random.Generator
) -> sparse.csr_array:
    """Draw counts for states of your own.

    Args:
        scenario: Its settings of the features and their counts are used.
        offsets: Patient i has rows `offsets[i]` to `offsets[i + 1]`, in consecutive periods.
        states: 0 or 1 for each row.
        rng: The source of random numbers.

    Returns:
        A matrix of rows by features.
    """
    batch = max(1, PATIENT_FEATURES_AT_ONCE // scenario.features)
    parts = []
    for first in range(0, len(offsets) - 1, batch):
        bounds = offsets[first : first + batch + 1]
        latent = draw_log_counts(scenario, bounds - bounds[0], states[bounds[0] : bounds[-1]], rng)
        cells = np.flatnonzero(latent >= 0)
        values = np.floor(np.exp(np.minimum(latent.ravel()[cells], LARGEST_LOG_COUNT), dtype=float))
        row_starts = np.searchsorted(cells, np.arange(len(latent) + 1) * scenario.features)
        columns = cells % scenario.features
        parts.append(
            sparse.csr_array((values, columns.astype(np.int32), row_starts.astype(np.int32)), latent.shape)
        )
    return sparse.vstack(parts, format="csr")
