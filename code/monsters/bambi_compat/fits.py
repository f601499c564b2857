"""From the arguments of a public function to a `ModelSpec`, and from draws to a fit."""

import bambi as bmb
import xarray as xr

from monsters.bambi_compat.legacy import match_fit_version
from monsters.bambi_compat.reader import get_spec
from monsters.bambi_compat.stock_checks import validate_group_counts
from monsters.bambi_compat.validation import validate_default_priors
from monsters.model.fingerprint import has_fingerprint, validate_posterior
from monsters.model.spec import ModelSpec
from monsters.posterior.draws import get_parameter_draws
from monsters.posterior.groups import attach_metadata


def read_model(model: bmb.Model) -> ModelSpec:
    """The specification of a model that is about to be fitted."""
    if not isinstance(model, bmb.Model):
        raise TypeError(f"Give a Bambi model, not a {type(model).__name__}.")
    spec = get_spec(model)
    validate_group_counts(spec)
    validate_default_priors(model, spec)
    return spec


def read_fit(model: bmb.Model, idata: xr.DataTree) -> tuple[ModelSpec, xr.Dataset]:
    """A model's specification and its parameters' draws. Raises on a mismatch."""
    if not (isinstance(model, bmb.Model) and hasattr(idata, "posterior")):
        raise TypeError("Give a Bambi model and then its fit, from quap or model.fit.")
    spec = get_spec(match_fit_version(model, idata))
    posterior = get_parameter_draws(idata)
    validate_posterior(spec, posterior)
    if not has_fingerprint(spec, posterior):  # so its priors have not been checked
        validate_default_priors(model, spec)
    return spec, posterior


def finalize_fit(model: bmb.Model, idata: xr.DataTree) -> xr.DataTree:
    """Do to raw draws what `model.fit` does, such as undoing Bambi's centring."""
    spec = get_spec(model)
    if not spec.has_book_family:
        idata = model.backend._clean_results(idata, False, False)
    attach_metadata(spec, idata, omit_offsets=True)
    return idata
