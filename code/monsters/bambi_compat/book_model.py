"""The Bambi model for the book's families. Its methods work from a `ModelSpec`."""

import functools
import logging
from copy import deepcopy

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import xarray as xr
from bambi.backend import PyMCModel

from monsters.arrays import IntArray, Seed
from monsters.bambi_compat import reader
from monsters.bambi_compat.extended_model import ExtendedModel, ModelOptions
from monsters.bambi_compat.legacy import match_fit_version
from monsters.families.family import Family, Support
from monsters.inference.laplace import fit_laplace
from monsters.model import columns
from monsters.model.design import Factor
from monsters.model.fingerprint import validate_design_summary
from monsters.model.formula.evaluation import create_name_error
from monsters.model.formula.expressions import Name
from monsters.model.formula.parser import ParsedFormula, parse_formula
from monsters.model.graph import GraphBuilder, build_pymc_model
from monsters.model.new_data import GroupMode, build_design
from monsters.model.prior_checks import validate_stated_priors
from monsters.model.priors import Priors, build_default_priors
from monsters.model.response import ResponseFormula
from monsters.model.spec import ModelSpec
from monsters.posterior import groups, predictions
from monsters.posterior.draws import ParameterDraws, count_draws, get_parameter_draws

PREDICTION_KINDS = ("response_params", "response")


