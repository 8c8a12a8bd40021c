"""Tables of how well a model predicts, from `report.metrics`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from bayou.cli.terminal import count, percent, shorten, table, text

if TYPE_CHECKING:
    from rich.console import RenderableType

CLASSES = 12
Measured = Mapping[str, Any]


def score_table(models: Mapping[str, Measured], baselines: Iterable[Sequence[str]] = ()) -> "RenderableType":
    """Models on the same events, above what needs no model."""
    first = next(iter(models.values()))
    majority = "always the majority", percent(first["baseline_accuracy"]), f"{first['baseline_log_loss']:.3f}"
    rows: list[Sequence[object]] = [
        (name, percent(each["accuracy"]), f"{each['log_loss']:.3f}", f"{each['calibration_error']:.3f}")
        for name, each in models.items()
    ]
    rows += [[text(cell, "dim") for cell in row] for row in (majority, *baselines)]
    return table(["", ">accuracy", ">log loss", ">calibration error"], rows)


def class_table(measured: Measured, weights: Mapping[str, float] | None = None) -> "RenderableType":
    """The commonest classes, by `weights` or else by the events scored."""
    classes = measured.get("classes", {})
    rates = ["precision", "recall"] if classes else []
    weights = weights or {label: each["support"] for label, each in classes.items()}
    labels, total = sorted(weights, key=lambda label: -weights[label]), sum(weights.values()) or 1.0
    rows: list[Sequence[object]] = [
        (
            shorten(label, 32),
            f"{weights[label]:,.0f}" if weights[label] >= 1 else f"{weights[label]:.2g}",
            percent(weights[label] / total),
            *(percent(classes.get(label, {}).get(key)) for key in rates),
        )
        for label in labels[:CLASSES]
    ]
    if rest := labels[CLASSES:]:
        weight = sum(map(weights.__getitem__, rest))
        rows.append([text(count(len(rest), "more class"), "dim"), f"{weight:,.0f}", percent(weight / total)])
    return table(["class", ">events", ">share", *(f">{rate}" for rate in rates)], rows)
