"""Properties of the formula parser, and what it refuses. tests/r compares its matrices with R's."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st

from samgep._errors import InputError
from samgep.formula import Formula, model_design, name_text, quoted

QUICK = settings(derandomize=True, max_examples=120, deadline=None, database=None)
FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)), columns=["y", "x", "z"]).assign(
    a=list("uvw") * 4, day=pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(12) % 2, "D")
)
SIDES = st.recursive(
    st.sampled_from(["x", "z", "a", "I(x^2)", "exp(-z)"]),
    lambda sides: st.tuples(sides, st.sampled_from(["+", ":", "*", "/", "%in%"]), sides).map(
        lambda parts: f"({' '.join(parts)})"
    ),
    max_leaves=5,
)
PIECES = ["x", "a", "day", "1", "0", "2", "'u'", "TRUE", "Inf", ".", *"()(),,+-*/:^!=~`", "==", "%in%", "&"]
FUNCTIONS = [
    "I",
    "log",
    "ns",
    "bs",
    "poly",
    "cut",
    "factor",
    "relevel",
    "c",
    "scale",
    "ifelse",
    "pmin",
    "seq",
]
FUNCTIONS += ["offset", "strata", "cbind", "quantile", "as.numeric", "is.na", "C", "mean"]
EXPRESSIONS = st.recursive(
    st.sampled_from(PIECES[:10]),
    lambda parts: st.one_of(
        st.builds("{}({})".format, st.sampled_from(FUNCTIONS), st.lists(parts, max_size=3).map(", ".join)),
        st.builds("({} {} {})".format, parts, st.sampled_from([*"+-*/:^<&", "==", "%in%"]), parts),
    ),
    max_leaves=5,
)


def terms(side):
    return set(map(frozenset, Formula(side, FRAME.columns).terms))


def design(text, frame=FRAME):
    return model_design(Formula(text, frame.columns), frame)


@QUICK
@given(SIDES, SIDES, SIDES)
def test_the_algebra_of_terms(first, second, third):
    assert terms(f"{first} * {second}") == terms(f"{second} + {first} + {first}:{second}")
    assert terms(f"({first} + {second}):{third}") == terms(f"{first}:{third} + {second}:{third}")
    assert terms(f"{first} + {second} - {second}") == terms(first) - terms(second)
    assert terms(f"{first}^2") == terms(f"{first} * {first}")


@QUICK
@given(EXPRESSIONS)
def test_a_label_is_read_back_as_itself(text):
    label = Formula(f"I({text}) ~ 1", FRAME.columns).response.label
    assert Formula(f"{label} ~ 1", FRAME.columns).response.label == label
    assert Formula(f"{label.replace(' ', '')} ~ 1", FRAME.columns).response.label == label


@QUICK
@given(st.text(min_size=1, max_size=12).filter(lambda name: name.strip().casefold() not in ("", *FRAME)))
def test_any_text_can_be_a_name_or_a_level(name):
    frame = FRAME.assign(a=[name, "other"] * 6).rename(columns={"x": name})
    made = design(f"y ~ {name_text(name)} + I(a == {quoted(name)})", frame)
    assert made.matrix[:, 1:].tolist() == np.c_[FRAME["x"], [1, 0] * 6].tolist()


@settings(QUICK, max_examples=400)
@given(st.one_of(EXPRESSIONS, st.lists(st.sampled_from(PIECES + FUNCTIONS), max_size=6).map(" ".join)))
def test_a_formula_is_refused_clearly_or_gives_the_same_columns_for_new_rows(text):
    try:
        made = design(f"y ~ {text}")
    except InputError:
        return
    assert np.isfinite(made.matrix).all()
    assert made.encoder.encode(FRAME[made.kept].head(2))[0] == pytest.approx(made.matrix[:2])


@pytest.mark.parametrize(
    ("side", "message"),
    [
        ("x + (1 | a)", "no random effects"),
        ("2 * x", "Arithmetic goes inside I"),
        ("x^z", "a power of terms"),
        ("x:offset(z)", "can only be added"),
        ("x - offset(z)", "can only be added"),
        ("stats::offset(z)", "write stats::offset"),
        ("I(x<-1)", "'<-' is not expected"),
        ("x[1]", "'\\[' is not expected"),
        ("system('touch made')", "a formula has columns, arithmetic"),
        ("I(x * c(1, 2))", "different lengths"),
        ("I(a < 'v')", "an ordered category"),
        ("poly(x, z)", "the degree is a whole number"),
        ("ns(x, deg = 2)", "ns takes x, df, knots"),
        ("ns(pmax(x, 0.5), 4)", "strictly between"),
        ("relevel(a, 'none')", "'none' is not a level"),
        ("log(x)", r"log\(x\) is not finite in row 1"),
        ("cbind(x, z)", "can only be a response"),
        ("day", "holds dates"),
        ("(" * 2000 + "x" + ")" * 2000, "nested too deeply"),
        (f"({' + '.join(f'I(x^{power})' for power in range(30))})^30", "more than 2,000 terms"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_not_supported_is_refused(side, message):
    with pytest.raises(InputError, match=message):
        design(f"y ~ {side}")


def test_a_sum_of_hundreds_of_columns():
    frame = pd.DataFrame(np.ones((2, 499))).add_prefix("x")
    assert len(design(f"x0 ~ {' + '.join(frame.columns[1:])}", frame).names) == 499


def test_new_rows_keep_the_means_and_breaks_that_were_learnt():
    made = design("y ~ I(x - mean(x)) + cut(z, 2) + factor(day)")
    assert made.names[-1] == "factor(day)2020-01-02"
    assert made.encoder.encode(FRAME.tail(1))[0] == pytest.approx(made.matrix[-1:])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"a": "new"}, "'a' is 'new' in row 1"),
        ({"x": "3"}, "held numbers"),
        ({"z": 7.0}, "level '2' was not"),
    ],
)
def test_new_rows_unlike_the_fitted_ones_are_refused(change, message):
    with pytest.raises(InputError, match=message):
        design("y ~ a + x + factor(pmax(abs(z) > 5, x > 0) + (z > 5))").encoder.encode(FRAME.assign(**change))
