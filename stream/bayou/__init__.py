"""Streaming naive Bayes: learn from Kafka exactly once, and score inside the producer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayou_core.errors import BadEvent, BadModelFile, BadSetting, BayouError, LimitExceeded
from bayou_core.priors import Beta, Dirichlet, Gamma, NormalInverseGamma

if TYPE_CHECKING:
    from bayou import naive_bayes
    from bayou.learner import Learner
    from bayou.producer import Producer
    from bayou.scorer import Scorer
    from bayou.settings import Settings
    from bayou_core.adaptive import AdaptiveNB
    from bayou_core.model import BayesianNB
    from bayou_core.storage import load

__all__ = [
    "AdaptiveNB",
    "BadEvent",
    "BadModelFile",
    "BadSetting",
    "BayesianNB",
    "BayouError",
    "Beta",
    "Dirichlet",
    "Gamma",
    "Learner",
    "LimitExceeded",
    "NormalInverseGamma",
    "Producer",
    "Scorer",
    "Settings",
    "load",
    "naive_bayes",
]

# Imported on first use, so that `bayou --help` waits for neither numba nor Kafka.
_HOMES = {
    "AdaptiveNB": "bayou_core.adaptive",
    "BayesianNB": "bayou_core.model",
    "Learner": "bayou.learner",
    "Producer": "bayou.producer",
    "Scorer": "bayou.scorer",
    "Settings": "bayou.settings",
    "load": "bayou_core.storage",
}


def __getattr__(name: str) -> Any:
    if name == "naive_bayes":
        return import_module("bayou.naive_bayes")
    if name not in _HOMES:
        raise AttributeError(f"module 'bayou' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
