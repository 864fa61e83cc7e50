"""Extremely randomised trees, each grown on its own rows and columns, held as plain arrays."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from samgep._arrays import Bools, Floats, Ints
from samgep._compile import compiled
from samgep.model.members._descent import Descent
from samgep.model.members._member import NOT_STORED

BINS = 16
LEAF_ROWS = 6
# Sparse columns often cannot split a node: this many are drawn, at most, for each that is wanted.
DRAWS_PER_TRY = 8
# A split of this many rows moves its leaves half way from their parent's value to their own means.
SHRINKAGE_ROWS = 20


@dataclass(frozen=True)
class Trees:
    """The nodes of all trees. `x[column] <= value` leads to node `child`, and the rest to `child + 1`.

    A leaf has column -1, and its value is its share of cases, shrunk towards its ancestors'. Until the trees
    are pruned, `share` has that number for every node.
    """

    roots: Ints
    column: Ints
    value: Floats
    child: Ints
    share: Floats | None = field(default=None, metadata=NOT_STORED)

    def __post_init__(self) -> None:
        # The compiled walk checks nothing, and these arrays may come from a file.
        splits = np.flatnonzero(self.column >= 0)
        entered = np.sort(np.r_[self.roots, self.child[splits], self.child[splits] + 1])
        once_each = np.array_equal(entered, np.arange(len(self.column)))
        if not (once_each and (splits < self.child[splits]).all() and len(self.value) == len(self.column)):
            raise ValueError("the forest's nodes do not form trees")

    @classmethod
    def grow(
        cls, inputs: Floats, outcomes: Floats, samples: Iterable[tuple[Ints, Ints]], rng: np.random.Generator
    ) -> "Trees":
        """One tree for each sample of (rows, columns to draw from)."""
        cuts, binned = _bin(inputs)
        trees = [
            _grow(binned, outcomes, rows, columns, int(rng.integers(2**31))) for rows, columns in samples
        ]
        sizes = [len(tree[0]) for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
        column, cut, child, share = (np.concatenate(part) for part in zip(*trees, strict=True))
        value = np.where(column < 0, share, cuts[column, cut])
        return cls(roots, column, value, np.where(column < 0, 0, child + np.repeat(roots, sizes)), share)

    def votes(self, inputs: Floats) -> Floats:
        """The shares of cases, as trees by rows."""
        return self._descent.leaf_values(inputs, self.value)

    def patients(self, inputs: Floats, patient: Ints) -> Ints:
        """How many patients have a row that reaches each node. A patient's rows lie together."""
        counts = np.zeros(len(self.column), dtype=int)
        leaves = self._descent.leaf_values(inputs, np.arange(len(counts), dtype=np.float32))
        _count_patients(leaves, patient, self._descent.parent, counts - 1, counts)
        return counts

    @cached_property
    def _descent(self) -> Descent:
        return Descent.of(self.column, self.value, self.child)

    def pruned(self, kept: Bools) -> "Trees":
        """Without the nodes that are not `kept`. Their rows join their sibling's."""
        assert self.share is not None
        level, levels, total = self.roots, [], 0
        while len(level):
            while True:
                left, right = ((self.column[level] >= 0) & kept[self.child[level] + side] for side in (0, 1))
                if (left == right).all():
                    break
                level = np.where(left == right, level, self.child[level] + right)
            total += len(level)
            column = np.where(left, self.column[level], -1)
            child = np.where(left, total + 2 * (np.cumsum(left) - 1), 0).astype(np.int32)
            levels.append((column, np.where(left, self.value[level], self.share[level]), child))
            level = np.add.outer(self.child[level[left]], (0, 1)).ravel()
        roots = np.arange(len(self.roots), dtype=np.int32)
        return Trees(roots, *(np.concatenate(part) for part in zip(*levels, strict=True)))


def _bin(inputs: Floats) -> tuple[Floats, Ints]:
    """Cut each column midway between distinct values, evenly in their rank. Both results are by columns."""
    columns = np.ascontiguousarray(inputs.T)
    cuts, binned = np.full((len(columns), BINS - 1), np.inf, np.float32), np.zeros(columns.shape, np.uint8)
    _fill_bins(columns, np.sort(columns, axis=1), np.empty(len(inputs), np.float32), cuts, binned)
    return cuts, binned


