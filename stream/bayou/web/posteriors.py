"""A feature's report, as curves and intervals to draw."""

import heapq
import math
from collections.abc import Hashable, Iterable, Mapping
from itertools import chain, zip_longest
from typing import Any

import numpy as np
from scipy import stats

from bayou import report
from bayou.report import Ranked, Report
from bayou.served import spell
from bayou_core.model import BayesianNB

POINTS = 60
VALUES = 6
"""The categories or words drawn for one feature."""
_NEAR, _FAR = 0.002, 0.998
_NO_SPREAD = 1e-150
"""Values that are all alike get the least variance that a float can hold."""

_MEANINGS = {
    "gaussian": "Student-t predictive; 95% interval of the mean",
    "lognormal": "Student-t predictive of the log; 95% interval of its mean",
    "hurdle": "Student-t predictive where not 0; 95% interval of the mean",
    "bernoulli": "Beta posterior of the chance of 1, with its 95% interval",
    "poisson": "Gamma posterior of the rate, with its 95% interval",
    "categorical": "Share of a value in each class, with its 95% interval",
    "text": "Share of a word in each class, with its 95% interval",
}


def drawing(model: BayesianNB, ranked: Ranked, features: int) -> Report:
    """For each class a density with its interval, or for categories an interval each, and a typical value."""
    feature = report.feature(model, ranked, features)
    kind, posteriors = ranked.kind, feature["posteriors"]
    head = {"name": feature["name"], "kind": kind, "bits": ranked.bits, "meaning": _MEANINGS[kind]}
    if ranked.telling is not None:
        return head | _values(model, ranked, ranked.telling)
    head["typical"] = {label: _typical(kind, posterior) for label, posterior in posteriors.items()}
    if all((each.get("spread") or 1.0) < _NO_SPREAD for each in posteriors.values()):
        if kind != "hurdle":
            return head | {"note": "It has had only one value, so it is left out of predictions."}
        kind, posteriors = "bernoulli", {label: each["nonzero"] for label, each in posteriors.items()}
        head["meaning"] = "Beta posterior of the chance that it is not 0"
    curves = [_curve(label, posterior) for label, posterior in posteriors.items()]
    return head | {"curves": curves, "range": _range(kind, list(posteriors.values()))}


def _typical(kind: str, posterior: Report) -> float:
    mean: float = posterior["mean"]
    if kind == "hurdle" and posterior["nonzero"]["mean"] < 0.5:
        return 0
    if kind in ("bernoulli", "poisson"):
        return round(mean)
    if kind == "lognormal":
        return float(f"{math.exp(min(mean, 700.0)):.4g}")
    return round(mean, min(15, 2 - math.floor(math.log10(posterior["spread"] or 1.0))))


def _family(posterior: Report) -> tuple[Any, tuple[float, ...]]:
    if posterior["family"] == "Beta":
        return stats.beta, (posterior["alpha"], posterior["beta"])
    if posterior["family"] == "Gamma":
        return stats.gamma, (posterior["shape"], 0.0, 1 / posterior["rate"])
    scale = math.sqrt(posterior["beta"] / posterior["alpha"] * (1 + 1 / posterior["kappa"]))
    return stats.t, (2 * posterior["alpha"], posterior["mu"], scale)


def _curve(label: str, posterior: Report) -> Report:
    family, parameters = _family(posterior)
    with np.errstate(all="ignore"):
        # Each class has a grid of its own, so that a narrow peak is drawn as well as a wide one.
        x = np.linspace(family.ppf(_NEAR, *parameters), family.ppf(_FAR, *parameters), POINTS)
        x = (x[1:] + x[:-1]) / 2  # a Beta or a Gamma may have a pole at its end
        if family is stats.t:  # with few events the tails are so long that an even grid would miss the peak
            reach = math.asinh(min(family.ppf(_FAR, parameters[0]), 50.0))
            x = parameters[1] + parameters[2] * np.sinh(np.linspace(-reach, reach, POINTS + 1))
        density = family.pdf(x, *parameters)
    curve = {"label": label, "x": x.tolist(), "y": [float(f"{y:.4g}") for y in density.tolist()]}
    nonzero = {"nonzero": posterior["nonzero"]["mean"]} if "nonzero" in posterior else {}
    return curve | {"mean": posterior["mean"], "interval": posterior["interval"]} | nonzero


def _range(kind: str, posteriors: list[Report]) -> list[float] | None:
    """Where the bulk of each Student-t lies. A Beta or a Gamma is shown whole."""
    if kind in ("bernoulli", "poisson") or not posteriors:
        return None
    ends = [each["mean"] + side * 3.2 * (each["spread"] or 0.0) for each in posteriors for side in (-1, 1)]
    return [min(ends), max(ends)] if min(ends) < max(ends) else None


def _values(model: BayesianNB, ranked: Ranked, telling: Mapping[Hashable, Iterable[Hashable]]) -> Report:
    """Every class's share of the values that tell the classes apart. One share of a Dirichlet is a Beta."""
    name, kind = ranked.name, ranked.kind
    if model.statistics(name, kind=kind).folded:
        return {"note": "It has too many values to keep apart, so they are hashed.", "typical": {}}
    posteriors = {label: model.posterior(name, label, kind=kind).counts for label in telling}
    commonest = {label: heapq.nlargest(VALUES, each, key=each.get) for label, each in posteriors.items()}
    # Each class's most telling value comes first, then each one's second; then come the commonest.
    turns = chain(zip_longest(*telling.values()), zip_longest(*commonest.values()))
    values = [value for value in dict.fromkeys(chain.from_iterable(turns)) if value is not None][:VALUES]
    shares, typical = [], {}
    for label, counts in posteriors.items():
        alpha, total = np.array([counts[value] for value in values]), sum(counts.values())
        low, high = stats.beta.interval(0.95, alpha, np.maximum(total - alpha, 1e-9 * total))
        figures = np.stack([alpha / (total or 1.0), low, high], axis=1).tolist()
        shares.append({"label": spell(label), "estimates": figures})
        words = telling[label] if kind == "text" else commonest[label][:1]
        typical[spell(label)] = " ".join(map(spell, words))
    return {"values": list(map(spell, values)), "shares": shares, "typical": typical}
