"""Choose a coding for each categorical factor, so that the design has full rank."""

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass

from formulae.contrasts import ExpandedTerm, Subterm

from monsters.model.formula.expressions import Expression
from monsters.model.formula.parser import Term


@dataclass(frozen=True)
class CodedTerm:
    """A term, and its factors that get a column for every level, with no baseline."""

    factors: Term
    full_rank_factors: frozenset[Expression]


def code_terms(
    terms: Sequence[Term], categorical: Container[Expression]
) -> dict[Term, list[CodedTerm]]:
    """Code each term so that it adds to the design only what the others lack.

    This is patsy's algorithm. A term whose margins are absent can need several coded
    terms: with an intercept, `a:b` becomes `b + a:b`. The result is in the order of
    `terms`, except that a categorical margin precedes its interaction.
    """
    numeric = {t: frozenset(f for f in t if f not in categorical) for t in terms}
    # Only terms with the same numeric factors can span one another's columns.
    spanned: dict[frozenset[Expression], set[Subterm]] = defaultdict(set)
    coded: dict[Term, list[CodedTerm]] = {}

    def code_term(term: Term) -> None:
        categorical_factors = [factor for factor in term if factor in categorical]
        for margin in terms if len(categorical_factors) > 1 else []:
            is_margin = numeric[margin] == numeric[term] < set(margin) < set(term)
            if is_margin and margin not in coded:
                code_term(margin)
        codings = ExpandedTerm(term, categorical_factors).pick_contrast(
            spanned[numeric[term]]
        )
        coded[term] = [_apply_coding(term, coding, numeric[term]) for coding in codings]

    for term in terms:
        if len(numeric[term]) == len(term):  # wherever it stands, it is coded first
            ExpandedTerm(term, []).pick_contrast(spanned[numeric[term]])
    for term in terms:
        if len(numeric[term]) == len(term):
            coded[term] = [CodedTerm(term, frozenset())]
        elif term not in coded:
            code_term(term)
    return coded


def _apply_coding(
    term: Term, coding: dict[Expression, bool], numeric: frozenset[Expression]
) -> CodedTerm:
    """`coding` says which categorical factors to keep, and which have full rank."""
    factors = tuple(factor for factor in term if factor in coding)
    factors += tuple(factor for factor in term if factor in numeric)
    if len(factors) == len(term):
        factors = term
    return CodedTerm(factors, frozenset(factor for factor in coding if coding[factor]))
