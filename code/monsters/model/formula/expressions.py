"""Syntax trees for the factors of a formula: `x`, `log(x)`, `I(x ** 2)`.

Python's parser reads them, so operators have Python's precedence. Names and literals
are first replaced by placeholders, because a column can be called `class`, `x.1` or,
between backticks, anything at all.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

BACKTICK_HINT = (
    "A column name goes between backticks if it contains a space or a symbol."
)

_IDENTIFIER = r"[^\W\d][\w.]*"
_ATOM = re.compile(
    rf"""
    `(?P<quoted>(?:[^`]|``)+)`
    | (?P<string>"[^"]*"|'[^']*')
    | (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)
    | (?P<name>{_IDENTIFIER})(?:\s+(?=\())?
    | (?P<brace>[{{}}])
    """,
    re.VERBOSE,
)
_CONSTANTS = {"True": True, "False": False, "None": None}
_SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.UAdd: "+",
    ast.Sub: "-",
    ast.USub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.FloorDiv: "//",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}


@dataclass(frozen=True)
class Name:
    """A column, or inside a call any variable in scope."""

    identifier: str


@dataclass(frozen=True)
class Literal:
    value: str | float | None
    text: str = field(compare=False)


@dataclass(frozen=True)
class Operation:
    """A unary or binary operator."""

    symbol: str
    arguments: tuple[Expression, ...]


@dataclass(frozen=True)
class List:
    arguments: tuple[Expression, ...]


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple[Expression, ...]
    keywords: tuple[tuple[str, Expression], ...] = ()


type Expression = Name | Literal | Operation | List | Call


def walk_expression(expression: Expression) -> Iterator[Expression]:
    """Yield `expression` and all of its subexpressions."""
    yield expression
    if isinstance(expression, Operation | List | Call):
        for argument in expression.arguments:
            yield from walk_expression(argument)
    if isinstance(expression, Call):
        for _, argument in expression.keywords:
            yield from walk_expression(argument)


def find_variables(*expressions: Expression) -> list[str]:
    """Return the names that the expressions read, in order of first use."""
    nodes = (node for each in expressions for node in walk_expression(each))
    return list(dict.fromkeys(n.identifier for n in nodes if isinstance(n, Name)))


def list_free_names(*expressions: Expression) -> set[str]:
    """Return the variables, functions and modules that the expressions refer to."""
    nodes = (node for each in expressions for node in walk_expression(each))
    functions = [node.function for node in nodes if isinstance(node, Call)]
    return {name.split(".")[0] for name in functions + find_variables(*expressions)}


def is_call_to(expression: Expression, function: str) -> bool:
    return isinstance(expression, Call) and expression.function == function


def quote_name(name: str) -> str:
    """Return a column name as it is written in a formula."""
    if re.fullmatch(_IDENTIFIER, name) and name not in _CONSTANTS:
        return name
    return "`" + name.replace("`", "``") + "`"


def format_expression(expression: Expression, *, as_source: bool = False) -> str:
    """Return Bambi's name for an expression, or with `as_source` unambiguous code.

    Bambi's name omits backticks and grouping parentheses.
    """

    def format_argument(argument: Expression) -> str:
        text = format_expression(argument, as_source=as_source)
        is_nested = isinstance(expression, Operation) and isinstance(
            argument, Operation
        )
        return f"({text})" if as_source and is_nested else text

    match expression:
        case Name(identifier):
            return quote_name(identifier) if as_source else identifier
        case Literal(_, text):
            return text
        case Operation(symbol, (operand,)):
            return symbol + format_argument(operand)
        case Operation(symbol, operands):
            return f" {symbol} ".join(map(format_argument, operands))
        case List(items):
            return f"[{', '.join(map(format_argument, items))}]"
        case Call(function, arguments, keywords):
            texts = [format_argument(argument) for argument in arguments]
            texts += [f"{key}={format_argument(value)}" for key, value in keywords]
            return f"{function}({', '.join(texts)})"


