"""The interface of a family: a log-probability, a sampler and a mean."""

from collections.abc import Callable, Hashable, Mapping
from enum import Enum, auto
from typing import NamedTuple

import bambi as bmb
import numpy as np
import pandas as pd
import pytensor.tensor as pt
from numpy.typing import ArrayLike, NDArray
from pytensor.tensor import TensorVariable as Tensor
from scipy import special

from monsters.arrays import FloatArray, IntArray
from monsters.numpy_backend import evaluate_function
from monsters.numpy_backend.special import compute_sigmoid

#: Replaces a probability or a difference that has rounded to zero, before a log.
TINY = 1e-300
#: The largest magnitude of a fixed parameter on its link scale. Its exp is finite.
MAX_LINK_VALUE = 300

#: Arrays by parameter name.
type Parameters = dict[str, NDArray]


class Link(NamedTuple):
    """A link function in PyTensor and in NumPy, and its inverse."""

    name: str
    symbolic: Callable[[Tensor], Tensor]
    forward: Callable[[NDArray], NDArray]
    inverse: Callable[[NDArray], NDArray]

    def __reduce__(self) -> str:
        """Pickle by reference, since the constants below are compared by identity."""
        return self.name.upper()


LOG = Link("log", pt.log, np.log, np.exp)
LOGIT = Link("logit", pt.special.logit, special.logit, compute_sigmoid)
IDENTITY = Link("identity", pt.as_tensor, np.asarray, np.asarray)


class Parameter(NamedTuple):
    """A family's parameter. `name` is its keyword in `pmf`, `draw` and `mean`."""

    name: str
    link: Link

    @property
    def logp_keyword(self) -> str:
        """Its keyword in `logp`, which takes it on the link scale: `log_lam`."""
        if self.link is IDENTITY:
            return self.name
        return f"{self.link.name}_{self.name}"


class Support(Enum):
    COUNT = auto()
    #: A finite set of levels, ordered or not.
    LEVELS = auto()
    CONTINUOUS = auto()
    #: A user's own distribution for Bambi, which may be discrete or continuous.
    UNKNOWN = auto()


class BaseFamily:
    """What criteria and predictions need from any family, the book's or Bambi's.

    Parameters reach it under Bambi's names, on the link scale. `apply_inverse_links`
    turns them into the keywords of `mean`, `pmf`, `probabilities` and `draw_codes`.
    """

    name: str
    support: Support
    #: Bambi's name for the parameter that the main formula predicts.
    parent: str
    needs_trials = False
    #: With `Support.LEVELS`, the outcomes, and the score of each one in a mean.
    levels: list[Hashable]
    scores: NDArray
    #: The number of arrays of one block's size that `compute_log_likelihood` holds.
    memory_factor = 1

    @property
    def zero_key(self) -> str | None:
        """Bambi's name for the parameter of any zero inflation or hurdle."""
        return "p" if self.name.startswith(("zero_inflated_", "hurdle_")) else None

    def apply_link(self, key: str, value: ArrayLike) -> NDArray:
        """Put a parameter that has no formula on the scale that the family takes."""
        raise NotImplementedError

    def apply_inverse_links(self, linked: Parameters) -> Parameters:
        raise NotImplementedError

    def compute_log_likelihood(
        self, y: NDArray, linked: Parameters, **covariates: IntArray
    ) -> FloatArray:
        """The log-likelihood of the encoded outcomes `y`, by draw and row."""
        raise NotImplementedError

    def pmf(self, y: ArrayLike, **parameters: ArrayLike) -> FloatArray:
        raise NotImplementedError

    def probabilities(self, **parameters: NDArray) -> FloatArray:
        """With `Support.LEVELS`, the probability of each, along a new first axis."""
        raise NotImplementedError

    def mean(self, **parameters: ArrayLike) -> FloatArray:
        raise NotImplementedError

    def draw_codes(self, rng: np.random.Generator, **parameters: ArrayLike) -> NDArray:
        """Simulate an encoded outcome for each element of the parameters."""
        raise NotImplementedError

    def decode(self, codes: NDArray) -> NDArray:
        return codes


