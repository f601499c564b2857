"""Expand a formula into terms, as R does. Every token is used or named in an error.

formulaic supplies the tokenizer, the operator precedence and the algebra of terms.
This module adds lme4's group terms, and rejects what R would silently ignore.
"""

import functools
import itertools
import re
from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass, field, replace

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultOperatorResolver, types
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.algos.tokens_to_ast import tokens_to_ast

from monsters.model.formula.expressions import (
    BACKTICK_HINT,
    Call,
    Expression,
    Literal,
    MaskedText,
    Name,
    format_expression,
    is_call_to,
)

#: The most coefficients that one formula may have, apart from varying effects.
MAX_COEFFICIENT_COUNT = 500

#: The factors that a term multiplies. The intercept has none.
type Term = tuple[Expression, ...]
type _Node = types.ASTNode | types.Token
#: A varying term's factors and grouping factors, in any order.
type _TermKey = tuple[frozenset[Expression], frozenset[Expression]]

_GROUP_OPERATORS = ("|", "||")
_OPERATOR = re.compile(r"\*\*|\|\||.")
_PERCENT_MESSAGE = (
    "R's operators such as %in% are not supported. For x %in% a, write x:a, or a/x "
    f"to include a itself. A remainder is written I(x % 2). {BACKTICK_HINT}"
)


@dataclass(frozen=True)
class VaryingTerm:
    """One term of `(term | grouping)`."""

    term: Term
    grouping: Term
    #: Shared by the terms of one pair of parentheses that have the same `grouping`.
    bracket: int
    is_correlated: bool


@dataclass(frozen=True)
class ParsedFormula:
    """A formula's terms in the order written, after any intercept."""

    response: Expression
    terms: tuple[Term, ...]
    varying_terms: tuple[VaryingTerm, ...]
    #: The response and each factor as written.
    sources: Mapping[Expression, str] = field(compare=False)

    @property
    def factors(self) -> list[Expression]:
        """The distinct factors on the right side, including grouping factors."""
        terms = [*self.terms, *(v.term + v.grouping for v in self.varying_terms)]
        return list(dict.fromkeys(factor for term in terms for factor in term))

    def add_intercept(self) -> ParsedFormula:
        return replace(self, terms=((), *filter(None, self.terms)))


def format_term(term: Term) -> str:
    """Return a term as it is written in a formula."""
    return ":".join(format_expression(f, as_source=True) for f in term) or "1"


@functools.lru_cache(maxsize=256)
def parse_formula(text: str) -> ParsedFormula:
    """Parse `"response ~ terms"`, or raise a ValueError that says what to write.

    >>> formula = parse_formula("y ~ a*b - b:a + (1|school/room)")
    >>> [format_term(term) for term in formula.terms]
    ['1', 'a', 'b']
    >>> [format_term(varying.grouping) for varying in formula.varying_terms]
    ['school', 'school:room']
    """
    try:
        return _Parser(text).parse_text()
    except ValueError as error:
        raise ValueError(f"Cannot read the formula {text!r}. {error}") from None


class _OperatorResolver(DefaultOperatorResolver):
    """formulaic's operators, with `|` and `||` as in lme4."""

    @property
    def operators(self) -> list[types.Operator]:
        inherited = [op for op in super().operators if op.symbol != "|"]
        return inherited + [
            types.Operator(symbol, arity=2, precedence=-50, associativity="left")
            for symbol in _GROUP_OPERATORS
        ]

    def resolve(
        self, token: types.Token
    ) -> Generator[tuple[types.Token, Iterable[types.Operator]]]:
        # Adjacent operators are a single token, as in x + -1.
        symbols = token.token.replace("+-", "-").replace("++", "+")
        for symbol in _OPERATOR.findall(symbols):
            yield self._resolve(token, symbol)


_RESOLVER = _OperatorResolver()


@dataclass
class _Expansion:
    """The value of a subtree. `intercept` is None unless the subtree has a 0 or 1."""

    terms: list[types.Term] = field(default_factory=list)
    varying_terms: list[VaryingTerm] = field(default_factory=list)
    intercept: bool | None = None


