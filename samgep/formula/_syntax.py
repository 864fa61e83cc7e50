"""The part of R's grammar that formulas use: text to a tree, and back to text as R would print it."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass

from samgep.formula._spelling import level_text, quoted

TOKEN = re.compile(
    r"""\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)
    | (?P<word>(?:(?:splines|stats|survival|base)::)?(?:[^\W\d]|\.)[\w.]*)
    | (?P<name>`(?:\\.|[^`\\])+`)
    | (?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')
    | (?P<symbol>%in%|%%|%/%|\*\*|<-|[<>=!]=|\S)
    )""",
    re.VERBOSE | re.DOTALL,
)
UNESCAPED = {"n": "\n", "r": "\r", "t": "\t"} | {mark: mark for mark in "\\`'\""}

# R's operators, from the loosest to the tightest.
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
PRECEDENCE = [("|",), ("&",), ("not",), COMPARISONS, ("+", "-"), ("*", "/"), ("%in%", "%%", "%/%")]
PRECEDENCE += [(":",), ("sign",), ("^",)]
BINDING = {symbol: power for power, symbols in enumerate(PRECEDENCE, 1) for symbol in symbols}
PREFIX_BINDING = {"!": BINDING.pop("not")} | dict.fromkeys("+-", BINDING.pop("sign"))
PRINTED_WITHOUT_SPACES = ("/", "^", ":", "%%", "%/%")


class FormulaSyntaxError(ValueError):
    """Why a formula cannot be read, as the end of a sentence."""


@dataclass(frozen=True)
class Column:
    """A column of the data. Like every node, it has the `label` that R prints for it."""

    label: str
    name: Hashable


@dataclass(frozen=True)
class Constant:
    label: str
    value: float | bool | str


@dataclass(frozen=True)
class Dot:
    """All columns but the response."""

    label: str = "."


@dataclass(frozen=True)
class Operation:
    """An operator with one or two operands. Brackets are the operator "(" with one."""

    label: str
    symbol: str
    operands: tuple["Node", ...]


@dataclass(frozen=True)
class Call:
    """A function with its arguments, each with its keyword or None."""

    label: str
    function: str
    operands: tuple["Node", ...]
    keywords: tuple[str | None, ...]


Node = Column | Constant | Dot | Operation | Call
# Takes a name and whether it stood in backticks.
Resolver = Callable[[str, bool], Node]


def parse(text: str, resolve: Resolver) -> tuple[Node | None, Node]:
    """The left side, if there is one, and the right side. The "~" may be left out with the left side."""
    parser = _Parser(text, resolve)
    left = None
    if parser.take("~"):
        right = parser.expression()
    else:
        right = parser.expression()
        if parser.take("~"):
            left, right = right, parser.expression()
    parser.expect("")
    return left, right


def walk(node: Node) -> Iterator[Node]:
    """A node and all below it, from left to right."""
    waiting = [node]
    while waiting:
        yield (node := waiting.pop())
        waiting.extend(reversed(getattr(node, "operands", ())))


def operation_text(symbol: str, *operands: str) -> str:
    if len(operands) == 1:
        return symbol + operands[0] + ")" * (symbol == "(")
    return (symbol if symbol in PRINTED_WITHOUT_SPACES else f" {symbol} ").join(operands)


def call_text(function: str, arguments: Sequence[str], keywords: Sequence[str | None]) -> str:
    pairs = zip(keywords, arguments, strict=True)
    return f"{function}({', '.join(f'{keyword} = {text}' if keyword else text for keyword, text in pairs)})"


class _Parser:
    def __init__(self, text: str, resolve: Resolver) -> None:
        tokens = [(str(match.lastgroup), match[0].strip()) for match in TOKEN.finditer(text.strip())]
        self._tokens = [(kind, "^" if token == "**" else token) for kind, token in tokens]
        self._position = 0
        self._resolve = resolve

    def _peek(self, ahead: int = 0) -> tuple[str, str]:
        position = self._position + ahead
        return self._tokens[position] if position < len(self._tokens) else ("end", "")

    def take(self, symbol: str) -> bool:
        found = self._peek()[1] == symbol
        self._position += found
        return found

    def expect(self, symbol: str) -> None:
        if not self.take(symbol):
            raise self._unexpected()

    def _unexpected(self) -> FormulaSyntaxError:
        token = self._peek()[1]
        return FormulaSyntaxError(f"{token!r} is not expected there" if token else "it ends too early")

    def expression(self, tighter_than: int = 0) -> Node:
        left = self._operand()
        while BINDING.get(symbol := self._peek()[1], 0) > tighter_than:
            self._position += 1
            # Only powers group from the right: 2^3^2 is 2^(3^2).
            right = self.expression(BINDING[symbol] - (symbol == "^"))
            if symbol in COMPARISONS and self._peek()[1] in COMPARISONS:
                raise self._unexpected()
            left = Operation(operation_text(symbol, left.label, right.label), symbol, (left, right))
        return left

    def _operand(self) -> Node:
        kind, token = self._peek()
        if kind in ("symbol", "end") and token not in ("(", *PREFIX_BINDING):
            raise self._unexpected()
        self._position += 1
        if token == "(":
            inside = self.expression()
            self.expect(")")
            return Operation(operation_text("(", inside.label), "(", (inside,))
        if kind == "symbol":
            operand = self.expression(PREFIX_BINDING[token])
            return Operation(operation_text(token, operand.label), token, (operand,))
        if kind == "number":
            number = float(token.removesuffix("L"))
            return Constant(level_text(number), number)
        if kind == "text":
            return Constant(quoted(_unquoted(token)), _unquoted(token))
        if kind == "name":
            return self._resolve(_unquoted(token), True)
        if self.take("("):
            return self._call(token)
        return Dot() if token == "." else self._resolve(token, False)

    def _call(self, function: str) -> Call:
        operands: list[Node] = []
        keywords: list[str | None] = []
        while not self.take(")"):
            if operands:
                self.expect(",")
            kind, token = self._peek()
            named = kind == "word" and self._peek(1)[1] == "="
            self._position += 2 * named
            keywords.append(token if named else None)
            operands.append(self.expression())
        label = call_text(function, [operand.label for operand in operands], keywords)
        return Call(label, function.split("::")[-1], tuple(operands), tuple(keywords))


def _unquoted(token: str) -> str:
    def unescape(match: re.Match[str]) -> str:
        if match[1] not in UNESCAPED:
            raise FormulaSyntaxError(f"the backslash in {token} must be written twice")
        return UNESCAPED[match[1]]

    return re.sub(r"\\(.)", unescape, token[1:-1], flags=re.DOTALL)