class BookModel(ExtendedModel):
    """What `bmb.Model` returns for the book's families."""

    family: Family
    auto_scale: bool

    def _initialize_parameters(
        self, options: ModelOptions, formulas: list[ParsedFormula]
    ) -> None:
        family: Family = options["family"]
        data: pd.DataFrame = options["data"]
        if options["link"] is not None:
            raise ValueError(
                f"The {family.name} family's links are fixed: omit `link`."
            )
        self.response_formula = ResponseFormula(self.formula.main, self.namespace)
        self.response = self.response_formula.read_response(data, family)
        if not self.response.weights.any():
            raise ValueError(
                f"The data hold no observations for {self.formula.main!r}."
            )

        is_ordinal = family.support is Support.LEVELS
        keys = [family.parent, *self.formula.additionals_lhs]
        if len(set(keys)) < len(keys):
            raise ValueError(f"A parameter has two formulas in {self.formula!r}.")
        predictors = dict(zip(keys, formulas, strict=True))
        self.strata = None
        if is_ordinal and "threshold" in predictors:
            del predictors["threshold"]
            text = self.formula.get_all_formulas()[keys.index("threshold")]
            self.strata = _read_strata(text, data)
        # Bambi gets the outcome as a plain column, which is renamed afterwards.
        outcomes = pd.DataFrame({"y": self.response.values})
        self._call_bambi_constructor(
            options | {"data": outcomes}, "y ~ 1", list(predictors)[1:]
        )
        self.response_term.term.name = self.response_formula.name
        self.data = data
        self._set_designs(predictors, self.response.weights, is_ordinal)
        if is_ordinal and "scale" in self.marginal_parameters:
            del self.parameters["scale"]
        self._set_initial_priors(options["priors"])

    def _set_initial_priors(self, stated: Priors | None) -> None:
        spec = reader.get_spec(self)
        columns.validate_design(spec.design, spec.response.weights)
        if spec.strata:
            columns.validate_strata(spec.strata, spec.main_predictor)
        defaults = build_default_priors(self.family, spec.design, spec.response)
        if not self.auto_scale:  # the terms keep Bambi's flat priors
            defaults = {key: defaults[key] for key in defaults if key in spec.auxiliary}
        super().set_priors(defaults)
        self.set_priors(self._add_monotonic_priors(stated, unit=1))

    def _build_priors(self) -> None:
        """Bambi's scaler has nothing to do, since every prior here is explicit."""
        auto_scale = self.auto_scale
        self.auto_scale = False
        super()._build_priors()
        self.auto_scale = auto_scale

    def set_priors(
        self,
        priors: Priors | None = None,
        common: bmb.Prior | None = None,
        group_specific: bmb.Prior | None = None,
    ) -> None:
        super().set_priors(priors, common, group_specific)
        validate_stated_priors(reader.get_spec(self))

    def build(self) -> None:
        self.backend = PyMCModel()
        self.backend.model = build_pymc_model(reader.get_spec(self))
        self.backend.spec = self
        self.built = True

    def fit(self, draws: int = 1000, *args: object, **kwargs: object) -> xr.DataTree:
        # PyMC's own log-likelihood would see a potential, with no rows.
        idata_kwargs = dict(kwargs.pop("idata_kwargs", None) or {})  # type: ignore[call-overload]
        needs_log_likelihood = idata_kwargs.pop("log_likelihood", False)
        if idata_kwargs:
            kwargs["idata_kwargs"] = idata_kwargs
        if kwargs.get("inference_method") == "laplace":
            spec = reader.get_spec(self)
            idata = fit_laplace(spec, draws, kwargs.get("random_seed"))  # type: ignore[arg-type]
            groups.attach_metadata(spec, idata, omit_offsets=True)
        else:
            idata = super().fit(draws, *args, **kwargs)
        if needs_log_likelihood:
            self.compute_log_likelihood(idata)
        return idata

    def _read_fit_spec(self, idata: xr.DataTree) -> ModelSpec:
        spec = reader.get_spec(match_fit_version(self, idata))
        validate_design_summary(spec, get_parameter_draws(idata))
        return spec

    def predict(
        self,
        idata: xr.DataTree,
        kind: str = "response_params",
        data: pd.DataFrame | None = None,
        inplace: bool = True,
        include_group_specific: bool = True,
        sample_new_groups: bool | None = None,
        random_seed: Seed = None,
    ) -> xr.DataTree | None:
        """As Bambi's, but a table of counts gets an outcome for each observation."""
        if kind not in PREDICTION_KINDS:
            raise ValueError("'kind' must be one of 'response_params' or 'response'")
        if not inplace:
            idata = deepcopy(idata)
        spec = self._read_fit_spec(idata)
        posterior = get_parameter_draws(idata)
        rng = np.random.default_rng(random_seed)
        group: GroupMode = "either" if sample_new_groups else "known"
        if not include_group_specific:
            group = "typical"
        needs_outcomes = kind == "response"
        design = build_design(spec, data, group, include_trials=needs_outcomes)
        rows: IntArray = np.arange(design.row_count)
        if needs_outcomes and data is None:
            rows = groups.expand_counts(spec.response.weights, count_draws(posterior))

        draws = ParameterDraws(spec, posterior, design, rng)
        level_dim = f"{spec.response_name}_dim"
        parameters = {
            predictor.name: predictions.predict_parameter(draws, key, level_dim)
            for key, predictor in design.predictors.items()
        }
        idata["posterior"] = posterior.assign(parameters)
        if needs_outcomes:
            outcomes = predictions.simulate_outcomes(draws, rows, rng)
            if outcomes.dtype.kind == "U":
                log_text_ratings_note()
            # Version 0.1 stored one outcome for each row, not for each observation.
            groups.store_observations(spec, idata)
            groups.store_group(
                idata, "posterior_predictive", spec.response_name, outcomes
            )
        return None if inplace else idata

    def compute_log_likelihood(
        self, idata: xr.DataTree, data: pd.DataFrame | None = None, inplace: bool = True
    ) -> xr.DataTree | None:
        """As Bambi's, but a table of counts gets a value for each observation."""
        if not inplace:
            idata = deepcopy(idata)
        spec = self._read_fit_spec(idata)
        response = spec.response
        if data is not None:
            response = spec.response_formula.read_response(data, self.family)
        draws = ParameterDraws(
            spec, get_parameter_draws(idata), build_design(spec, data)
        )
        rows = groups.expand_counts(response.weights, draws.draw_count)
        values = draws.collect_rows(
            lambda block: draws.compute_log_likelihood(response.values, block), rows
        )
        groups.store_group(idata, "log_likelihood", spec.response_name, values)
        return None if inplace else idata

    def prior_predictive(
        self,
        draws: int = 500,
        var_names: list[str] | None = None,
        omit_offsets: bool = True,
        random_seed: Seed = None,
    ) -> xr.DataTree:
        spec = reader.get_spec(self)
        rng = np.random.default_rng(random_seed)
        with pytensor.config.change_flags(mode="FAST_COMPILE"):
            pymc_model = build_pymc_model(spec, include_likelihood=False)
            prior = pm.sample_prior_predictive(draws, pymc_model, random_seed=rng)
        idata = xr.DataTree.from_dict({"posterior": prior["prior"].to_dataset()})
        groups.attach_metadata(spec, idata, omit_offsets)
        kind = "response_params"
        is_requested = var_names is None or spec.response_name in var_names
        if is_requested and groups.can_expand_counts(spec.response.weights, draws):
            kind = "response"
        self.predict(idata, kind, random_seed=rng)
        datasets = {
            name.replace("posterior", "prior"): idata[name].dataset
            for name in idata
            if name != groups.OFFSETS_GROUP
        }
        if var_names is not None:
            names = [name for name in var_names if name != spec.response_name]
            datasets["prior"] = datasets["prior"][names]
        return xr.DataTree.from_dict(datasets)

    def compute_log_prior(
        self, idata: xr.DataTree, inplace: bool = True
    ) -> xr.DataTree | None:
        """As Bambi's, given the coordinates in which some priors are written."""
        if not inplace:
            idata = deepcopy(idata)
        spec = reader.get_spec(self)
        # A fit by quadrature has priors for everything but the group-specific effects.
        is_marginal = idata["posterior"].attrs.get("route") in ("quadrature", "quap")
        pymc_model = GraphBuilder(spec, is_marginal).model
        variables = get_parameter_draws(idata)
        if groups.OFFSETS_GROUP in idata:
            variables = variables.assign(idata[groups.OFFSETS_GROUP].to_dataset())
        if missing := {rv.name for rv in pymc_model.free_RVs} - set(variables):
            raise ValueError(f"This fit did not keep {sorted(missing)}. Fit it again.")
        complete = xr.DataTree.from_dict({"posterior": variables})
        with pytensor.config.change_flags(mode="FAST_COMPILE"):
            pm.stats.compute_log_prior(complete, model=pymc_model, progressbar=False)
        idata["log_prior"] = complete["log_prior"]
        return None if inplace else idata


def _read_strata(formula: str, data: pd.DataFrame) -> Factor:
    """The factor in "threshold ~ g"."""
    parsed = parse_formula(formula)
    name = None
    match parsed.factors:
        case [Name(identifier)] if not parsed.varying_terms:
            name = identifier
            if name not in data:
                raise create_name_error(name, data.columns)
    if name is None or data[name].dtype.kind == "f":
        raise ValueError(
            f"{formula!r} must name one categorical column, as in 'threshold ~ g'. "
            "Each of its levels gets its own cutpoints. Bin a number with pd.cut."
        )
    index, levels = pd.factorize(data[name], sort=True)
    return Factor(name, (name,), list(map(str, levels)), index)


@functools.cache  # so that the note is logged once in a process
def log_text_ratings_note() -> None:
    logging.getLogger("bambi").info(
        "These ratings are text, which az.plot_ppc_* cannot read. Give those plots "
        "model.family.numbered(idata), or use predictive_check(model, idata)."
    )
