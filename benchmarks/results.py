"""What a run finds, in the form that is printed, saved as JSON and written into the manual."""

import msgspec


class Comparison(msgspec.Struct, tag=True):
    """Bayou's cost and a peer's for the same work. Lower is better, but for a rate."""

    work: str
    ours: float
    peer: str
    theirs: float
    target: float | None = None
    """The least ratio that Bayou aims for."""
    unit: str = "µs"

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs if self.unit.endswith("/s") else self.theirs / self.ours

    @property
    def verdict(self) -> str:
        if self.target is not None and self.ratio >= self.target:
            return "met"
        if self.ratio < 1 and (self.target is None or self.target >= 1):
            return "LOSS"
        return "" if self.target is None else "SHORT"


class Figure(msgspec.Struct, tag=True):
    """A measurement that has no peer."""

    work: str
    value: float
    unit: str
    limit: float | None = None

    @property
    def verdict(self) -> str:
        return "" if self.limit is None else "met" if self.value <= self.limit else "SHORT"


Result = Comparison | Figure


class Run(msgspec.Struct):
    machine: str
    suites: dict[str, list[Result]] = {}
