"""Design matrices against R's model.matrix, for listed formulas and for seeded random ones."""

import random

import numpy as np
import pandas as pd
import pytest

from samgep._errors import InputError
from samgep.formula import Categories, Formula, model_design

pytestmark = pytest.mark.filterwarnings("ignore:The response .* is dropped")

PLAIN = ["x", "z", "w", "a", "b", "o", "flag", "`odd name`"]
CALLS = [
    *("log(w)", "log(w, 2)", "log(base=10,w)", "sqrt(w+1)", "exp(-z)", "abs(x)", "I(x^2)", "I(x*z-1)"),
    *("I(-x**2/w)", "I(2^-z)", "I(k%%2)", "I(k %/% 2)", "I(x>0)", "I(x>0&z<1|!flag)", "I(a=='B')", "(k>=2)"),
    *("I(a %in% c('B','c'))", "I(k%in%2:3)", "I(o>='mid')", "I(x*1e5)", "I(x/0.0001)", "I(.50*x+2L)"),
    *("factor(k)", "as.factor(k)", "factor(k/4)", "ordered(k)", "factor(o,ordered=FALSE)", "factor(flag)"),
    *("factor(k,levels=c(3,1,2))", "factor(k,1:4,labels=c('u','v','u','t'))", "C(b)", "relevel(b,'m')"),
    *("relevel(factor(a),ref='c')", "relevel(factor(k),2)", "as.numeric(o)", "as.integer(flag)", "scale(x)"),
    *("scale(z,scale=FALSE)", "scale(w,FALSE)", "poly(x,2)", "poly(w,1)", "poly(z,degree=3,raw=TRUE)"),
    *("ns(x,3)", "ns(z,df=2)", "ns(w,1)", "ns(gappy,2)", "splines::ns(x,knots=c(-.5,.5))", "bs(x,4)"),
    *("ns(x,3,intercept=T,Boundary.knots=c(-1,1))", "bs(w,degree=1,knots=1)", "bs(z,df=3,degree=2)"),
    *("cut(x,c(-Inf,0,Inf))", "cut(w,c(0,.75,1.2345,100),right=FALSE)", "cut(z,c(-1,0,1))", "pmin(x,z,1)"),
    *("cut(k,1:3,include.lowest=TRUE)", "cut(z,seq(-9,9,by=9),c('lo','hi'),ordered_result=TRUE)", "gappy"),
    *("ifelse(x>0,z,0)", "ifelse(flag,'yes','No')", "is.na(gappy)", "round(3*x)", "floor(z)", "pmax(x,0)"),
]
# For new rows R works these out again from those rows, where samgep keeps what it learnt.
RELEARNT = ["cut(x,3)", "I(x-mean(x))", "I(w/sd(w))", "cut(z,quantile(z),include.lowest=TRUE)"]
LISTED = [
    *("(x-1)*z", "x+(z-1)", "(1+x):z", "x %in% (a+z)", "y + x", "x%in%a", "as.factor(k)", "a", "o * b"),
    *(".", ". - x", "(. - gappy - a - b - o)^2", "0 + flag", "y:a + y", "x - 0", "-1 + x + 1", "1 * x"),
    *(
        "a/b/x",
        "(a + b)/x",
        "x + offset(log(w)) + offset(z)",
        "0 + x:a + b",
        "-(x - 1) + z",
        "ordered(round(4*w))",
    ),
]
R_SIDE = """
library(splines)
data <- read.csv(path, check.names = FALSE)
data$b <- factor(data$b, c("z", "unused", "m"))
data$o <- ordered(data$o, c("low", "mid", "high"))
new <- transform(head(data, 12), x = 1.7 * x, z = 1.7 * z, check.names = FALSE)
names(new) <- names(data)
design <- function(text) suppressWarnings(tryCatch({
  frame <- model.frame(as.formula(text), data, drop.unused.levels = TRUE)
  matrix <- model.matrix(terms(frame), frame)
  again <- tryCatch({
    rows <- model.frame(terms(frame), new, na.action = na.pass, xlev = .getXlevels(terms(frame), frame))
    model.matrix(terms(frame), rows, contrasts.arg = attr(matrix, "contrasts"))
  }, error = function(condition) NULL)
  list(as.character(colnames(matrix)), as.numeric(matrix), as.numeric(model.offset(frame)), as.numeric(again))
}, error = function(condition) list()))
"""


