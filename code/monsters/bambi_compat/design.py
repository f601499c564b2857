"""Build formulae's design matrices from a parsed formula, bypassing its parser."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass

import formulae
import numpy as np
import pandas as pd
from formulae import matrices
from formulae.environment import Environment

from monsters.bambi_compat.formulae_terms import Factor, GroupTerm
from monsters.model.formula.coding import CodedTerm, code_terms
from monsters.model.formula.evaluation import Evaluator
from monsters.model.formula.expressions import (
    Expression,
    find_variables,
    format_expression,
)
from monsters.model.formula.parser import (
    MAX_COEFFICIENT_COUNT,
    ParsedFormula,
    Term,
    VaryingTerm,
    format_term,
)

type CommonTerm = formulae.terms.Term | formulae.terms.Intercept

#: A factor with more levels than this needs MIN_OBSERVATIONS_PER_LEVEL on average.
MAX_SPARSE_LEVEL_COUNT = 100
MIN_OBSERVATIONS_PER_LEVEL = 2
#: The most rows x coefficients in a design that has over MAX_NARROW_COLUMN_COUNT.
MAX_ENTRY_COUNT = 20_000_000
MAX_NARROW_COLUMN_COUNT = 100


@dataclass
class Design:
    """What Bambi reads from a `formulae.matrices.DesignMatrices`."""

    data: pd.DataFrame
    env: Environment
    common: matrices.CommonEffectsMatrix | None
    group: matrices.GroupEffectsMatrix | None


def build_design(
    formula: ParsedFormula,
    data: pd.DataFrame,
    namespace: Mapping[str, object],
    weights: np.ndarray | None = None,
) -> Design:
    """Evaluate the right side. Row i of `data` stands for `weights[i]` observations."""
    # Weights that are not whole numbers do not count observations.
    is_table = weights is not None and (weights != 1).any() and not (weights % 1).any()
    weights = np.asarray(weights, dtype=int) if is_table else None
    evaluator = Evaluator(namespace)
    factors = {
        expression: Factor(expression, name, evaluator, data, weights)
        for expression, name in _choose_names(formula).items()
    }
    observation_count = len(data) if weights is None else weights.sum()
    builder = _TermBuilder(factors, len(data), observation_count)
    common_terms = builder.build_terms(formula.terms)
    group_terms = builder.build_group_terms(formula.varying_terms)
    names = Counter(term.name for term in [*common_terms, *group_terms])
    if repeated := [name for name, count in names.items() if count > 1]:
        raise ValueError(f"Two terms are named {repeated[0]!r}. Rename that column.")

    variables = find_variables(*formula.factors)
    used = data[[name for name in variables if name in data]]
    design = Design(used, Environment([namespace]), None, None)
    if common_terms:
        design.common = matrices.CommonEffectsMatrix(common_terms)
        design.common.evaluate(used, design.env)
    if group_terms:
        design.group = matrices.GroupEffectsMatrix(group_terms)
        design.group.evaluate(used, design.env)
    return design


def _choose_names(formula: ParsedFormula) -> dict[Expression, str]:
    """Name each factor as Bambi does, unless two would then have the same name."""
    names = {factor: format_expression(factor) for factor in formula.factors}
    counts = Counter(names.values())
    for factor, name in names.items():
        if counts[name] > 1:
            names[factor] = format_expression(factor, as_source=True)
    return names


@dataclass
class _TermBuilder:
    factors: dict[Expression, Factor]
    row_count: int
    observation_count: int

    def build_terms(self, terms: Sequence[Term]) -> list[CommonTerm]:
        coded = self._code_terms(terms)
        return [
            self._build_term(coded_term) for term in coded for coded_term in coded[term]
        ]

    def build_group_terms(
        self, varying_terms: Sequence[VaryingTerm]
    ) -> list[GroupTerm]:
        brackets = defaultdict(list)
        for varying in varying_terms:
            brackets[varying.bracket].append(varying.term)
        coded = {key: self._code_terms(terms) for key, terms in brackets.items()}
        return [
            GroupTerm(
                self._build_term(coded_term),
                [copy(self.factors[factor]) for factor in varying.grouping],
                varying.bracket if varying.is_correlated else None,
            )
            for varying in varying_terms
            for coded_term in coded[varying.bracket][varying.term]
        ]

    def _code_terms(self, terms: Sequence[Term]) -> dict[Term, list[CodedTerm]]:
        categorical = {key for key, f in self.factors.items() if f.kind == "categoric"}
        for term in terms:
            for expression in categorical.intersection(term):
                self._validate_level_count(self.factors[expression])
        coded = code_terms(terms, categorical)
        sizes = {term: sum(map(self._count_columns, coded[term])) for term in terms}
        limit = max(MAX_ENTRY_COUNT // self.row_count, MAX_NARROW_COLUMN_COUNT)
        limit = min(limit, MAX_COEFFICIENT_COUNT)
        if sum(sizes.values()) > limit:
            largest = max(terms, key=sizes.__getitem__)
            raise ValueError(
                f"The formula has {sum(sizes.values())} coefficients, and the limit is "
                f"{limit} for {self.row_count} rows. Of those, {sizes[largest]} are "
                f"for {format_term(largest)}. Remove it, merge its levels, or make it "
                "a varying effect, as in (1|g)."
            )
        return coded

    def _validate_level_count(self, factor: Factor) -> None:
        level_count = len(factor.levels)
        if level_count < 2:
            raise ValueError(
                f"{factor.name!r} has only the level {factor.levels}. Remove it from "
                "the formula."
            )
        is_sparse = self.observation_count < MIN_OBSERVATIONS_PER_LEVEL * level_count
        if is_sparse and level_count > MAX_SPARSE_LEVEL_COUNT:
            raise ValueError(
                f"{factor.name!r} has {level_count} levels in {self.observation_count} "
                "observations, like an ID column. The limit is "
                f"{MAX_SPARSE_LEVEL_COUNT} levels, unless they average "
                f"{MIN_OBSERVATIONS_PER_LEVEL} observations. Remove it, or write "
                f"(1|{format_term((factor.expression,))})."
            )

    def _count_columns(self, term: CodedTerm) -> int:
        column_count = 1
        for expression in term.factors:
            factor = self.factors[expression]
            if factor.kind == "categoric":
                has_baseline = expression not in term.full_rank_factors
                column_count *= len(factor.levels) - has_baseline
            else:
                column_count *= math.prod(factor.values.shape[1:])
        return column_count

    def _build_term(self, coded: CodedTerm) -> CommonTerm:
        if not coded.factors:
            intercept = formulae.terms.Intercept()
            intercept.data = np.ones(self.row_count, dtype=int)
            return intercept
        # Each term codes its own copy of a factor.
        components = [copy(self.factors[factor]) for factor in coded.factors]
        term = formulae.terms.Term(*components)
        term.kind = "interaction" if len(components) > 1 else components[0].kind
        term.set_data(
            {c.name: c.expression in coded.full_rank_factors for c in components}
        )
        return term
