"""A small posterior by importance sampling, with none of the book's code."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import optimize, special, stats

DRAW_COUNT = 20_000


def sample_by_importance(log_density, start):
    """The `draws` and `log_evidence` of a density that takes a point in each row."""
    rng = np.random.default_rng(0)

    def compute_logp(points):
        """SciPy's distributions lose their accuracy far out, where there is no mass."""
        is_in_range = np.abs(points).max(axis=1) < 20
        with np.errstate(all="ignore"):
            logp = np.nan_to_num(log_density(points), nan=-1e9, neginf=-1e9)
        return np.where(is_in_range, logp, -1e9)

    location = optimize.minimize(lambda point: -compute_logp(point[None])[0], start).x
    steps = 0.01 * np.eye(len(location))
    second_differences = [
        sum(
            a * b * compute_logp(location + a * step + b * steps)
            for a in (1, -1)
            for b in (1, -1)
        )
        for step in steps
    ]
    covariance = -np.linalg.inv(second_differences) * 0.02**2
    # The first round only adapts the proposal.
    for size in (DRAW_COUNT // 5, DRAW_COUNT):
        proposal = stats.multivariate_t(location, covariance, df=6)
        points = proposal.rvs(size, random_state=rng)
        log_weights = compute_logp(points) - proposal.logpdf(points)
        weights = special.softmax(log_weights)
        location = weights @ points
        covariance = np.cov(points.T, aweights=weights)
    assert 1 / (weights @ weights) > 4000
    return SimpleNamespace(
        draws=rng.choice(points, DRAW_COUNT, p=weights),
        log_evidence=special.logsumexp(log_weights) - np.log(DRAW_COUNT),
    )


def assert_same_moments(actual, expected):
    """Means within a tenth of a standard deviation, and those within 10%."""
    actual = np.ravel(actual)
    assert actual.mean() == pytest.approx(expected.mean(), abs=expected.std() / 10)
    assert actual.std() == pytest.approx(expected.std(), rel=0.1)
