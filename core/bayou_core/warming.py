"""Compiles a family's scoring kernels, or loads them from the cache, ahead of their first use."""

from functools import cache

import numpy as np

from bayou_core import posterior
from bayou_core.encoding import encode, encode_one
from bayou_core.spec import Spec
from bayou_core.statistics import Statistics


@cache
def warm(family: str) -> None:
    spec = Spec(default_kind=family)
    statistics = Statistics(spec)
    statistics.column("any")
    statistics.family(family).add_feature(0)
    posterior.probabilities_one(
        statistics, posterior.log_likelihoods_one(statistics, encode_one(spec, {0: 1}))
    )
    for order in ("C", "F"):
        batch = encode(spec, 2, matrix=([0, 1], np.ones((2, 2), order=order)))
        posterior.probabilities(statistics, posterior.log_likelihoods(statistics, batch))
