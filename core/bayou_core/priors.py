"""Conjugate distributions. Each serves as a prior and, once updated, as the posterior."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from bayou_core.errors import BadSetting, brief

Interval = tuple[float, float]


@dataclass(frozen=True)
class Beta:
    """The chance that a flag is 1. As in scipy, `alpha` counts the ones and `beta` the zeros.

    >>> Beta(3, 1).mean
    0.75
    """

    alpha: float
    beta: float

    def __post_init__(self) -> None:
        _check(self, "alpha", "beta")

    @property
    def mean(self) -> float:
        return self.alpha / (self.alpha + self.beta)

    @property
    def mode(self) -> float:
        """The highest point of the density; NaN if it is flat or peaks at both ends."""
        ones, zeros = max(self.alpha - 1, 0.0), max(self.beta - 1, 0.0)
        if ones + zeros > 0:
            return ones / (ones + zeros)
        if max(self.alpha, self.beta) < 1 or self.alpha == self.beta:
            return math.nan
        return float(self.alpha > self.beta)

    def interval(self, mass: float = 0.95) -> Interval:
        """The equal-tailed credible interval."""
        return _interval("beta", mass, self.alpha, self.beta)

    @property
    def log_normaliser(self) -> float:
        return _log_beta([self.alpha, self.beta])


@dataclass(frozen=True)
class NormalInverseGamma:
    """A Gaussian's unknown mean and variance: σ² ~ InverseGamma(alpha, beta), mean ~ N(mu, σ²/kappa).

    `mean`, `mode` and `interval` describe the Gaussian's mean.

    >>> NormalInverseGamma(mu=5, kappa=1, alpha=2, beta=7).variance_mode
    2.0
    """

    mu: float
    kappa: float
    alpha: float
    beta: float

    def __post_init__(self) -> None:
        _check(self, "mu", above=-math.inf)
        _check(self, "kappa", "alpha", "beta")

    @property
    def mean(self) -> float:
        return self.mu

    @property
    def mode(self) -> float:
        return self.mu

    def interval(self, mass: float = 0.95) -> Interval:
        """The equal-tailed credible interval of the mean."""
        return _interval("t", mass, 2 * self.alpha, self.mu, math.sqrt(self.beta / self.alpha / self.kappa))

    @property
    def variance_mode(self) -> float:
        """The variance at the joint mode."""
        return self.beta / (self.alpha + 1.5)

    def variance_interval(self, mass: float = 0.95) -> Interval:
        return _interval("invgamma", mass, self.alpha, 0, self.beta)

    @property
    def predictive(self) -> Any:
        """The distribution of the next value, as a frozen `scipy.stats.t`."""
        from scipy import stats

        return stats.t(2 * self.alpha, self.mu, math.sqrt(self.beta / self.alpha * (1 + 1 / self.kappa)))

    @property
    def log_normaliser(self) -> float:
        return math.lgamma(self.alpha) - self.alpha * math.log(self.beta) - math.log(self.kappa) / 2


@dataclass(frozen=True)
class Hurdle(NormalInverseGamma):
    """A number that is often 0: the chance that it is not, and the Gaussian of the other values."""

    nonzero: Beta


@dataclass(frozen=True)
class Gamma:
    """The rate of a Poisson count: a total of `shape` seen in `rate` events.

    >>> Gamma(6, 2).mode
    2.5
    """

    shape: float
    rate: float

    def __post_init__(self) -> None:
        _check(self, "shape", "rate")

    @property
    def mean(self) -> float:
        return self.shape / self.rate

    @property
    def mode(self) -> float:
        return max(self.shape - 1, 0.0) / self.rate

    def interval(self, mass: float = 0.95) -> Interval:
        """The equal-tailed credible interval."""
        return _interval("gamma", mass, self.shape, 0, 1 / self.rate)

    @property
    def log_normaliser(self) -> float:
        return math.lgamma(self.shape) - self.shape * math.log(self.rate)


@dataclass(frozen=True, init=False)
class Dirichlet:
    """The shares of a feature's categories or words.

    One number is the pseudo-count of every value seen so far. A mapping fixes the values too, and a
    sequence is a mapping from 0, 1, 2 and so on.

    >>> Dirichlet({"card": 3, "cash": 1}).mean
    {'card': 0.75, 'cash': 0.25}
    """

    alpha: float | dict[Hashable, float]

    def __init__(self, alpha: float | Mapping[Any, float] | Sequence[float] = 1.0) -> None:
        if isinstance(alpha, list | tuple):
            alpha = dict(enumerate(alpha))
        if isinstance(alpha, Mapping) and alpha:
            counts = {key: _number("a Dirichlet's pseudo-count", count, 0) for key, count in alpha.items()}
            object.__setattr__(self, "alpha", counts)
        else:
            object.__setattr__(self, "alpha", _number("Dirichlet's alpha", alpha, 0))

    @property
    def counts(self) -> dict[Hashable, float]:
        """The pseudo-count of each value; empty when the values are not fixed."""
        return self.alpha if isinstance(self.alpha, dict) else {}

    @property
    def mean(self) -> dict[Hashable, float]:
        total = sum(self.counts.values())
        return {value: count / total for value, count in self.counts.items()}

    @property
    def mode(self) -> dict[Hashable, float]:
        """Values with a pseudo-count of 1 or less get 0; NaN if all have."""
        excess = {value: max(count - 1, 0.0) for value, count in self.counts.items()}
        total = sum(excess.values()) or math.nan
        return {value: count / total for value, count in excess.items()}

    def interval(self, mass: float = 0.95) -> dict[Hashable, Interval]:
        """The equal-tailed credible interval of each value's share."""
        total = sum(self.counts.values())
        shares = {
            count: Beta(count, total - count).interval(mass) if count < total else (1.0, 1.0)
            for count in set(self.counts.values())
        }
        return {value: shares[count] for value, count in self.counts.items()}

    @property
    def log_normaliser(self) -> float:
        return _log_beta(list(self.counts.values()))


Prior = Beta | NormalInverseGamma | Gamma | Dirichlet


def _check(prior: Prior, *names: str, above: float = 0.0) -> None:
    for name in names:
        value = _number(f"{type(prior).__name__}'s {name}", getattr(prior, name), above)
        object.__setattr__(prior, name, value)


def _number(what: str, value: Any, above: float) -> float:
    if not isinstance(value, Real) or not above < float(value) < math.inf:
        wanted = "a finite number above 0" if above == 0 else "a finite number"
        raise BadSetting(f"{what} must be {wanted}, not {brief(value)}")
    return float(value)


def _interval(distribution: str, mass: float, *parameters: float) -> Interval:
    from scipy import stats  # Takes half a second to import, and scoring never needs it.

    if not 0 < mass < 1:
        raise BadSetting(f"an interval's mass must lie between 0 and 1, such as 0.95, not {mass!r}")
    low, high = getattr(stats, distribution).interval(mass, *parameters)
    return float(low), float(high)


def _log_beta(counts: list[float]) -> float:
    return math.fsum(map(math.lgamma, counts)) - math.lgamma(math.fsum(counts))
