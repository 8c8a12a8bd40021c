"""What every suite is given: its size, a scratch folder, and a broker."""

import math
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from benchmarks import timing
from benchmarks.results import Comparison
from benchmarks.timing import Work


@dataclass(frozen=True)
class Bench:
    folder: Path
    broker: Callable[[], str]
    """Starts Kafka if need be, and gives its address."""
    scale: float = 1.0
    """Below 1, suites do that share of their work, and their figures are only a guide."""
    data: Path | None = None

    @property
    def brokers(self) -> str:
        return self.broker()

    def size(self, full: int, least: int = 1000) -> int:
        return max(round(full * self.scale), min(full, least))

    def race(self, contenders: Mapping[str, Work], rounds: int, budget: float = math.inf) -> dict[str, float]:
        return timing.race(contenders, self.size(rounds, 1), 0.02 * self.scale, budget)

    def compare(self, work: str, ours: Work, peers: Mapping[str, Work], target: float | None) -> Comparison:
        """Bayou beside the fastest of the peers."""
        costs = self.race({"": ours, **timing.in_contention(peers)}, 7, budget=0.8)
        own = costs.pop("")
        peer = min(costs, key=costs.__getitem__)
        return Comparison(work, own, peer, costs[peer], target)


def fresh_name() -> str:
    """For a topic, a model or a group."""
    return f"bench-{uuid.uuid4().hex[:12]}"
