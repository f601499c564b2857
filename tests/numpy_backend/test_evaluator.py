"""A graph gives the same values in NumPy as it does in PyTensor or SciPy."""

import numpy as np
import pytensor.tensor as pt
import pytest
from scipy import special

from monsters.numpy_backend import evaluate_function

POSITIVE_VALUES = np.r_[np.geomspace(1e-200, 1e32, 3000), np.linspace(0.01, 20, 3000)]
# An array with one value this large goes whole to SciPy, so it is a case of its own.
LARGE_VALUES = np.geomspace(1e-200, 1e39, 3000)
REAL_VALUES = np.r_[-np.inf, np.linspace(-690, 690, 3001), np.inf]


@pytest.mark.parametrize(
    ("symbolic", "reference_function", "x", "tolerance"),
    [
        (pt.erfcx, special.erfcx, POSITIVE_VALUES, 0),
        (pt.erfcx, special.erfcx, LARGE_VALUES, 0),
        (pt.softplus, lambda x: np.logaddexp(0, x), REAL_VALUES, 1e-300),
        (pt.sigmoid, special.expit, REAL_VALUES, 0),
    ],
)
def test_special_functions(symbolic, reference_function, x, tolerance):
    actual = evaluate_function(lambda x: symbolic(x), x=x)
    np.testing.assert_allclose(
        actual, reference_function(x), rtol=1e-13, atol=tolerance
    )
