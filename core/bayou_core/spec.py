"""What a user declares about a model, checked once."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import astuple, dataclass, field
from datetime import timedelta
from functools import cached_property
from numbers import Real
from typing import Any, Self

from bayou_core import limits
from bayou_core.errors import BadSetting, brief
from bayou_core.priors import Beta, Dirichlet, Gamma, NormalInverseGamma, Prior

KINDS: dict[str, type[Prior] | None] = {
    "gaussian": NormalInverseGamma,
    "bernoulli": Beta,
    "categorical": Dirichlet,
    "text": Dirichlet,
    "poisson": Gamma,
    "lognormal": NormalInverseGamma,
    "ignore": None,
}
"""Each kind and its conjugate prior. A prior on its own implies the first kind that takes it."""

INFERENCES = ("predictive", "map", "mle")
_PRIORS = {prior.__name__: prior for prior in KINDS.values() if prior}


@dataclass(frozen=True)
class Spec:
    """A model's settings. The two defaults apply to every feature that `kinds` and `priors` omit.

    >>> Spec(priors={"new_device": Beta(1, 9)}).kind("new_device")
    'bernoulli'
    """

    kinds: Mapping[Any, str] = field(default_factory=dict)
    priors: Mapping[Any, Prior] = field(default_factory=dict)
    class_prior: float = 1.0
    inference: str = "predictive"
    half_life: float | timedelta | None = None
    default_kind: str | None = None
    default_prior: Prior | None = None

    def __post_init__(self) -> None:
        for name in ("kinds", "priors"):
            if not isinstance(getattr(self, name), Mapping):
                raise BadSetting(f"{name} must be a dict keyed by feature, not {brief(getattr(self, name))}")
            object.__setattr__(self, name, dict(getattr(self, name)))
        if self.inference not in INFERENCES:
            raise BadSetting(f"inference must be one of {', '.join(INFERENCES)}, not {brief(self.inference)}")
        if not isinstance(self.class_prior, Real) or not 0 <= self.class_prior <= limits.WEIGHT:
            raise BadSetting(f"class_prior must be a pseudo-count, 0 or more, not {brief(self.class_prior)}")
        object.__setattr__(self, "class_prior", float(self.class_prior))
        self._check_half_life()
        for name, kind in self.kinds.items():
            if not isinstance(kind, str) or kind not in KINDS:
                raise BadSetting(f"{brief(name)}: no kind is called {brief(kind)}; use {', '.join(KINDS)}")
        for name, prior in self.priors.items():
            self._check_prior(name, prior)

    def _check_half_life(self) -> None:
        span: object = self.half_life
        if isinstance(span, Real) and not isinstance(span, bool) and 0 < float(span) < math.inf:
            object.__setattr__(self, "half_life", float(span))
        elif span is not None and not (isinstance(span, timedelta) and span > timedelta(0)):
            raise BadSetting(f"half_life must be a positive number of events or timedelta, not {brief(span)}")

    def _check_prior(self, name: Hashable, prior: Prior) -> None:
        if type(prior) not in _PRIORS.values():
            raise BadSetting(f"{brief(name)}: a prior is one of {', '.join(_PRIORS)}, not {brief(prior)}")
        if name in self.kinds and (wanted := KINDS[self.kinds[name]]) is not type(prior):
            takes = f"a {wanted.__name__} prior" if wanted else "no prior"
            raise BadSetting(f"{brief(name)}: kind {self.kinds[name]!r} takes {takes}, not {brief(prior)}")
        values = [*prior.counts.values()] if isinstance(prior, Dirichlet) and prior.counts else astuple(prior)
        if isinstance(prior, NormalInverseGamma):
            sane = abs(prior.mu) <= limits.MAGNITUDE and prior.beta <= limits.MAGNITUDE**2
            values = [prior.kappa, prior.alpha] if sane else [math.inf]
        if not all(1 / limits.WEIGHT <= value <= limits.WEIGHT for value in values):
            raise BadSetting(f"{brief(name)}: {brief(prior)} is too extreme to compute with")
        counts = values[:1] if isinstance(prior, Gamma) else values
        if self.inference == "map" and not isinstance(prior, NormalInverseGamma) and min(counts) < 1:
            raise BadSetting(
                f"{brief(name)}: MAP is undefined under {brief(prior)}, whose density has no finite peak; "
                "raise each pseudo-count to 1 or more, or use inference='predictive'"
            )

    @cached_property
    def declared(self) -> dict[Hashable, str]:
        """The kind of each feature that has a kind or a prior."""
        implied = {prior: kind for kind, prior in reversed(KINDS.items())}
        return {name: implied[type(prior)] for name, prior in self.priors.items()} | dict(self.kinds)

    @cached_property
    def flags(self) -> list[Hashable]:
        return [name for name, kind in self.declared.items() if kind == "bernoulli"]

    def kind(self, name: Hashable) -> str | None:
        """None when each value's type decides."""
        return self.declared.get(name, self.default_kind)

    def prior(self, name: Hashable) -> Prior | None:
        return self.priors.get(name, self.default_prior)

    def plain(self) -> dict[str, Any]:
        """As JSON can hold it, whatever order it was declared in."""
        timed = isinstance(self.half_life, timedelta)
        return {
            "kinds": sorted(([name, kind] for name, kind in self.kinds.items()), key=repr),
            "priors": sorted(([name, *_plain_prior(prior)] for name, prior in self.priors.items()), key=repr),
            "class_prior": self.class_prior,
            "inference": self.inference,
            "half_life": {"seconds": self.half_life_span} if timed else self.half_life,
        }

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Self:
        half_life = plain["half_life"]
        return cls(
            {hashable(name): kind for name, kind in plain["kinds"]},
            {hashable(name): _prior(kind, values) for name, kind, values in plain["priors"]},
            plain["class_prior"],
            plain["inference"],
            timedelta(seconds=half_life["seconds"]) if isinstance(half_life, dict) else half_life,
        )

    @property
    def half_life_span(self) -> float | None:
        """The half-life in the model's own unit of time: events or seconds."""
        return self.half_life.total_seconds() if isinstance(self.half_life, timedelta) else self.half_life


def hashable(key: Any) -> Hashable:
    """A label, name or token as it was before JSON turned its tuples into lists."""
    return tuple(map(hashable, key)) if isinstance(key, list) else key


def _plain_prior(prior: Prior) -> tuple[str, list[Any]]:
    if isinstance(prior, Dirichlet) and prior.counts:
        return "Dirichlet", [sorted(map(list, prior.counts.items()), key=repr)]
    return type(prior).__name__, list(astuple(prior))


def _prior(kind: str, values: list[Any]) -> Prior:
    if isinstance(values[0], list):
        return Dirichlet({hashable(value): count for value, count in values[0]})
    return _PRIORS[kind](*values)
