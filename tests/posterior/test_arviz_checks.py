"""ArviZ's LOO-PIT and its check of a statistic read a fit from every route."""

import arviz as az
import numpy as np
import pytest
from cases import build_simulated_model, fit_by_nuts, simulate_data
from pytest import approx

from monsters import quap, sample

ROUTES = {
    "quap": lambda model: quap(model, 400, random_seed=1),
    "sample": lambda model: sample(model, 400, random_seed=1),
    "nuts": lambda model: fit_by_nuts(model),
}


def count_zeros(y, axis=None):
    return np.sum(y == 0, axis=axis)


@pytest.mark.parametrize(
    ("family_name", "route"),
    [
        ("zip", "quap"),
        ("ordered", "sample"),
        ("beta_binomial", "sample"),
        pytest.param("gamma_poisson", "nuts", marks=pytest.mark.compiles),
    ],
)
def test_arviz_plots_loo_pit_and_a_statistic(family_name, route):
    data = simulate_data(family_name, 60).assign(n=1 + np.arange(60) % 2)
    outcome = "p(y, trials)" if family_name == "beta_binomial" else "y"
    model = build_simulated_model(
        family_name, data, left_side=f"weighted({outcome}, n)"
    )
    idata = ROUTES[route](model)
    model.predict(idata, kind="response", random_seed=1)
    model.compute_log_likelihood(idata)
    (pit,) = az.loo_pit(idata).values()
    assert pit.size == data["n"].sum()
    assert float(pit.mean()) == approx(0.5, abs=0.06)
    assert az.plot_loo_pit(idata, backend="plotly").viz["figure"].item().data
    # The largest rating is the same in every replicate, and no rating is zero.
    for statistic in ["std"] if family_name == "ordered" else ["max", count_zeros]:
        plot = az.plot_ppc_tstat(idata, t_stat=statistic, backend="plotly")
        assert plot.viz["figure"].item().data
