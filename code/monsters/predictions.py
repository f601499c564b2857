"""The public functions for what a fit implies about the outcome."""

from collections.abc import Hashable, Iterable, Mapping

import bambi as bmb
import pandas as pd
import plotly.graph_objects as go
import xarray as xr

from monsters.bambi_compat import read_fit
from monsters.model.new_data import build_design
from monsters.posterior.contrasts import summarize_effects, validate_summary_options
from monsters.posterior.draws import ParameterDraws
from monsters.posterior.effects import compute_effect_draws
from monsters.posterior.estimability import EstimabilityCheck
from monsters.posterior.predictions import parse_group, predict_quantity
from monsters.posterior.predictive_check import plot_predictive_check
from monsters.posterior.quantities import select_quantity
from monsters.posterior.residuals import compute_residuals
from monsters.settings import warn_user


def expected(
    model: bmb.Model,
    idata: xr.DataTree,
    data: pd.DataFrame | None = None,
    group: str | Mapping[str, str] = "known",
    random_seed: int = 0,
    *,
    of: str = "mean",
) -> xr.DataArray:
    """Draws of the expected outcome, by ``chain``, ``draw`` and row (``__obs__``).

    That is ``(1 - p) lam``, ``trials * pbar``, ``mu``, the mean rating and so on. Text
    ratings score 1, 2, 3 and upwards. It takes the book's families, and Bambi's
    Bernoulli, binomial, beta-binomial, Poisson, negative binomial, their zero-inflated
    and hurdle forms, ``cumulative``, ``sratio`` and Gaussian.

    Parameters
    ----------
    data
        New rows, or by default the rows fitted. They need the predictors, and any
        trials, but no outcome. A row that only the prior determines, such as an empty
        cell of an interaction, gets a warning.
    group
        In a multilevel model, whose outcome it is. ``"known"`` takes each row's own
        group. ``"typical"`` sets the varying effects to zero. ``"population"``
        integrates them out, which gives the mean over all groups, observed or not.
        ``"new"`` draws them from the population: once for each label in the data, or
        just once if the data have no column for the group. A dict such as
        ``{"room": "new"}`` chooses by grouping factor, and leaves the rest ``"known"``.
    random_seed
        For the draws of a new group.
    of
        ``"mean"``, ``"probability"`` or ``"zero"``. For ratings, or a Bernoulli,
        ``"probability"`` is that of each level, along a last dimension ``rating``. With
        trials it is that of a success: the mean divided by the trials. ``"zero"`` is
        the probability that a count is zero, and so is ``"probability"`` for a count
        without trials. The result's ``name`` says which it holds.

    Examples
    --------
    >>> import bambi as bmb
    >>> import pandas as pd
    >>> from monsters import expected, load, ordered_logit, quap
    >>> family = ordered_logit(levels=range(1, 8))
    >>> model = bmb.Model("weighted(response, n) ~ contact", load("trolley"), family)
    >>> rating = expected(model, quap(model), pd.DataFrame({"contact": [0, 1]}))
    >>> rating.mean(["chain", "draw"]).to_numpy().round(1)
    array([4.3, 3.7])
    """
    spec, posterior = read_fit(model, idata)
    quantity = select_quantity(spec, of)
    design = build_design(spec, data, parse_group(spec, group))
    if data is not None:
        check = EstimabilityCheck(spec, quantity)
        if (rows := check.find_inestimable(design).nonzero()[0]).size:
            warn_user(check.describe_row(design, data, rows[0]), UserWarning)
    draws = ParameterDraws(spec, posterior, design, random_seed)
    return predict_quantity(draws, quantity)


