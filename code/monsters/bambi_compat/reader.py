"""Read a Bambi model into a `ModelSpec`."""

import operator
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import bambi as bmb
import numpy as np
import pandas as pd
from bambi import backend
from bambi.model_components import DistributionalComponent
from bambi.terms import GroupSpecificTerm
from bambi.terms.base import BaseTerm
from bambi.utils import get_aliased_name

from monsters.bambi_compat.stock_checks import validate_stock_reading
from monsters.bambi_compat.terms import get_steps, list_terms
from monsters.bambi_compat.validation import validate_stock_model
from monsters.families.adapters import build_adapter
from monsters.families.family import Family
from monsters.model.design import Design, Factor, GroupTerm, LinearPredictor, Term
from monsters.model.fingerprint import (
    FormulaInputs,
    build_fingerprint,
    hash_inputs,
    summarize_design,
)
from monsters.model.formula.expressions import find_variables
from monsters.model.formula.parser import parse_formula
from monsters.model.response import Response, ResponseFormula
from monsters.model.spec import AuxiliaryParameter, ModelSpec

CACHE_ATTRIBUTE = "_monsters_spec"


class CachedSpec(NamedTuple):
    #: The objects in the model that `set_priors`, `set_alias` and `build` replace.
    state: list[object]
    spec: ModelSpec

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        """A pickled or copied model starts with no cache."""
        return type(None), ()


def get_spec(model: bmb.Model) -> ModelSpec:
    """The model's specification. It is read once, until a prior or an alias changes."""
    cached = vars(model).get(CACHE_ATTRIBUTE)
    if cached and all(map(operator.is_, _get_state(model), cached.state, strict=True)):
        return cached.spec
    spec = _read_spec(model, cached.spec if cached else None)
    vars(model)[CACHE_ATTRIBUTE] = CachedSpec(_get_state(model), spec)
    return spec


def _get_state(model: bmb.Model) -> list[object]:
    objects = [*model.parameters.values(), *list_terms(model), model.response_term]
    state = [getattr(each, key, None) for each in objects for key in ("alias", "prior")]
    if not isinstance(model.family, Family):
        state += [model.built, model.backend]
    return state


def _read_spec(model: bmb.Model, previous: ModelSpec | None) -> ModelSpec:
    """`previous` was read from the same model, so its data and hash still hold."""
    family = model.family
    if isinstance(family, Family):
        data = model.data
        response_formula = model.response_formula
        response = model.response
        strata = model.strata
        bambi_graph = None
    else:
        data = previous.data if previous else validate_stock_model(model)
        namespace = getattr(model, "namespace", {"np": np})
        response_formula = ResponseFormula(model.formula.main, namespace)
        response = read_response(model, len(data))
        if not (previous or getattr(model, "is_design_trusted", False)):
            validate_stock_reading(model, data, response.weights)
        strata = None
        family = build_adapter(
            family, [*model.conditional_parameters], _read_levels(model)
        )
        if not model.built:
            model.build()
        bambi_graph = model.backend.model

    covariates = {}
    if response.trials is not None:
        covariates["trials"] = response.trials
    if strata:
        covariates["stratum"] = strata.index
    predictors = {
        key: _read_predictor(parameter)
        for key, parameter in model.conditional_parameters.items()
    }
    design = Design(predictors, covariates, len(data))
    if previous:
        data_hash = previous.fingerprint["data"]
        design_summary = previous.fingerprint["design"]
    else:
        design_summary = summarize_design(design, response)
        data_hash = hash_inputs(_iterate_formula_inputs(model, data))
    return ModelSpec(
        family=family,
        data=data,
        response_name=get_aliased_name(model.response_term),
        response_formula=response_formula,
        response=response,
        design=design,
        auxiliary={
            key: AuxiliaryParameter(get_aliased_name(parameter), parameter.prior)
            for key, parameter in model.marginal_parameters.items()
        },
        strata=strata,
        response_dims=list(model.response_term.coords),
        center_predictors=model.center_predictors,
        potentials=model.potentials or [],
        fingerprint=build_fingerprint(
            model.formula.get_all_formulas(),
            model.family.name,
            _list_family_details(model),
            data_hash,
            design_summary,
        ),
        bambi_graph=bambi_graph,
    )