def random_side(rng, variables, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(variables) if rng.random() < 0.9 else rng.choice(["0", "1", "-1"])
    symbol = rng.choices(["+", "-", ":", "*", "/", "%in%", "^"], [6, 2, 3, 3, 1, 1, 1])[0]
    left, right = (random_side(rng, variables, depth - 1) for _ in range(2))
    if symbol == "^":
        return f"({left})^{rng.choice('23')}"
    text = rng.choice(["", " "]).join([left, symbol, right])
    return f"({text})" if rng.random() < 0.4 else text


def random_formulas(seed):
    rng = random.Random(seed)
    while True:
        variables = rng.sample(PLAIN, 3) + rng.sample([*CALLS, *RELEARNT, "y"], 2)
        side = random_side(rng, variables, rng.choice([1, 2, 3, 3]))
        yield f"y ~ {side}" + rng.choices(["", " + offset(log(w))"], [9, 1])[0]


@pytest.fixture(scope="module")
def agrees(r, tmp_path_factory):
    """Assert that a formula's design is R's. False if both refuse it."""
    rng, rows = np.random.default_rng(0), 48
    frame = pd.DataFrame(rng.normal(size=(rows, 4)).round(3), columns=["y", "x", "z", "odd name"]).assign(
        w=rng.lognormal(0, 0.5, rows).round(3),
        k=rng.integers(1, 5, rows),
        a=rng.choice(["c", "B", "a"], rows),
        b=pd.Categorical(rng.choice(["z", "m"], rows), ["z", "unused", "m"]),
        o=pd.Categorical(rng.choice(["low", "mid", "high"], rows), ["low", "mid", "high"], ordered=True),
        flag=rng.random(rows) < 0.5,
        gappy=np.where(np.arange(rows) % 9 == 2, np.nan, rng.normal(size=rows).round(3)),
    )
    new = frame.head(12).assign(x=lambda head: 1.7 * head["x"], z=lambda head: 1.7 * head["z"])
    path = tmp_path_factory.mktemp("formulas") / "data.csv"
    frame.assign(flag=frame["flag"].astype(str).str.upper()).to_csv(path, index=False)
    in_r = r(f"local({{path <- '{path}'\n{R_SIDE}\ndesign}})")

    def check(text):
        theirs = in_r(text)
        try:
            ours = model_design(Formula(text, frame.columns), frame)
        except InputError as error:
            assert not len(theirs) or any(reason in str(error) for reason in ("500 coef", "2 to 500")), text
            return False
        assert len(theirs), f"R refuses {text}"
        names, matrix, offset, again = (list(part) for part in theirs)
        assert ours.names == names, text
        np.testing.assert_allclose(ours.matrix.ravel("F"), matrix, rtol=1e-9, atol=1e-9, err_msg=text)
        np.testing.assert_allclose(ours.offset, offset or 0, atol=1e-12, err_msg=text)
        if again and not any(call in text for call in RELEARNT):
            encoded = ours.encoder.encode(new)[0].ravel("F")
            np.testing.assert_allclose(encoded, again, rtol=1e-9, atol=1e-9, err_msg=text)
        return True

    return check


def test_each_listed_formula_and_function(agrees):
    assert [side for side in LISTED + CALLS + RELEARNT if not agrees(f"y ~ {side}")] == []


def test_a_thousand_random_formulas(agrees):
    wanted, agreed, refused = 1000, set(), 0
    for text in random_formulas(seed=0):
        if agrees(text):
            agreed.add(text)
        else:
            refused += 1
        if len(agreed) == wanted:
            break
    print(f"{len(agreed)} formulas agree with R; {refused} were refused")
    assert refused < wanted / 10


def test_text_levels_are_in_the_order_of_r(r):
    if r("identical(sort(c('B', 'a')), c('B', 'a'))")[0]:
        pytest.skip("R sorts by code point in this locale.")
    rng = random.Random(0)
    alphabet = "aAbBeéEÈöoOzZñ019 _-\u2013.,:/()<>=+%&'≥$"
    texts = list({"".join(rng.choices(alphabet, k=rng.randint(1, 4))) for _ in range(600)})
    theirs = r("function(...) levels(factor(c(...)))")(*texts)
    assert Categories.fit(pd.Series(texts)).levels == tuple(theirs)
