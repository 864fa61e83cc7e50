"""Recognise the patients whose labels went into a fit, without keeping their ids or rows.

A model keeps checksums of its reviewed patients' records. One can be matched only by someone who already has
the record, and none can be turned back into an id or a count.
"""

import re
import zlib
from dataclasses import dataclass
from enum import IntFlag

import numpy as np
import pandas as pd
from scipy import sparse

from samgep._arrays import Bools, Floats, Ints
from samgep.data import Cohort

# A record with fewer non-zero cells could be guessed, and its checksum would then give its id away.
UNGUESSABLE_CELLS = 12
# A measurement with decimals is as hard to guess as this many counts.
DECIMAL_CELLS = 4
# Without its id, a record is known by the rows that hold its first cells, this many.
DISTINCT_CELLS = 30
# A thin record keeps only a hint: a checksum so short that countless other ids share it.
HINT_BITS = 20
# Too few values to give the charts' answers away, and too many for another site's to match by chance.
CHART_SUMS = 2**16
# Fewer cases or controls than this could have the same ids and answers at another site.
FEWEST_OF_EACH = 5
FEWEST_HINTS, TIMES_CHANCE = 3, 10
# Under new ids, the training records are recognised if about as many match as were stored, give or take this.
RENAMED_TOLERANCE = 0.1


class Match(IntFlag):
    """What a patient shares with a reviewed training patient."""

    ID_AND_OPENING = 1
    RECORD = 2
    HINT = 4
    # Not a match: the patient is thin and labelled, so a hint was tried.
    HINT_TRIED = 8


@dataclass(frozen=True)
class Seen:
    """The arrays are the bytes of sorted 64-bit checksums.

    `openings` cover an id and the record's first rows, so a longer or shorter extract still matches.
    `records` cover more rows, without their ids, and `hints` the thin records. `charts` is the
    `chart_sum` of all of them, which still matches after the counts were extracted again.
    """

    openings: Ints
    records: Ints
    hints: Ints
    charts: int | None

    @classmethod
    def of(cls, reviewed: Cohort | None) -> "Seen":
        if reviewed is None:
            nothing = np.zeros(0, dtype=np.uint8)
            return cls(nothing, nothing, nothing, None)
        opening, record, thin = _checksums(reviewed)
        sums = opening[~thin], record[~thin], opening[thin] % 2**HINT_BITS
        openings, records, hints = (np.sort(each).astype("<u8").view(np.uint8) for each in sums)
        varied = np.bincount(_ever(reviewed).astype(int), minlength=2).min() >= FEWEST_OF_EACH
        return cls(openings, records, hints, chart_sum(reviewed) if varied else None)

    def matches(self, cohort: Cohort, labelled: Bools) -> Ints:
        """Each patient's `Match`. The cohort has the model's features, in the model's order."""
        opening, record, thin = _checksums(cohort)
        found = {
            Match.ID_AND_OPENING: np.isin(opening, self.openings.view("<u8")),
            Match.RECORD: np.isin(record, self.records.view("<u8")),
            Match.HINT: thin & labelled & np.isin(opening % 2**HINT_BITS, self.hints.view("<u8")),
            Match.HINT_TRIED: thin & labelled,
        }
        return np.bitwise_or.reduce([np.uint8(match) * marks for match, marks in found.items()])

    def convincing(self, matches: Ints) -> int:
        """The kinds of match that are no accident, judged from all the patients of a table."""
        count = {match: np.count_nonzero(matches & match.value) for match in Match}
        kinds, stored = Match.ID_AND_OPENING, len(self.records) // 8
        if not count[kinds] and stored and abs(count[Match.RECORD] / stored - 1) <= RENAMED_TOLERANCE:
            kinds |= Match.RECORD
        by_chance = count[Match.HINT_TRIED] * (len(self.hints) // 8) / 2**HINT_BITS
        if count[Match.ID_AND_OPENING] or count[Match.HINT] >= FEWEST_HINTS + TIMES_CHANCE * by_chance:
            kinds |= Match.HINT
        return kinds.value


def chart_sum(cohort: Cohort) -> int:
    """A short checksum of which patients were reviewed and which had the phenotype. Blocks' sums add up."""
    ever = _ever(cohort)
    read = ~np.isnan(ever)
    return (
        int(_scrambled(2 * _id_codes(cohort.patients[read]) + ever[read].astype(np.uint64)).sum())
        % CHART_SUMS
    )


def _ever(cohort: Cohort) -> Floats:
    answers = cohort.labels if cohort.chart_labels is None else np.fmax(cohort.labels, cohort.chart_labels)
    return np.fmax.reduceat(answers, cohort.offsets[:-1])


def _checksums(cohort: Cohort) -> tuple[Ints, Ints, Bools]:
    """For each patient: of the id and the opening rows; of more rows alone; and whether it is thin."""
    first_row = cohort.offsets[cohort.row_patient]
    rows = np.flatnonzero(cohort.counts.indptr[:-1] - cohort.counts.indptr[first_row] < DISTINCT_CELLS)
    counts, position = cohort.counts[rows], (rows - first_row[rows]).astype(np.uint64)
    opens = position == 0
    starts = np.flatnonzero(opens)
    # Single precision, because a round trip through a text file may change the last digits.
    values = counts.data.astype(np.float32)
    bits = sparse.csr_array(
        (values.view(np.uint32).astype(np.uint64), counts.indices, counts.indptr), counts.shape
    )
    cells = np.append(0, np.cumsum(np.where(values == np.floor(values), 1, DECIMAL_CELLS)))[counts.indptr]
    earlier = cells[:-1] - cells[starts][np.cumsum(opens) - 1]
    # Two unrelated sums, or one could be taken from the other to leave the id.
    keys = _scrambled(np.arange(1, 2 * counts.shape[1] + 1, dtype=np.uint64)).reshape(2, -1) | np.uint64(1)
    first, second = (_scrambled(bits @ key + _scrambled(position + key[0])) for key in keys)
    opening = np.add.reduceat(first * (earlier < UNGUESSABLE_CELLS), starts) + _id_codes(cohort.patients)
    thin = np.add.reduceat(np.diff(cells), starts) < UNGUESSABLE_CELLS
    return _scrambled(opening), np.add.reduceat(second, starts), thin


def _scrambled(numbers: Ints) -> Ints:
    """SplitMix64's finaliser: near numbers become unrelated ones."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        numbers = (numbers ^ (numbers >> np.uint64(shift))) * np.uint64(factor)
    return numbers ^ (numbers >> np.uint64(31))


def _id_codes(patients: pd.Index) -> Ints:
    """The same whether a file gives an id as a whole number, a decimal number or text."""
    if patients.dtype.kind in "iu":
        return patients.to_numpy().astype(np.uint64)
    texts = (str(patient).removesuffix(".0") for patient in patients.tolist())
    codes = (
        int(text) % 2**64 if re.fullmatch(r"-?\d+", text) else zlib.crc32(text.encode()) for text in texts
    )
    return np.fromiter(codes, np.uint64, len(patients))