def read_response(model: bmb.Model, row_count: int) -> Response:
    """The response of one of Bambi's families, which it stores as a matrix."""
    term = model.response_term
    matrix = np.asarray(term.data).reshape(row_count, -1)
    values = matrix[:, 0]
    weights = np.ones(row_count, dtype=int)
    trials = None
    if term.is_weighted:
        weights = matrix[:, 1]
    elif term.term.kind == "proportion":
        trials = matrix[:, 1]
    elif isinstance(model.family, bmb.families.multivariate.MultivariateFamily):
        values = matrix
    return Response(values, weights, trials)


def _read_levels(model: bmb.Model) -> list[Hashable] | None:
    term = model.response_term
    if not (term.categorical and term.levels):
        return None
    # A Bernoulli's success is coded 1.
    return sorted(term.levels, key=lambda level: level == term.success)


def _read_predictor(parameter: DistributionalComponent) -> LinearPredictor:
    if parameter.hsgp_terms:
        raise ValueError(
            f"The book's helpers do not take {list(parameter.hsgp_terms)}."
        )
    data = parameter.design.data
    blocks = _name_blocks(parameter)
    terms = {
        key: _read_term(key, term, data, blocks.get(key, key))
        for key, term in parameter.terms.items()
    }
    return LinearPredictor(
        name=get_aliased_name(parameter),
        intercept=terms.get("Intercept"),
        slope_terms=[terms[key] for key in parameter.common_terms],
        group_terms=[term for term in terms.values() if isinstance(term, GroupTerm)],
        offset_terms=[terms[key] for key in parameter.offset_terms],
        row_count=len(data),
    )


def _name_blocks(parameter: DistributionalComponent) -> dict[str, str]:
    """For each correlated group term, the key of the first term in its block."""
    first_keys: dict[int, str] = {}
    return {
        key: first_keys.setdefault(term.term.block, key)
        for key, term in parameter.group_specific_terms.items()
        if getattr(term.term, "block", None) is not None
    }


def _read_term(key: str, term: BaseTerm, data: pd.DataFrame, block: str) -> Term:
    is_group_specific = isinstance(term, GroupSpecificTerm)
    expression = term.term.expr if is_group_specific else term.term
    categorical_columns = set()
    for component in getattr(expression, "components", []):
        if component.kind == "categoric" or get_steps(term):
            categorical_columns |= component.var_names
    fields = {
        "key": key,
        "name": get_aliased_name(term),
        "matrix": np.asarray(expression.data, dtype=float).reshape(len(data), -1),
        "prior": term.prior,
        "columns": frozenset(expression.var_names) & set(data),
        "categorical_columns": frozenset(categorical_columns) & set(data),
        "transform": expression.eval_new_data,
    }
    if not is_group_specific:
        return Term(**fields, coords=backend.terms.CommonTerm(term).coords)
    coords = backend.terms.GroupSpecificTerm(term, noncentered=True).coords
    factor = Factor(
        name=term.term.factor.name,
        columns=tuple(name for name in data if name in term.term.factor.var_names),
        levels=term.groups,
        index=np.asarray(term.group_index).ravel(),
    )
    factor_dim = next(iter(coords))
    return GroupTerm(
        **fields, coords=coords, factor=factor, factor_dim=factor_dim, block=block
    )


def _iterate_formula_inputs(
    model: bmb.Model, data: pd.DataFrame
) -> Iterator[FormulaInputs]:
    for parameter in model.conditional_parameters.values():
        names = set(parameter.design.data)
        if parameter.is_parent:
            names |= set(find_variables(parse_formula(model.formula.main).response))
            if strata := getattr(model, "strata", None):
                names |= set(strata.columns)
        columns = {name: data[name] for name in names if name in data}
        if isinstance(model.family, Family):
            columns |= _get_encoded_columns(model, columns)
        yield columns, [term.term.labels for term in parameter.common_terms.values()]


def _get_encoded_columns(
    model: bmb.Model, columns: dict[str, pd.Series]
) -> dict[str, pd.Series]:
    """Those of `columns` that are a part of the response, as integers."""
    response = model.response
    values = {
        "y": response.values,
        "weights": response.weights,
        "trials": response.trials,
    }
    return {
        label: pd.Series(values[role])
        for role, label in model.response_formula.labels.items()
        if label in columns
    }


def _list_family_details(model: bmb.Model) -> list[str]:
    """The links, any levels, and the parameters that are held fixed."""
    links = model.family.link
    details = [link.name for key, link in links.items() if key in model.parameters]
    details += map(str, getattr(model.family, "levels", []))
    for key, parameter in model.marginal_parameters.items():
        if isinstance(parameter.prior, int | float):
            details.append(f"{key} = {parameter.prior}")
    return details