def effects(
    model: bmb.Model,
    idata: xr.DataTree,
    predictor: str,
    values: Iterable[Hashable] | None = None,
    of: str = "mean",
    group: str | Mapping[str, str] = "known",
    random_seed: int = 0,
    *,
    by: str | None = None,
    contrast: str = "difference",
    prob: float = 0.89,
    return_draws: bool = False,
) -> pd.DataFrame | xr.DataArray:
    """The outcome averaged over the observations, with `predictor` set to each value.

    The contrasts between those averages are average marginal effects. Everything else
    stays as it was observed, offsets and trials included, and a row of a table counts
    ``n`` times. It takes the same families as `expected`.

    An average that needs an empty cell or an aliased column would rest on the prior
    alone, so it raises an error that names the cell. If `by` leaves some subgroups
    complete, such averages are NaN instead, with a warning.

    Parameters
    ----------
    predictor
        A column of the data that a formula's right side uses.
    values
        By default, every category, or every value if there are at most seven.
        Otherwise the 5.5%, 25%, 50%, 75% and 94.5% points, rounded.
    of
        As for `expected`. The probability of a success is averaged over all the
        trials, so a row counts in proportion to its trials.
    group
        As for `expected`. With ``"new"``, all the observations join one new group, so
        the intervals show how much groups differ.
    random_seed
        For the draws of a new group.
    by
        Any other column of the data. The averages and contrasts are then within the
        rows at each of its values. A number with over 30 values is cut at its
        quartiles.
    contrast
        ``"difference"`` or ``"ratio"``: how each value is compared with the first.
    prob
        The probability inside each equal-tailed interval.
    return_draws
        Return the draws of the averages in place of the table, for any other contrast.

    Returns
    -------
    pandas.DataFrame or xarray.DataArray
        The table is indexed by any `by`, the predictor's value and any ``rating``.
        ``estimate, low, high`` are the posterior mean and its interval.
        ``difference, difference_low, difference_high``, or ``ratio, ratio_low,
        ratio_high``, are the same for the contrast. ``columns.name`` says what was
        averaged, and `figures.intervals` draws the table. Where a few extreme draws
        would dominate a mean, as for a population estimated from few groups, that
        column has medians, and ``columns.name`` says so. The draws have the
        dimensions ``chain``, ``draw`` and those of the index.

    Examples
    --------
    >>> import bambi as bmb
    >>> from monsters import effects, load, ordered_logit, quap
    >>> family = ordered_logit(levels=range(1, 8))
    >>> model = bmb.Model("weighted(response, n) ~ contact", load("trolley"), family)
    >>> effects(model, quap(model), "contact")[["estimate", "difference"]].round(1)
    mean of response  estimate  difference
    contact
    0                      4.3         0.0
    1                      3.7        -0.6

    An interaction on the outcome's scale is a difference of differences:

    >>> formula = "weighted(response, n) ~ contact * intention"
    >>> model = bmb.Model(formula, load("trolley"), family)
    >>> idata = quap(model, random_seed=1)
    >>> draws = effects(model, idata, "contact", by="intention", return_draws=True)
    >>> round(float(draws.diff("contact").diff("intention").mean()), 1)
    -1.2
    """
    spec, posterior = read_fit(model, idata)
    validate_summary_options(contrast, prob)
    quantity = select_quantity(spec, of)
    modes = parse_group(spec, group)
    draws = compute_effect_draws(
        spec, posterior, predictor, values, quantity, by, modes, random_seed
    )
    if return_draws:
        return draws
    return summarize_effects(draws, predictor, contrast, prob)


def predictive_check(
    model: bmb.Model,
    idata: xr.DataTree,
    by: str | None = None,
    group: str | Mapping[str, str] = "known",
    random_seed: int = 0,
) -> go.Figure:
    """A posterior predictive check: the data beside 400 replicated data sets.

    Ratings get the number at each level, with the replicates' 89% interval. Counts
    get a rootogram, shaded where 89% of the replicates' bars would end; large counts
    are binned. Successes out of varying trials get each row's proportion, or with
    over 30 rows, the number of rows in bins of it. A Gaussian outcome is binned too.
    A row of a table counts ``n`` times.
    It takes the same families as `expected`.

    Parameters
    ----------
    by
        Any column of the data, in the model or not. Each of its values gets a panel,
        and a number with over 30 values is cut at its quartiles. With more than six
        groups, or few observations in each, the figure shows each group's mean.
    group
        As for `expected`, except that replicated data have no ``"population"``.
    random_seed
        For the replicated data.

    Examples
    --------
    >>> import bambi as bmb
    >>> from monsters import load, ordered_logit, predictive_check, quap
    >>> model = bmb.Model("rating ~ temp", load("wine"), ordered_logit(range(1, 6)))
    >>> fig = predictive_check(model, quap(model), by="contact")
    >>> fig.data[1].name, fig.data[1].y
    ('Observed', (4, 14, 13, 3, 2))
    """
    spec, posterior = read_fit(model, idata)
    return plot_predictive_check(
        spec, posterior, by, parse_group(spec, group), random_seed
    )


def compute_quantile_residuals(
    model: bmb.Model, idata: xr.DataTree, random_seed: int = 0
) -> pd.Series:
    """Randomized quantile residuals, which are uniform on (0, 1) if the model is right.

    Each is a random point between ``F(y - 1)`` and ``F(y)``, where ``F`` is the fitted
    cumulative distribution function of its row. Plot them against a predictor or the
    fitted mean. A curve suggests a missing term, and too many near both 0 and 1 suggest
    over-dispersion. ``scipy.stats.norm.ppf`` turns them into normal scores.

    ``F`` is taken at the posterior mean, or the median for a parameter such as
    ``alpha``. A multilevel model uses one random draw instead, since its groups' means
    are too close to their own observations. For a Gaussian outcome, or a large data
    set of counts that average over 1,000, ``F`` is estimated from 1,000 replicates.
    It takes the same families as `expected`.

    Parameters
    ----------
    random_seed
        A pattern that disappears with another seed is noise.

    Returns
    -------
    pandas.Series
        Indexed like the data. A row of a table appears ``n`` times, so
        ``model.data.loc[residuals.index]`` has the row of each residual.

    Examples
    --------
    Under a Poisson model, far more than 10% of the hurricanes are in the outer 10%:

    >>> import bambi as bmb
    >>> from monsters import compute_quantile_residuals, load, poisson, quap
    >>> model = bmb.Model("deaths ~ mf", load("hurricanes"), poisson())
    >>> residuals = compute_quantile_residuals(model, quap(model, random_seed=1))
    >>> round(float(1 - residuals.between(0.05, 0.95).mean()), 1)
    0.9
    """
    spec, posterior = read_fit(model, idata)
    return compute_residuals(spec, posterior, random_seed)
