"""Write a model's posterior in PyMC: priors, linear predictors, and the likelihood."""

from typing import cast

import bambi as bmb
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from monsters.arrays import FloatArray
from monsters.families.family import Family, Support
from monsters.families.ordered import OrderedFamily
from monsters.model import cutpoints
from monsters.model.parameterization import ZERO, LinearPredictorBuilder
from monsters.model.priors import add_variable, build_intercept_prior
from monsters.model.response import Response
from monsters.model.spec import ModelSpec


def get_pymc_model(spec: ModelSpec) -> pm.Model:
    """Bambi's own graph for its families, and `build_pymc_model`'s for the book's."""
    if spec.bambi_graph is not None:
        return spec.bambi_graph
    return build_pymc_model(spec)


def count_scored_rows(spec: ModelSpec) -> int:
    """The number of terms in that graph's log-likelihood, which sets its cost."""
    if spec.has_book_family:
        return len(spec.unique_rows.weights)
    return spec.design.row_count


def build_pymc_model(spec: ModelSpec, include_likelihood: bool = True) -> pm.Model:
    """The graph for one of the book's families. It scores each unique row once."""
    builder = GraphBuilder(spec)
    if include_likelihood:
        builder.add_likelihood()
        builder.add_potentials()
    return builder.model


def replace_commas_in_dims(
    pymc_model: pm.Model, kept_prefix: str | None = None
) -> None:
    """Write `poly(x; 2)_dim`, since nutpie splits a dimension's name at its commas."""
    for name, dims in pymc_model.named_vars_to_dims.items():
        if kept_prefix and any(dim.startswith(kept_prefix) for dim in dims):
            continue
        coords = {dim.replace(",", ";"): pymc_model.coords[dim] for dim in dims}
        pymc_model.add_coords(coords)
        pymc_model.named_vars_to_dims[name] = tuple(coords)


