"""Why a model prefers one class to another."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayou_core.columns import Floats
from bayou_core.errors import BadSetting, brief


@dataclass(frozen=True)
class Explanation:
    """`log_odds` is log(P(label | x) / P(against | x)), and equals `prior` plus the sum of `features`."""

    label: Any
    against: Any
    log_odds: float
    prior: float
    features: dict[Hashable, float]
    """Each feature's share, the largest in size first. A positive one speaks for `label`."""

    @classmethod
    def of(
        cls, labels: Sequence[Any], prior: Floats, terms: Mapping[Hashable, Floats], label: Any, against: Any
    ) -> Self:
        """From log terms per class. The likeliest class and its nearest rival stand in for None."""
        joint = sum(terms.values(), prior)
        if len(labels) and not np.isfinite(joint).any():
            joint, terms = prior, {}
        ranked = [labels[column] for column in np.argsort(-joint, kind="stable")]
        for chosen in (label, against):
            if chosen is not None and chosen not in labels:
                raise BadSetting(f"the model has no class {brief(chosen)}")
        label = next((other for other in ranked if other != against), against) if label is None else label
        against = next((other for other in ranked if other != label), label) if against is None else against
        if not labels:
            return cls(None, None, 0.0, 0.0, {})
        pro, con = labels.index(label), labels.index(against)

        def odds(logs: Floats) -> float:
            return 0.0 if logs[pro] == logs[con] else float(logs[pro] - logs[con])

        shares = sorted(((name, odds(logs)) for name, logs in terms.items()), key=lambda item: -abs(item[1]))
        return cls(label, against, odds(joint), odds(prior), dict(shares))

    def __str__(self) -> str:
        rows = [*self.features.items(), ("(class prior)", self.prior), ("log odds", self.log_odds)]
        width = max(len(str(name)) for name, _ in rows)
        lines = [f"{name!s:<{width}}  {share:+9.3f}" for name, share in rows]
        return "\n".join([f"{self.label!r} against {self.against!r}", *lines])