class Family(bmb.Family, BaseFamily):
    """A Bambi family whose log-probability is written once, in PyTensor.

    NUTS, `quap`, the criteria and `pmf` all evaluate that one function, `logp`. It
    takes parameters on the scale of their link (`log_lam`, `logit_p`), because a
    probability such as 1 - 1e-20 cannot be stored but its log-odds can.
    """

    logp: Callable[..., Tensor]
    #: The parameters under Bambi's names, the main one first.
    parameters: dict[str, Parameter]
    #: The dtype in which `logp` takes `y` and the covariates.
    data_dtype: type = float

    def pmf(self, y: ArrayLike, **parameters: ArrayLike) -> FloatArray:
        """The probability of `y`, given the parameters by name.

        Examples
        --------
        >>> from monsters import poisson
        >>> poisson().pmf([0, 1, 2], lam=1).round(3)
        array([0.368, 0.368, 0.184])
        """
        return np.exp(self.logpmf(y, **parameters))

    def logpmf(self, y: ArrayLike, **parameters: ArrayLike) -> FloatArray:
        """The log-probability of `y`, broadcasting as SciPy's `logpmf` does.

        Examples
        --------
        >>> from monsters import poisson
        >>> poisson().logpmf(0, lam=[1, 2])
        array([-1., -2.])
        """
        raise NotImplementedError

    def draw(self, rng: np.random.Generator, **parameters: ArrayLike) -> NDArray:
        """Simulate an outcome for each element of the parameters, named as in `pmf`.

        Examples
        --------
        >>> import numpy as np
        >>> from monsters import ordered_logit
        >>> family = ordered_logit(["no", "yes"])
        >>> family.draw(np.random.default_rng(1), phi=[-9, 9], threshold=[0]).tolist()
        ['no', 'yes']
        """
        return self.decode(self.draw_codes(rng, **parameters))

    def mean(self, **parameters: ArrayLike) -> FloatArray:
        """The expected outcome for each element of the parameters.

        Examples
        --------
        >>> from monsters import zero_inflated_poisson
        >>> zero_inflated_poisson().mean(lam=[1, 2], p=0.5)
        array([0.5, 1. ])
        """
        raise NotImplementedError

    def encode(self, column: pd.Series) -> IntArray:
        """The outcome as integers: a count as it is, a rating as its index from 0.

        Examples
        --------
        >>> import pandas as pd
        >>> from monsters import ordered_logit
        >>> ordered_logit(["low", "high"]).encode(pd.Series(["High", "low"]))
        array([1, 0])
        """
        raise NotImplementedError

    def decode(self, codes: NDArray) -> NDArray:
        """The inverse of `encode`: outcomes on the data's own scale.

        Examples
        --------
        >>> from monsters import ordered_logit
        >>> ordered_logit(["low", "high"]).decode([1, 0]).tolist()
        ['high', 'low']
        """
        return codes

    def apply_link(self, key: str, value: ArrayLike) -> NDArray:
        """Apply a parameter's link. A limit such as p = 0 gives `MAX_LINK_VALUE`."""
        link = self.parameters[key].link
        with np.errstate(all="ignore"):
            linked = link.forward(np.asarray(value, dtype=float))
        if link is IDENTITY:
            return linked
        if np.isnan(linked).any():
            raise ValueError(f"{key!r} is out of range: it has no {link.name}.")
        linked = np.minimum(linked, MAX_LINK_VALUE)
        return np.where(linked == -np.inf, -MAX_LINK_VALUE, linked)

    def apply_inverse_links(self, linked: Parameters) -> Parameters:
        return {
            parameter.name: parameter.link.inverse(linked[key])
            for key, parameter in self.parameters.items()
            if key in linked
        }

    def rename_for_logp[T](self, linked: Mapping[str, T]) -> dict[str, T]:
        """Replace Bambi's parameter names by the keywords of `logp`."""
        return {self.parameters[key].logp_keyword: linked[key] for key in linked}

    def cast_data(self, **data: NDArray) -> Parameters:
        """`y` and the covariates, in the dtype that `logp` takes."""
        return {name: np.asarray(data[name], self.data_dtype) for name in data}

    def compute_log_likelihood(
        self, y: NDArray, linked: Parameters, **covariates: IntArray
    ) -> FloatArray:
        data = self.cast_data(y=y, **covariates)
        return evaluate_function(self.logp, **data, **self.rename_for_logp(linked))

    def _convert_pmf_arguments(self, arguments: Mapping[str, ArrayLike]) -> Parameters:
        """Turn the keywords of `pmf` into those of `logp`."""
        converted = {name: np.asarray(arguments[name], float) for name in arguments}
        for key, parameter in self.parameters.items():
            if parameter.name in converted:
                value = converted.pop(parameter.name)
                converted[parameter.logp_keyword] = self.apply_link(key, value)
        return converted
