"""The public functions that fit a model, and the diagnostics of a fit."""

import bambi as bmb
import pandas as pd
import xarray as xr

from monsters.bambi_compat import finalize_fit, read_model
from monsters.inference.convergence import compute_convergence
from monsters.inference.laplace import fit_laplace
from monsters.inference.sampling import sample_posterior
from monsters.posterior.draws import get_parameter_draws


def sample(
    model: bmb.Model, draws: int = 4000, random_seed: int | None = None
) -> xr.DataTree:
    """Draw from the exact posterior of any Bambi model, with nothing to choose.

    It first tries importance sampling: a proposal is adapted to the posterior, and its
    draws are accepted or rejected by independence Metropolis-Hastings. That compiles
    nothing. In the book's families, one grouping factor's effects are first integrated
    out by quadrature. If a check fails, or with other group-specific terms, it runs
    NUTS. It then runs again, for longer or with smaller steps, until R-hat is under
    1.01, every ESS is over 400 and nothing diverges. It stops and warns after four
    runs, or once the chains are 16 times their first length.

    Parameters
    ----------
    model
        A Bambi model of any family.
    draws
        How many draws to return, in four chains. The checks always see at least 4,000.
    random_seed
        The same seed gives the same draws.

    Returns
    -------
    xarray.DataTree
        What ``model.fit()`` returns, and `diagnostics` reads.
        ``idata.posterior.attrs["route"]`` is ``"importance sampling"``,
        ``"quadrature"`` or ``"NUTS"``.

    Examples
    --------
    >>> import bambi as bmb
    >>> from monsters import load, ordered_logit, sample
    >>> family = ordered_logit(levels=range(1, 6))
    >>> model = bmb.Model("rating ~ temp + contact", load("wine"), family)
    >>> idata = sample(model, random_seed=1)
    >>> idata.posterior.attrs["route"], round(float(idata.posterior["temp"].median()))
    ('importance sampling', 2)
    """
    _validate_draw_count(draws)
    spec = read_model(model)
    idata = sample_posterior(spec, draws, random_seed)
    return finalize_fit(model, idata)


def quap(
    model: bmb.Model, draws: int = 4000, random_seed: int | None = None
) -> xr.DataTree:
    """Approximate a posterior by a normal distribution: Laplace's approximation.

    The normal has the posterior's mode for its mean, and minus the inverse of the
    log posterior's Hessian for its covariance. It lives on the unconstrained scale
    (``log(theta)``, not ``theta``), with the Jacobian included.

    Parameters
    ----------
    model
        A Bambi model of any family, without group-specific terms. The book's families
        may have one grouping factor, with one or two effects, as in ``(x|g)``. Those
        are integrated out, and then drawn exactly, given the other parameters.
    draws
        How many draws to take from the normal, as one chain.
    random_seed
        The same seed gives the same draws.

    Returns
    -------
    xarray.DataTree
        What ``model.fit()`` returns. ``idata.posterior.attrs["quap_error"]`` estimates
        how far off the worst parameter's mean or standard deviation is, in standard
        deviations. It does not depend on the seed. Past 0.5, `quap` warns.

    Raises
    ------
    RuntimeError
        If the posterior has no mode, as when flat priors meet collinear predictors.

    Examples
    --------
    >>> import bambi as bmb
    >>> from monsters import load, ordered_logit, quap
    >>> family = ordered_logit(levels=range(1, 8))
    >>> model = bmb.Model("weighted(response, n) ~ contact", load("trolley"), family)
    >>> idata = quap(model, random_seed=1)
    >>> round(float(idata.posterior["contact"].mean()), 1)
    -0.6
    """
    _validate_draw_count(draws)
    spec = read_model(model)
    idata = fit_laplace(spec, draws, random_seed)
    return finalize_fit(model, idata)


def diagnostics(idata: xr.DataTree) -> pd.DataFrame:
    """A sampled fit's worst R-hat and effective sample sizes, and its divergences.

    Trust a fit whose R-hat is under 1.01, whose effective sample sizes are over 400,
    and which has no divergences. The row is named for the route that gave the draws.

    Examples
    --------
    >>> import bambi as bmb
    >>> from monsters import diagnostics, load, poisson, sample
    >>> model = bmb.Model("art ~ ment", load("biochemists"), poisson())
    >>> diagnostics(sample(model, random_seed=1))["divergences"].to_dict()
    {'importance sampling': 0}
    """
    if "sample_stats" not in idata.children:
        raise ValueError("These diagnostics are for `sample` and NUTS, not for quap.")
    variables = get_parameter_draws(idata).values()
    convergence = compute_convergence(variable.to_numpy() for variable in variables)
    return pd.DataFrame(
        {
            "largest R-hat": round(convergence.r_hat, 3),
            "smallest bulk ESS": int(convergence.bulk_ess),
            "smallest tail ESS": int(convergence.tail_ess),
            "divergences": int(idata.sample_stats["diverging"].sum()),
        },
        index=[idata["posterior"].attrs.get("route", "NUTS")],
    )


def _validate_draw_count(draws: int) -> None:
    if draws < 1:
        raise ValueError(f"`draws` must be at least 1, not {draws}.")