class MaskedText:
    """A formula in which each name and literal is replaced by `_0`, `_1` and so on."""

    def __init__(self, source: str) -> None:
        self._atoms: dict[str, Name | Literal] = {}
        self._previous_end = -1
        self.text = " ".join(_ATOM.sub(self._mask_atom, source).split())

    def _mask_atom(self, match: re.Match[str]) -> str:
        if match["brace"] == "}":
            return ")"
        placeholder = f"_{len(self._atoms)}"
        self._atoms[placeholder] = _read_atom(match)
        if match.start() == self._previous_end:  # keep the two atoms of 2x apart
            placeholder = " " + placeholder
        self._previous_end = match.end()
        if match["brace"]:  # {x + 1} is short for I(x + 1)
            return placeholder + "("
        return placeholder

    def unmask_text(self, text: str) -> str:
        """Return a fragment of `self.text` with its names and literals restored."""

        def restore_atom(match: re.Match[str]) -> str:
            return format_expression(self._atoms[match[0]], as_source=True)

        return re.sub(r"_\d+", restore_atom, text.strip())

    def parse_expression(self, text: str) -> Expression:
        """Parse a fragment of `self.text`."""
        if "^" in text:
            corrected = self.unmask_text(text.replace("^", "**"))
            raise ValueError(f"Inside a call, a power is written {corrected}.")
        try:
            return self._convert_node(ast.parse(text.strip(), mode="eval").body)
        except SyntaxError:
            raise ValueError(
                f"{self.unmask_text(text)} is not a valid expression. {BACKTICK_HINT}"
            ) from None

    def _convert_node(self, node: ast.expr) -> Expression:
        convert = self._convert_node
        match node:
            case ast.Name(placeholder):
                return self._atoms[placeholder]
            case ast.UnaryOp(operator, operand) if type(operator) in _SYMBOLS:
                return Operation(_SYMBOLS[type(operator)], (convert(operand),))
            case ast.BinOp(left, operator, right) if type(operator) in _SYMBOLS:
                operands = (convert(left), convert(right))
                return Operation(_SYMBOLS[type(operator)], operands)
            case ast.Compare(left, [comparison], [right]) if not (
                _is_logical(left) or _is_logical(right)
            ):
                operands = (convert(left), convert(right))
                return Operation(_SYMBOLS[type(comparison)], operands)
            case ast.Compare():
                raise ValueError(
                    f"{self.unmask_text(ast.unparse(node))} is ambiguous. Put each "
                    "comparison in parentheses, as in I((0 < x) * (x < 1))."
                )
            case ast.List(items):
                return List(tuple(map(convert, items)))
            case ast.Call(ast.Name(placeholder), arguments, keywords):
                return Call(
                    self._get_identifier(placeholder),
                    tuple(map(convert, arguments)),
                    tuple(
                        (self._get_identifier(keyword.arg), convert(keyword.value))
                        for keyword in keywords
                    ),
                )
        raise ValueError(
            f"A formula cannot evaluate {self.unmask_text(ast.unparse(node))}. "
            "Compute it as a column of the data."
        )

    def _get_identifier(self, placeholder: str | None) -> str:
        atom = self._atoms.get(placeholder or "")
        if not isinstance(atom, Name):
            raise SyntaxError
        return atom.identifier


def _read_atom(match: re.Match[str]) -> Name | Literal:
    if match["brace"]:
        return Name("I")
    if match["quoted"]:
        return Name(match["quoted"].replace("``", "`"))
    if text := match["string"]:
        return Literal(text[1:-1], text)
    if text := match["number"]:
        number = int(text) if text.isdigit() else float(text)
        return Literal(number, str(number))
    if match["name"] in _CONSTANTS:
        return Literal(_CONSTANTS[match["name"]], match["name"])
    return Name(match["name"])


def _is_logical(node: ast.expr) -> bool:
    """Whether `node` is `&` or `|`, which Python and R rank differently from `<`."""
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr)