class _Parser:
    def __init__(self, text: str) -> None:
        self._masked = MaskedText(text)
        self._factors: dict[str, Expression] = {}
        self._sources: dict[Expression, str] = {}
        self._bracket_counter = itertools.count()

    def parse_text(self) -> ParsedFormula:
        left_side, *right_sides = self._masked.text.split("~")
        if not (right_sides and left_side.strip()):
            raise ValueError("It has no outcome to the left of a '~'.")
        if len(right_sides) > 1:
            raise ValueError(
                "It has more than one '~'. Give each parameter its own formula, as in "
                f'bmb.Formula("y ~ x", "p ~ z"). {BACKTICK_HINT}'
            )
        self._validate_characters()
        response = self._parse_response(left_side)
        expansion = self._expand_node(self._build_tree(right_sides[0]))
        self._sources[response] = self._masked.unmask_text(left_side)
        terms = self._get_terms(expansion)
        varying_terms = tuple(expansion.varying_terms)
        return ParsedFormula(response, terms, varying_terms, self._sources)

    def _validate_characters(self) -> None:
        text = self._masked.text
        if match := re.search(r"[`'\"]", text):
            raise ValueError(f"A {match[0]} is not closed. {BACKTICK_HINT}")
        if re.search(r"%_\d+%", text):
            raise ValueError(_PERCENT_MESSAGE)
        if "." in text:
            raise ValueError(f"Write the predictors in place of '.'. {BACKTICK_HINT}")
        for opener, closer in ("()", "[]"):
            depth = 0
            for character in text:
                depth += (character == opener) - (character == closer)
                if depth < 0:
                    raise ValueError(f"A {closer!r} has no matching {opener!r}.")
            if depth:
                raise ValueError(f"A {opener!r} has no matching {closer!r}.")

    def _parse_response(self, text: str) -> Expression:
        # Bambi's Bernoulli family takes y[level], and reads the level itself.
        text = re.sub(r"^(_\d+) ?\[ ?_\d+ ?\] ?$", r"\1", text)
        response = self._masked.parse_expression(text)
        if not isinstance(response, Name | Call):
            source = self._masked.unmask_text(text)
            raise ValueError(
                f"The outcome {source} must be one column or one call, such as "
                f"p(successes, trials), weighted(y, n) or I(a + b). {BACKTICK_HINT}"
            )
        return response

    def _build_tree(self, text: str) -> _Node:
        try:
            tokens = list(tokenize(text))
        except FormulaicError:  # after masking, only a % can be unclosed
            raise ValueError(_PERCENT_MESSAGE) from None
        if any(text[token.source_start or 0] == "%" for token in tokens):
            raise ValueError(_PERCENT_MESSAGE)
        self._validate_tokens(tokens)
        try:
            tree = tokens_to_ast(tokens, _RESOLVER)
        except FormulaicError:
            raise ValueError(
                f"An operator in {self._masked.unmask_text(text)!r} lacks a term."
            ) from None
        if tree is None:
            raise ValueError("It has no terms. For an intercept alone, write '~ 1'.")
        return tree

    def _validate_tokens(self, tokens: list[types.Token]) -> None:
        depth = 0
        previous = ""  # the previous token, if it ends an operand
        for token in tokens:
            text = token.token
            if token.kind is types.Token.Kind.OPERATOR:
                for symbol in _OPERATOR.findall(text):
                    _validate_operator(symbol, depth)
                previous = ""
            elif text in ("[", "]"):
                raise ValueError(f"Write () in place of []. {BACKTICK_HINT}")
            elif previous and text != ")":
                pair = self._masked.unmask_text(f"{previous} {text}")
                raise ValueError(f"There is no operator in {pair!r}. {BACKTICK_HINT}")
            else:
                depth += (text == "(") - (text == ")")
                previous = "" if text == "(" else text

    def _expand_node(self, node: _Node) -> _Expansion:
        if isinstance(node, types.Token):
            return self._expand_factor(node)
        if node.operator.symbol in ("+", "-"):
            return self._expand_sum(node)
        if node.operator.symbol in _GROUP_OPERATORS:
            return self._expand_group(node)
        if node.operator.symbol in ("**", "^"):
            return self._expand_power(node)
        return self._expand_product(node)

    def _expand_factor(self, token: types.Token) -> _Expansion:
        expression = self._masked.parse_expression(token.token)
        source = format_expression(expression, as_source=True)
        if isinstance(expression, Literal):
            if source in ("0", "1"):
                return _Expansion(intercept=source == "1")
            raise ValueError(
                f"{source} is not a term. Arithmetic goes inside I(), as in "
                f"I(2 * x). {BACKTICK_HINT}"
            )
        self._factors[source] = expression
        self._sources[expression] = self._masked.unmask_text(token.token)
        return _Expansion([types.Term([types.Factor(source)])])

    def _expand_sum(self, node: _Node) -> _Expansion:
        # A long sum is a deep tree, so descend its left side without recursion.
        operands: list[tuple[str, _Node]] = []
        remainder: list[_Node] = [node]
        while remainder:
            (node,) = remainder
            if isinstance(node, types.ASTNode) and node.operator.symbol in ("+", "-"):
                *remainder, right = node.args
                operands.append((node.operator.symbol, right))
            else:
                operands.append(("+", remainder.pop()))
        total = _Expansion()
        for sign, operand in reversed(operands):
            if sign == "+":
                _add_expansion(total, self._expand_node(operand))
            else:
                self._subtract_expansion(total, self._expand_node(operand))
        return total

    def _subtract_expansion(self, total: _Expansion, removed: _Expansion) -> None:
        if removed.intercept is not None:
            total.intercept = not removed.intercept
        for term in map(self._convert_term, removed.terms):
            if is_call_to(term[0], "offset"):
                raise ValueError(
                    f"{format_term(term)} cannot be subtracted. To change its sign, "
                    "write the minus inside it, as in + offset(-log(t))."
                )
        keys = {_get_key(varying) for varying in removed.varying_terms}
        terms = [term for term in total.terms if term not in removed.terms]
        varying_terms = [v for v in total.varying_terms if _get_key(v) not in keys]
        is_unchanged = terms == total.terms and varying_terms == total.varying_terms
        if is_unchanged and (removed.terms or keys):
            names = [format_term(self._convert_term(term)) for term in removed.terms]
            raise ValueError(
                f"'- {' - '.join(names) or '(... | ...)'}' removes nothing, because "
                "no such term precedes it. Delete it, or for a difference write "
                f"I(a - b). {BACKTICK_HINT}"
            )
        total.terms = terms
        total.varying_terms = varying_terms

    def _expand_operand(self, node: _Node, parent: types.ASTNode) -> list[types.Term]:
        """Expand an operand that may hold only ordinary terms."""
        expansion = self._expand_node(node)
        if expansion.varying_terms:
            raise ValueError(
                "A group term can only be added, as in x + (x | g), not used with "
                f"{parent.operator.symbol!r}."
            )
        if expansion.intercept is not None or not expansion.terms:
            raise ValueError(
                f"Each side of {parent.operator.symbol!r} in "
                f"{self._format_tree(parent)} needs a term, with no 0 or 1. "
                f"Arithmetic goes inside I(), as in I({self._format_tree(parent)})."
            )
        self._validate_no_offset(expansion)
        return expansion.terms

    def _validate_no_offset(self, expansion: _Expansion) -> None:
        for term in map(self._convert_term, expansion.terms):
            if is_call_to(term[0], "offset"):
                raise ValueError(
                    f"An offset is a term of its own: write + {format_term(term)}."
                )

    def _expand_product(self, node: types.ASTNode) -> _Expansion:
        left, right = (self._expand_operand(operand, node) for operand in node.args)
        if len(left) == len(right) == 1:
            repeated = [f for f in left[0].factors if f in right[0].factors]
            if repeated and (node.operator.symbol == ":" or left == right):
                raise ValueError(
                    f"{self._format_tree(node)} repeats {repeated[0].expr}, which has "
                    f"no effect. For a square, write I({repeated[0].expr}**2)."
                )
        return _Expansion(_apply_operator(node.operator.symbol, left, right))

    def _expand_power(self, node: types.ASTNode) -> _Expansion:
        base_node, exponent_node = node.args
        base = self._expand_operand(base_node, node)
        exponent = self._format_tree(exponent_node)
        if len(base) == 1 or not exponent.isdigit() or int(exponent) == 0:
            raise ValueError(
                "Outside a call, a power only crosses terms, as in (a + b + c)**2. "
                f"For arithmetic, write I({self._format_tree(node)})."
            )
        terms = base
        for _ in range(min(int(exponent), len(base)) - 1):
            terms = _apply_operator("*", terms, base)
        return _Expansion(terms)

    def _expand_group(self, node: types.ASTNode) -> _Expansion:
        effects_node, grouping_node = node.args
        effects = self._expand_node(effects_node)
        self._validate_no_offset(effects)
        terms = self._get_terms(effects)
        if effects.varying_terms or not terms:
            raise ValueError(
                f"({self._format_tree(node)}) is not a group term. Write (1 | g), "
                "(x | g), or for nested groups (1 | school/room)."
            )
        groupings = self._expand_operand(grouping_node, node)
        brackets = {
            self._convert_term(grouping): next(self._bracket_counter)
            for grouping in groupings
        }
        is_correlated = node.operator.symbol == "|"
        return _Expansion(
            varying_terms=[
                VaryingTerm(term, grouping, bracket, is_correlated)
                for term in terms
                for grouping, bracket in brackets.items()
            ]
        )

    def _convert_term(self, term: types.Term) -> Term:
        return tuple(self._factors[factor.expr] for factor in term.factors)

    def _get_terms(self, expansion: _Expansion) -> tuple[Term, ...]:
        terms = tuple(map(self._convert_term, expansion.terms))
        return terms if expansion.intercept is False else ((), *terms)

    def _format_tree(self, node: _Node) -> str:
        if isinstance(node, types.Token):
            return self._masked.unmask_text(node.token)
        operands = []
        for operand in node.args:
            text = self._format_tree(operand)
            operands.append(text if isinstance(operand, types.Token) else f"({text})")
        symbol = node.operator.symbol.replace("^", "**")
        return symbol + operands[0] if len(operands) == 1 else symbol.join(operands)


