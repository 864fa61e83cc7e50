"""How R spells numbers and names, and how it sorts text."""

import math
import re
import unicodedata

import numpy as np
import pandas as pd

SIGNIFICANT_DIGITS = 15
SYNTACTIC_NAME = re.compile(r"(?:[^\W\d_]|\.(?!\d))[\w.]*")
RESERVED_WORDS = frozenset(
    {"if", "else", "repeat", "while", "function", "for", "in", "next", "break"}
    | {"TRUE", "FALSE", "NULL", "NA", "Inf", "NaN"}
)
ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}

# The order of Unicode's root collation, which R follows in English and most other locales.
# Other symbols, then currency signs, digits and letters come after these.
PUNCTUATION = "\t\n\r _-\u2013\u2014,;:!?.'\u2018\u2019\"\u201c\u201d()[]{}@*/\\&#%`^\u00b0+\u00b1<=>|~"
# Acute, grave, breve, circumflex, caron, ring, diaeresis, double acute, tilde, dot, stroke, cedilla.
ACCENTS = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0338\u0327"
# Letters that sort as accented ones, though Unicode does not decompose them.
COMPOUND_LETTERS = str.maketrans(
    {"ø": "o\u0338", "ł": "l\u0338", "đ": "d\u0338", "æ": "ae\u0338", "œ": "oe\u0338"}
)


def number_text(number: float) -> str:
    """A number as R prints it: 15 digits at most, in scientific notation only if that is shorter."""
    if math.isinf(number):
        return "Inf" if number > 0 else "-Inf"
    rounded = float(f"{number:.{SIGNIFICANT_DIGITS}g}") + 0.0
    fixed = np.format_float_positional(rounded, trim="-")
    return min(fixed, np.format_float_scientific(rounded, trim="-"), key=len)


def level_text(value: object) -> str:
    """The name that R's `factor` gives to a value."""
    if isinstance(value, bool | np.bool_):
        return str(value).upper()
    if isinstance(value, float | np.floating):
        return number_text(float(value))
    if isinstance(value, pd.Timestamp) and value == value.normalize():
        return value.date().isoformat()
    return str(value)


def quoted(text: str, mark: str = '"') -> str:
    """Text as an R string, or with a backtick for `mark`, as an R name."""
    return mark + text.translate(str.maketrans(ESCAPES | {mark: "\\" + mark})) + mark


def name_text(name: str) -> str:
    """A column's name in R code: in backticks, unless R reads it as a name without them."""
    plain = SYNTACTIC_NAME.fullmatch(name) and name not in RESERVED_WORDS and name != "."
    return name if plain else quoted(name, "`")


def text_order(text: str) -> tuple[object, ...]:
    """R's sort key: by letters first, then by accents, and only then with lower case before upper."""
    letters: list[tuple[int, int]] = []
    accents: list[int] = []
    for character in unicodedata.normalize("NFKD", text).casefold().translate(COMPOUND_LETTERS):
        if unicodedata.combining(character) and accents:
            accents[-1] = ACCENTS.find(character) + 1 or ord(character)
        else:
            letters.append(_character_order(character))
            accents.append(0)
    return letters, accents, [character.isupper() for character in text], text


def _character_order(character: str) -> tuple[int, int]:
    if character in PUNCTUATION:
        return 0, PUNCTUATION.index(character)
    is_currency = unicodedata.category(character) == "Sc"
    return 3 if character.isalnum() else 2 if is_currency else 1, ord(character)
