"""A Bambi model with validated inputs, `mo(x)` terms, and fingerprinted fits."""

import functools
import inspect
import sys
from collections import ChainMap
from collections.abc import Mapping
from copy import deepcopy
from types import FrameType
from typing import TypedDict, cast

import bambi as bmb
import numpy as np
import pandas as pd
import xarray as xr
from bambi.model_components import DistributionalComponent
from bambi.models import ORDINAL_FAMILIES
from bambi.transformations import transformations_namespace
from bambi.utils import remove_common_intercept
from numpy.typing import NDArray
from pandas.api.types import is_string_dtype

from monsters.bambi_compat import reader, validation
from monsters.bambi_compat.design import build_design
from monsters.bambi_compat.legacy import match_fit_version
from monsters.bambi_compat.stock_checks import validate_stock_response
from monsters.bambi_compat.terms import get_steps, list_terms
from monsters.families.monotonic import Steps
from monsters.model import columns
from monsters.model.formula.evaluation import create_name_error
from monsters.model.formula.expressions import (
    find_variables,
    list_free_names,
    quote_name,
)
from monsters.model.formula.parser import ParsedFormula, parse_formula
from monsters.model.graph import replace_commas_in_dims
from monsters.model.priors import MonotonicPrior, Priors, build_monotonic_total_prior
from monsters.posterior.groups import attach_metadata
from monsters.settings import clear_widgets_on_exit, disable_fastmath

#: The families in which a coefficient has the outcome's own unit.
OUTCOME_UNIT_FAMILIES = ("gaussian", "t")


class ModelOptions(TypedDict, total=False):
    """The arguments of `bmb.Model`. Those not listed are passed on unread."""

    formula: str | bmb.Formula
    data: pd.DataFrame
    family: bmb.Family
    priors: Priors | None
    link: str | dict[str, str | bmb.Link] | None
    categorical: str | list[str] | None
    dropna: bool
    extra_namespace: dict[str, object] | None