def _validate_operator(symbol: str, depth: int) -> None:
    if symbol in _GROUP_OPERATORS and depth == 0:
        raise ValueError(
            f"It has a {symbol!r} outside parentheses. For predictors of the zeros, "
            'as in pscl\'s y ~ x | z, write bmb.Formula("y ~ x", "p ~ z"). '
            "For varying effects, write y ~ x + (1 | group)."
        )
    if symbol not in _RESOLVER.operator_table:
        raise ValueError(
            f"{symbol!r} is not an operator on terms. Join terms with +, and put "
            f"arithmetic or a comparison inside I(). {BACKTICK_HINT}"
        )


def _apply_operator(
    symbol: str, left: list[types.Term], right: list[types.Term]
) -> list[types.Term]:
    (operator,) = _RESOLVER.operator_table[symbol]
    terms = list(operator.to_terms(types.OrderedSet(left), types.OrderedSet(right)))
    if len(terms) > MAX_COEFFICIENT_COUNT:
        raise ValueError(
            f"It expands to over {MAX_COEFFICIENT_COUNT} terms, which is the limit. "
            "For interactions of pairs only, write (a + b + c)**2."
        )
    return terms


def _get_key(varying: VaryingTerm) -> _TermKey:
    return frozenset(varying.term), frozenset(varying.grouping)


def _add_expansion(total: _Expansion, added: _Expansion) -> None:
    if added.intercept is not None:
        total.intercept = added.intercept
    total.terms = list(dict.fromkeys(total.terms + added.terms))
    total.varying_terms = _merge_brackets(total.varying_terms + added.varying_terms)


def _merge_brackets(varying_terms: list[VaryingTerm]) -> list[VaryingTerm]:
    """Join brackets that share a term: `(1|g) + (x|g)` is the model `(x|g)`."""
    first_indices: dict[_TermKey, int] = {}
    for index, repeated in enumerate(varying_terms):
        first_index = first_indices.setdefault(_get_key(repeated), index)
        if first_index == index:
            continue
        first = varying_terms[first_index]
        merged = [
            replace(v, bracket=first.bracket, grouping=first.grouping)
            if v.bracket == repeated.bracket
            else v
            for v in varying_terms
        ]
        if repeated.is_correlated:
            merged[first_index] = replace(first, is_correlated=True)
        del merged[index]
        return _merge_brackets(merged)
    return varying_terms