def _grow(binned: Ints, outcomes: Floats, rows: Ints, columns: Ints, seed: int) -> tuple[np.ndarray, ...]:
    most = 2 * len(rows) // LEAF_ROWS + 2
    column, (cut, child), share = (
        np.full(most, -1, np.int32),
        np.zeros((2, most), np.int32),
        np.zeros(most, np.float32),
    )
    starts, stops, (sizes, cases) = np.zeros(most, np.int64), np.full(most, len(rows)), np.zeros((2, BINS))
    share[0] = outcomes[rows].mean()
    nodes = _fill_tree(
        binned, outcomes, rows, columns, seed, starts, stops, sizes, cases, column, cut, child, share
    )
    return column[:nodes], cut[:nodes], child[:nodes], share[:nodes]


@compiled()
def _count_patients(leaves: Floats, patient: Ints, parent: Ints, latest: Ints, counts: Ints) -> None:
    for tree in range(len(leaves)):
        for row in range(len(patient)):
            node = int(leaves[tree, row])
            while latest[node] != patient[row]:
                latest[node] = patient[row]
                counts[node] += 1
                node = parent[node]


@compiled()
def _fill_bins(columns: Floats, ordered: Floats, middles: Floats, cuts: Floats, binned: Ints) -> None:
    for column in range(len(columns)):
        count = 0
        for row in range(1, columns.shape[1]):
            if ordered[column, row] > ordered[column, row - 1]:
                middles[count] = (ordered[column, row] + ordered[column, row - 1]) / 2
                count += 1
        for cut in range(min(count, BINS - 1)):
            edge = cuts[column, cut] = middles[cut if count < BINS else (cut + 1) * count // BINS]
            for row in range(columns.shape[1]):
                binned[column, row] += columns[column, row] > edge


@compiled()
def _fill_tree(
    binned: Ints,
    outcomes: Floats,
    rows: Ints,
    columns: Ints,
    seed: int,
    starts: Ints,
    stops: Ints,
    sizes: Floats,
    cases: Floats,
    column: Ints,
    cuts: Ints,
    child: Ints,
    share: Floats,
) -> int:
    """Returns the number of nodes. A node has `rows[starts[node] : stops[node]]`."""
    np.random.seed(seed)
    tries, nodes = int(len(columns) ** 0.5), 1
    for node in range(len(column)):
        if node == nodes:
            break
        members = rows[starts[node] : stops[node]]
        size, total = len(members), 0.0
        for row in members:
            total += outcomes[row]
        if size < 2 * LEAF_ROWS or total == 0 or total == size:
            continue
        best, tried, upper_cases = total**2 / size + 1e-9, 0, 0.0
        for _ in range(DRAWS_PER_TRY * tries):
            candidate = columns[int(np.random.random() * len(columns))]
            bins = binned[candidate]
            for cut in range(BINS):
                sizes[cut] = cases[cut] = 0
            for row in members:
                if bins[row]:
                    sizes[bins[row]] += 1
                    cases[bins[row]] += outcomes[row]
            lowest, highest, above = BINS, -1, 0.0
            for cut in range(BINS - 2, -1, -1):
                above += sizes[cut + 1]
                if LEAF_ROWS <= above <= size - LEAF_ROWS:
                    lowest, highest = cut, max(highest, cut)
            if highest < 0:
                continue
            cut = lowest + int(np.random.random() * (highest - lowest + 1))
            above = above_cases = 0.0
            for higher in range(cut + 1, BINS):
                above, above_cases = above + sizes[higher], above_cases + cases[higher]
            purity = above_cases**2 / above + (total - above_cases) ** 2 / (size - above)
            if purity > best:
                best, column[node], cuts[node], upper_cases = purity, candidate, cut, above_cases
            tried += 1
            if tried == tries:
                break
        if column[node] < 0:
            continue
        below = 0
        for position in range(size):
            if binned[column[node], members[position]] <= cuts[node]:
                members[below], members[position] = members[position], members[below]
                below += 1
        starts[nodes], stops[nodes] = starts[node], starts[node] + below
        starts[nodes + 1], stops[nodes + 1] = starts[node] + below, stops[node]
        step = size / (size + SHRINKAGE_ROWS)
        share[nodes] = share[node] + step * ((total - upper_cases) / below - total / size)
        share[nodes + 1] = share[node] + step * (upper_cases / (size - below) - total / size)
        child[node] = nodes
        nodes += 2
    return nodes