class ExtendedModel(bmb.Model):
    """What `bmb.Model` returns for one of Bambi's families, if a formula has `mo`."""

    formula: bmb.Formula
    #: Bambi has not read the right sides, so there is no reading of them to check.
    is_design_trusted = True
    _has_designs = False

    def __init__(
        self,
        formula: str | bmb.Formula,
        data: pd.DataFrame,
        family: str | bmb.Family = "gaussian",
        priors: Priors | None = None,
        *args: object,
        **kwargs: object,
    ) -> None:
        arguments = inspect.signature(bmb.Model.__init__).bind(
            self, formula, data, family, priors, *args, **kwargs
        )
        arguments.apply_defaults()
        del arguments.arguments["self"]
        options = cast(ModelOptions, arguments.arguments)
        if not isinstance(data, pd.DataFrame):
            raise ValueError("'data' must be a pandas DataFrame.")
        self.formula = formula

        formulas = list(map(parse_formula, self.formula.get_all_formulas()))

        # Keep only what the formulas use of the caller's names, as they are now.
        scope = collect_namespace(sys._getframe(1), options["extra_namespace"])
        expressions = [e for each in formulas for e in (each.response, *each.factors)]
        names = list_free_names(*expressions)
        self.namespace = {name: scope[name] for name in names if name in scope}
        self.namespace["mo"] = Steps
        options["extra_namespace"] = self.namespace

        categorical = bmb.utils.listify(options.pop("categorical"))
        options["data"] = columns.prepare_data(
            formulas, data, categorical, options["dropna"]
        )
        _validate_nested_priors(priors or {}, self.formula)
        self._initialize_parameters(options, formulas)

    def _initialize_parameters(
        self, options: ModelOptions, formulas: list[ParsedFormula]
    ) -> None:
        data: pd.DataFrame = options["data"]
        main = formulas[0]
        for name in find_variables(main.response):
            if name not in data and name not in self.namespace:
                raise create_name_error(name, data.columns)
        outcome_names = [name for name in find_variables(main.response) if name in data]
        outcomes = data[outcome_names]
        text_columns = [name for name in outcomes if is_string_dtype(data[name].dtype)]
        outcomes = outcomes.astype(dict.fromkeys(text_columns, "category"))
        # Bambi's ordinal families warn if the formula has an intercept.
        placeholder = f"{main.sources[main.response]} ~ {int(() in main.terms)}"
        keys = self.formula.additionals_lhs
        self._call_bambi_constructor(options | {"data": outcomes}, placeholder, keys)
        self.data = data
        validation.validate_ordinal_outcome(self)
        validate_stock_response(self, data)

        weights = reader.read_response(self, len(data)).weights
        keys = [self.family.likelihood.parent, *keys]
        is_ordinal = isinstance(self.family, ORDINAL_FAMILIES)
        self._set_designs(dict(zip(keys, formulas, strict=True)), weights, is_ordinal)
        outcome = data.get(self.response_term.name)
        has_unit = self.family.name in OUTCOME_UNIT_FAMILIES and outcome is not None
        unit = outcome.std() if has_unit else 1
        self.set_priors(self._add_monotonic_priors(options["priors"], unit))

    def _call_bambi_constructor(
        self, options: ModelOptions, main: str, keys: list[str]
    ) -> None:
        """Run Bambi's constructor on a formula with no predictors.

        Each parameter in `keys` gets a further formula. `_set_designs` adds the terms.
        """
        formula = self.formula
        placeholders = bmb.Formula(main, *(f"{quote_name(key)} ~ 1" for key in keys))
        arguments = options | {"formula": placeholders, "priors": None}
        constructor = functools.partial(bmb.Model.__init__, self, **arguments)
        # Bambi reads its caller's names, and this caller has none of its own.
        eval("_constructor()", {"_constructor": constructor})
        self.formula = formula

    def _set_designs(
        self, formulas: dict[str, ParsedFormula], weights: NDArray, is_ordinal: bool
    ) -> None:
        """Give each parameter the terms of its formula."""
        columns.validate_missing_codes(list(formulas.values()), self.data, weights)
        namespace = transformations_namespace | self.namespace
        for key, formula in formulas.items():
            if is_ordinal:  # the cutpoints act as an intercept
                formula = formula.add_intercept()
            design = build_design(formula, self.data, namespace, weights)
            if is_ordinal:
                remove_common_intercept(design)
            is_parent = key == self.family.likelihood.parent
            parameter = DistributionalComponent(key, design, {}, self, is_parent)
            self._components[key] = parameter
        self._has_designs = True
        for term in [*list_terms(self), self.response_term]:
            if "/" in term.name:  # xarray would read it as a path
                term.alias = validation.replace_slashes(term.name)
        validation.validate_term_names(self)
        for formula in formulas.values():
            validation.validate_monotonic_terms(formula)

    def _add_monotonic_priors(self, stated: Priors | None, unit: float) -> Priors:
        """The stated priors, and a default for each monotonic term that has none."""
        priors = deepcopy(stated or {})
        for key, parameter in self.conditional_parameters.items():
            for name, term in parameter.common_terms.items():
                if get_steps(term):
                    term_priors = priors
                    if not parameter.is_parent:
                        term_priors = cast(Priors, priors.setdefault(key, {}))
                    default = build_monotonic_total_prior(unit)
                    term_priors.setdefault(name, term_priors.get("common", default))
        return priors

    def _compute_likelihood_params(
        self, idata: xr.DataTree, *args: object, **kwargs: object
    ) -> xr.DataTree:
        model = match_fit_version(self, idata)
        return bmb.Model._compute_likelihood_params(model, idata, *args, **kwargs)

    def _check_prior_names(self, priors: Priors) -> None:
        """Raise for a misspelt name, where Bambi would drop its prior and warn."""
        setting = bmb.config["UNUSED_PRIORS"]
        bmb.config["UNUSED_PRIORS"] = "error"
        try:
            super()._check_prior_names(priors)
        finally:
            bmb.config["UNUSED_PRIORS"] = setting

    def _build_priors(self) -> None:
        if not self._has_designs:  # Bambi's constructor calls this too early
            return
        super()._build_priors()
        for term in list_terms(self):
            steps = get_steps(term)
            if steps and not isinstance(term.prior, MonotonicPrior):
                term.prior = MonotonicPrior(term.prior, steps)

    def set_priors(
        self,
        priors: Priors | None = None,
        common: bmb.Prior | None = None,
        group_specific: bmb.Prior | None = None,
    ) -> None:
        _validate_nested_priors(priors or {}, self.formula)
        super().set_priors(priors, common, group_specific)

    def build(self) -> None:
        super().build()
        outcome_name = bmb.utils.get_aliased_name(self.response_term)
        replace_commas_in_dims(self.backend.model, f"{outcome_name}_")

    def _check_built(self) -> None:
        if not self.built:
            self.build()

    def __getstate__(self) -> dict[str, object]:
        """A PyMC model does not pickle, and is quick to build again."""
        return vars(self) | {"backend": None, "built": False}

    def fit(self, draws: int = 1000, *args: object, **kwargs: object) -> xr.DataTree:
        arguments = inspect.signature(super().fit).bind(draws, *args, **kwargs)
        omit_offsets = arguments.arguments.get("omit_offsets", True)
        arguments.arguments["omit_offsets"] = False
        spec = reader.get_spec(self)
        validation.validate_default_priors(self, spec)
        with clear_widgets_on_exit(), disable_fastmath():
            result = super().fit(*arguments.args, **arguments.kwargs)
        if isinstance(result, xr.DataTree):  # variational inference returns no draws
            attach_metadata(spec, result, omit_offsets)
        return result


def collect_namespace(
    frame: FrameType, extra_namespace: object
) -> Mapping[str, object]:
    """The names that a formula written in `frame` may use."""
    extra = extra_namespace if isinstance(extra_namespace, dict) else {}
    return ChainMap(dict(frame.f_locals), frame.f_globals, extra, {"np": np})


def _validate_nested_priors(stated: Priors, formula: bmb.Formula) -> None:
    """Raise if a parameter has kept its single prior after getting a formula."""
    for name in formula.additionals_lhs:
        if name != "threshold" and not isinstance(stated.get(name, {}), dict):
            form = f"{{{name!r}: {{'Intercept': ...}}}}"
            raise ValueError(
                f"{name!r} has a formula, so its priors are written {form}."
            )