class GraphBuilder:
    """Adds the priors to `model`. `linked` has each parameter on its link scale.

    With `is_marginal`, `linked` leaves out the group-specific effects.
    """

    def __init__(self, spec: ModelSpec, is_marginal: bool = False) -> None:
        self.is_marginal = is_marginal
        self.spec = spec
        self.family = cast(Family, spec.family)
        rows, weights, _ = spec.unique_rows
        self.design = spec.design
        if len(rows) < spec.design.row_count:
            self.design = spec.design.take(rows)
        trials = self.design.covariates.get("trials")
        self.response = Response(spec.response.values[rows], weights, trials)
        self.proportions = weights / weights.sum()
        self.linked: dict[str, Tensor] = {}
        self.builders: dict[str, LinearPredictorBuilder] = {}
        #: The unit in which `linked` has a linear predictor, where that is not 1.
        self.units: dict[str, Tensor] = {}

        with pm.Model() as self.model:
            for predictor in self.design.predictors.values():
                for term in predictor.terms:
                    self.model.add_coords(term.coords)
            if self.family.support is Support.LEVELS:
                self._add_ordinal_parameters()
            else:
                self._add_count_parameters()
        replace_commas_in_dims(self.model)

    def compute_pointwise_logp(self, linked: dict[str, Tensor]) -> Tensor:
        """The log-likelihood of each unique row, times its weight."""
        data = self.family.cast_data(y=self.response.values, **self.design.covariates)
        tensors = {name: pt.as_tensor(values) for name, values in data.items()}
        logp = self.family.logp(**tensors, **self.family.rename_for_logp(linked))
        if (self.response.weights == 1).all():
            return logp
        return self.response.weights * logp

    def add_likelihood(self) -> None:
        logp = self.compute_pointwise_logp(self.linked).sum()
        pm.Potential("likelihood", logp, model=self.model)

    def add_potentials(self) -> None:
        for index, (names, function) in enumerate(self.spec.potentials):
            variables = [self.model[name] for name in bmb.utils.listify(names)]
            pm.Potential(f"pot_{index}", function(*variables), model=self.model)

    def _start_predictor(
        self, key: str, information: FloatArray, unit: Tensor | None = None
    ) -> LinearPredictorBuilder:
        self.builders[key] = LinearPredictorBuilder(
            key,
            self.design.predictors[key],
            self.proportions,
            information,
            unit,
            has_cutpoints=self.family.support is Support.LEVELS,
            is_marginal=self.is_marginal,
        )
        return self.builders[key]

    def _add_count_parameters(self) -> None:
        for key, parameter in self.family.parameters.items():
            if key in self.design.predictors:
                self.linked[key] = self._add_count_predictor(key)
                continue
            name, prior = self.spec.auxiliary[key]
            if isinstance(prior, bmb.Prior):
                self.linked[key] = parameter.link.symbolic(add_variable(name, prior))
            else:
                self.linked[key] = pt.as_tensor(self.family.apply_link(key, prior))

    def _add_count_predictor(self, key: str) -> Tensor:
        predictor = self.design.predictors[key]
        information: FloatArray = np.zeros(self.design.row_count)
        if key == self.family.parent:
            information = self._estimate_count_information()
        builder = self._start_predictor(key, information)
        prior = build_intercept_prior(self.family, key, predictor, self.response)
        return builder.add_intercept(prior, self.spec.center_predictors)

    def _estimate_count_information(self) -> FloatArray:
        """Each row's rough Fisher information about the main linear predictor."""
        information = self.response.values.astype(float)
        if self.response.trials is not None:
            information *= 1 - information / np.maximum(self.response.trials, 1)
        if len(self.family.parameters) > 1:  # dispersion or zeros may explain a count
            information = np.minimum(information, 1)
        return self.response.weights * information

    def _add_ordinal_parameters(self) -> None:
        """The likelihood gets phi and the cutpoints relative to the mean of phi."""
        latent = cast(OrderedFamily, self.family).latent
        unit = self._add_latent_scale()
        predictor = self.design.predictors[self.family.parent]
        information = self.response.weights / latent.variance
        builder = self._start_predictor(self.family.parent, information, unit)
        builder.register_slopes()
        phi = builder.centered
        mean_offset = self.proportions @ predictor.offset
        if predictor.offset_terms:
            phi = phi + (predictor.offset - mean_offset)
        threshold = self._add_thresholds(builder, builder.mean + mean_offset, unit)
        if unit is not None:
            self.units[self.family.parent] = unit
            phi = phi / unit
            threshold = threshold / unit
        self.linked |= {self.family.parent: phi, "threshold": threshold}

    def _add_latent_scale(self) -> Tensor | None:
        """Add any formula for `scale`, and return the scale at the average row."""
        if "scale" not in self.design.predictors:
            return None
        predictor = self.design.predictors["scale"]
        information = np.zeros(self.design.row_count)
        builder = self._start_predictor("scale", information)
        builder.register_slopes()
        self.linked["scale"] = builder.centered + predictor.offset
        return pt.exp(builder.mean)

    def _add_thresholds(
        self, builder: LinearPredictorBuilder, mean_phi: Tensor, unit: Tensor | None
    ) -> Tensor:
        """Add the cutpoints, for each stratum if there are any. Subtract `mean_phi`."""
        name, prior = self.spec.auxiliary["threshold"]
        if not isinstance(prior, bmb.Prior) or prior.dist is not None:
            raise ValueError("The prior for `threshold` must name a PyMC distribution.")
        level_count = len(self.family.levels)
        dims = [f"{name}_dim"]
        self.model.add_coord(dims[0], np.arange(level_count - 1))

        def add_cutpoints(name: str, weights: FloatArray, dims: list[str]) -> Tensor:
            counts = np.bincount(self.response.values, weights, level_count)
            if prior.name == "Dirichlet":
                return self._add_dirichlet_cutpoints(name, prior, counts, builder, unit)
            origin = ZERO
            if self.spec.center_predictors:
                origin = builder.evaluate_at_means(only_distant=True)
            if not dims:
                name += "_offset"
            ordered = cutpoints.add_ordered_cutpoints(
                name, prior, counts, origin, mean_phi, dims or None
            )
            return ordered - mean_phi

        weights = self.response.weights
        if strata := self.spec.strata:
            dims.insert(0, f"{name}_{strata.name}_dim")
            self.model.add_coord(dims[0], strata.levels)
            stratum = self.design.covariates["stratum"]
            rows = [
                add_cutpoints(f"{name}_{index}", weights * (stratum == index), [])
                for index in range(len(strata.levels))
            ]
            centered = pt.stack(rows)
        else:
            centered = add_cutpoints(name, weights, dims)
        if name not in self.model.named_vars:
            pm.Deterministic(name, mean_phi + centered, dims=dims)
        return centered

    def _add_dirichlet_cutpoints(
        self,
        name: str,
        prior: bmb.Prior,
        counts: FloatArray,
        builder: LinearPredictorBuilder,
        unit: Tensor | None,
    ) -> Tensor:
        """The prior is on the overall proportions, so the cutpoints widen with phi."""
        family = cast(OrderedFamily, self.family)
        noise_sd = 1.0 if unit is None else unit
        phi_variance = builder.compute_variance() / family.latent.variance
        total_sd = pt.sqrt(noise_sd**2 + phi_variance)
        arguments = (f"{name}_offset", prior, counts, family)
        if not builder.predictor.group_terms:
            return total_sd * cutpoints.add_dirichlet_cutpoints(*arguments)
        shift = ZERO if builder.group_mean is None else builder.group_mean
        return noise_sd * cutpoints.add_multilevel_cutpoints(
            *arguments, shift / noise_sd, total_sd / noise_sd
        )
