"""R's algebra of terms: what `+`, `-`, `:`, `*`, `/`, `^` and `%in%` make of a right-hand side."""

from collections.abc import Callable, Iterable

from samgep.formula._syntax import Column, Constant, Dot, FormulaSyntaxError, Node, Operation

MAX_TERMS = 2000
TERM_OPERATORS = ("+", "-", ":", "*", "/", "^", "%in%", "(")

# The labels of the variables that are multiplied together.
Term = frozenset[str]


class Expansion:
    """A right-hand side, multiplied out.

    Attributes:
        variables: Each variable by its label, in the order first met, also those that were subtracted.
        terms: Main effects first, then pairs, and so on.
        intercept: Whether there is one. The last `1` or `0` decides, wherever it stands.
    """

    def __init__(self, right: Node, response: Node | None, dot: Callable[[], list[Column]]) -> None:
        self.variables: dict[str, Node] = {} if response is None else {response.label: response}
        self.intercept = True
        self._dot = dot
        self.terms = sorted(self._expand(right, adding=True), key=len)

    def _expand(self, node: Node, adding: bool) -> list[Term]:
        # A long sum leans to the left, so that side is followed in a loop and not by recursion.
        steps = []
        while isinstance(node, Operation) and node.symbol in TERM_OPERATORS and len(node.operands) == 2:
            steps.append((node.symbol, node.operands[1]))
            node = node.operands[0]
        terms = self._expand_single(node, adding)
        for symbol, operand in reversed(steps):
            if symbol == "^":
                terms = _power(terms, operand)
            else:
                terms = _combine(symbol, terms, self._expand(operand, adding != (symbol == "-")))
        return terms

    def _expand_single(self, node: Node, adding: bool) -> list[Term]:
        match node:
            case Constant(label="0" | "1"):
                self.intercept = adding == bool(node.value)
                return []
            case Constant():
                raise FormulaSyntaxError(f"{node.label} is not a term. Arithmetic goes inside I()")
            case Operation(symbol="(" | "+"):
                return self._expand(node.operands[0], adding)
            case Operation(symbol="-"):
                self._expand(node.operands[0], not adding)
                return []
            case Operation(symbol="|"):
                raise FormulaSyntaxError("there are no random effects. A logical 'or' goes inside I()")
        variables: Iterable[Node] = self._dot() if isinstance(node, Dot) else [node]
        for variable in variables:
            self.variables.setdefault(variable.label, variable)
        return _distinct(Term([variable.label]) for variable in variables)


def _combine(symbol: str, left: list[Term], right: list[Term]) -> list[Term]:
    if symbol == "+":
        return _distinct(left + right)
    if symbol == "-":
        return [term for term in left if term not in right]
    if not left:  # R makes nothing of `1 * x` and `1 / x`, as of `1:x`.
        return []
    if symbol == "%in%":
        return _products(left, [Term().union(*right)])
    if symbol == "/":
        return _distinct(left + _products([Term().union(*left)], right))
    return _products(left, right) if symbol == ":" else _distinct(left + right + _products(left, right))


def _power(terms: list[Term], exponent: Node) -> list[Term]:
    value = exponent.value if isinstance(exponent, Constant) else None
    if not isinstance(value, float) or value % 1 or not 2 <= value <= MAX_TERMS:
        raise FormulaSyntaxError(f"a power of terms is a whole number from 2, not {exponent.label}")
    result = terms
    for _ in range(min(int(value) - 1, len(terms))):
        result = _products(terms, result)
    return result


def _products(left: list[Term], right: list[Term]) -> list[Term]:
    return _distinct(first | second for first in left for second in right)


def _distinct(terms: Iterable[Term]) -> list[Term]:
    found: dict[Term, None] = {}
    for term in terms:
        found[term] = None
        if len(found) > MAX_TERMS:
            raise FormulaSyntaxError(f"it has more than {MAX_TERMS:,} terms")
    return list(found)
