"""Send many rows down decision trees at once.

A set of rows is held as bits, so one instruction moves hundreds of rows past a split. Each leaf then stamps
its number on its rows, one binary digit at a time. That is several times as fast as following each row.
"""

from dataclasses import dataclass

import numpy as np

from samgep._arrays import Floats, Ints
from samgep._compile import compiled
from samgep._errors import InputError

# A set has this many words of this many bits, so that the sets of one tree fit in the processor's cache.
WORDS, BITS = 64, 32
# Rows are turned into columns this many at a time, for the same reason.
TILE = 16


@dataclass(frozen=True)
class Descent:
    """The nodes of a forest, tree by tree.

    Attributes:
        parent: Each node's, in the forest's own order. A root is its own.
        order: The forest's nodes, with each tree's together and parents first.
        starts: Where each tree begins in `order`, and then its length.
        child: For each node in `order`, the place of its first child within the tree.
        test: Its number among the distinct tests `x[column] > value`, or -1 for a leaf.
    """

    parent: Ints
    order: Ints
    starts: Ints
    child: Ints
    test: Ints
    column: Ints
    value: Floats

    @classmethod
    def of(cls, column: Ints, value: Floats, child: Ints) -> "Descent":
        parent, splits = np.arange(len(column)), np.flatnonzero(column >= 0)
        parent[child[splits]] = parent[child[splits] + 1] = splits
        root = parent
        while not np.array_equal(root, higher := root[root]):
            root = higher
        order = np.argsort(root, kind="stable")
        place, test = np.argsort(order), np.full(len(column), -1)
        tests, test[splits] = np.unique(column[splits] + 1j * value[splits], return_inverse=True)
        starts = np.flatnonzero(np.diff(root[order], prepend=-1, append=-1))
        first_child = (place[child] - place[root])[order]
        return cls(
            parent, order, starts, first_child, test[order], tests.real.astype(int), tests.imag.astype("f")
        )

    def leaf_values(self, inputs: Floats, values: Floats) -> Floats:
        """Of `values` for each node, that of the leaf which each row reaches, as trees by rows."""
        if self.column.max(initial=0) >= inputs.shape[1]:
            raise InputError("The model is damaged: its forest uses columns that it does not have.")
        words, largest = min(-(-len(inputs) // BITS), WORDS), int(np.diff(self.starts).max())
        sizes = len(self.column), largest, largest.bit_length(), BITS
        above, reach, digits, numbers = (np.empty((size, words), np.uint32) for size in sizes)
        columns = np.zeros((inputs.shape[1], BITS * words), np.float32)
        found, values = np.empty((len(self.starts) - 1, len(inputs)), np.float32), values[self.order]
        for first in range(0, len(inputs), BITS * words):
            block = inputs[first : first + BITS * words]
            _fill_tests(block, columns, self.column, self.value, above)
            tree = self.starts, self.child, self.test, values
            _fill_leaves(*tree, above, reach, digits, numbers.reshape(-1), found, first, len(block))
        return found


@compiled()
def _fill_tests(block: Floats, columns: Floats, column: Ints, value: Floats, above: Ints) -> None:
    """The set of rows that pass each test. Row `bit * words + word` is that bit of that word."""
    words = above.shape[1]
    for first in range(0, len(block), TILE):
        for number in range(block.shape[1]):
            for row in range(np.uint32(first), np.uint32(min(first + TILE, len(block)))):
                columns[number, row] = block[row, number]
    for test in range(len(column)):
        own, limit = np.uint32(column[test]), value[test]
        for word in range(words):
            above[test, word] = 0
        for bit in range(BITS):
            mark, start = np.uint32(1 << bit), np.uint32(bit * words)
            for word in range(words):
                above[test, word] |= mark if columns[own, start + np.uint32(word)] > limit else np.uint32(0)


@compiled()
def _fill_leaves(
    starts: Ints,
    child: Ints,
    test: Ints,
    values: Floats,
    above: Ints,
    reach: Ints,
    digits: Ints,
    numbers: Ints,
    found: Floats,
    first: int,
    rows: int,
) -> None:
    words = above.shape[1]
    for tree in range(len(starts) - 1):
        root = np.uint32(starts[tree])
        for word in range(words):
            reach[0, word] = 2**BITS - 1
            for digit in range(len(digits)):
                digits[digit, word] = 0
        for node in range(starts[tree + 1] - root):
            own, left = test[root + node], np.uint32(child[root + node])
            if own >= 0:
                for word in range(words):
                    passed = reach[node, word] & above[own, word]
                    reach[left, word], reach[left + 1, word] = reach[node, word] ^ passed, passed
                continue
            for digit in range(len(digits)):
                if node >> digit & 1:
                    for word in range(words):
                        digits[digit, word] |= reach[node, word]
        for row in range(len(numbers)):
            numbers[row] = root
        for bit in range(BITS):
            mark, start = np.uint32(1 << bit), np.uint32(bit * words)
            for digit in range(len(digits)):
                worth = np.uint32(1 << digit)
                for word in range(words):
                    numbers[start + np.uint32(word)] += worth if digits[digit, word] & mark else np.uint32(0)
        for row in range(rows):
            found[tree, np.uint32(first + row)] = values[numbers[row]]
