"""`bayou inspect`: what a model has learned, and how well it predicts."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any

from bayou.cli.meter import meter
from bayou.cli.options import AsJson, Connection, ModelOrFile, as_flags, model_file, option
from bayou.cli.quality import class_table
from bayou.cli.terminal import bar, count, heading, percent, shorten, show, span, table, text, write_json
from bayou.settings import Settings

if TYPE_CHECKING:
    from rich.console import RenderableType

    from bayou.report import Report

_RANKED = 20
_NOTES = 20
_LATE = {
    "pending": "events pending",
    "expired": "expired",
    "repeated": "repeated",
    "labels": "labels read",
    "unmatched": "unmatched",
    "corrected": "corrected",
    "uncorrected": "corrections not applied",
}
_SHORT = {"NormalInverseGamma": "NIG"}
_MEANS = {"bernoulli": "share of 1", "poisson": "rate", "lognormal": "mean log", "hurdle": "else mean"}


def inspect_model(
    model: ModelOrFile,
    connection: Connection,
    top: Annotated[int, option("--top", "N", "Show the posteriors of N features (default 5).", min=0)] = 5,
    as_json: AsJson = False,
) -> None:
    """Show what a model has learned, and how well it predicts.

    Its state and settings, live quality, the most telling features with their priors and posteriors, and
    advice on fields that are probably read in the wrong way.

    Examples:
      bayou inspect --model fraud
      bayou inspect --model fraud.bayou --top 20
      bayou inspect --model fraud --json
    """
    from bayou import operations, report

    features = max(top, report.FEATURES if as_json else _RANKED)
    with meter(lambda: ("Reading the model", None)):
        if stored := model_file(model):
            settings = stored.settings
            found = {"events": stored.events, **report.describe(stored.model, settings, features)}
        else:
            with connection.open() as log:
                status = operations.read_status(log, model)
                lag = report.lag(log, status)
            settings, found = status.settings, report.describe_live(model, status, lag, features)
    if as_json:
        write_json(found)
    else:
        show(*_state(model, found, settings), *_quality(found), *_features(found, top), *_advice(found))


def _state(model: str, found: "Report", settings: Settings) -> Iterator["RenderableType"]:
    counts = {name: n for name, n in found.get("counts", {}).items() if n and name != "learned"}
    late = {name: counts.pop(name, 0) for name in _LATE}
    rows = [
        ("learned", ", ".join([count(found["events"], "event"), *(f"{counts[k]:,} {k}" for k in counts)]))
    ]
    if "topic" in found:
        if settings.labels_topic:
            shown = (
                f"{n:,} {_LATE[name]}" for name, n in late.items() if n or name in ("pending", "expired")
            )
            rows.append(("late labels", ", ".join(shown)))
        lag = "which is gone" if found["lag"] is None else f"lag {found['lag']:,}"
        rows.append(("topic", f"{found['topic']}, {lag}"))
        rows.append(("version", f"{found['version']}, published {span(found['age'])} ago"))
        rows += [
            ("gap", "{topic}, partition {partition}: from offset {start} to {end}".format(**gap))
            for gap in found["gaps"][-3:]
        ]
    rows.append(("settings", shorten(as_flags(settings), 2000)))
    yield text("").append(text(model, "bold")).append(f" ({found['type']})")
    yield table(["", ""], ((text(name, "dim"), value) for name, value in rows))


def _quality(found: "Report") -> Iterator["RenderableType"]:
    views = {view: measured for view, measured in found.get("quality", {}).items() if measured}
    if views:
        yield heading("Quality, on events predicted before they were learned")
        yield table(
            ["", ">events", ">accuracy", ">majority", ">log loss", ">majority", ">calibration error"],
            (
                (
                    view,
                    f"{each['events']:,.0f}",
                    percent(each["accuracy"]),
                    text(percent(each["baseline_accuracy"]), "dim"),
                    f"{each['log_loss']:.3f}",
                    text(f"{each['baseline_log_loss']:.3f}", "dim"),
                    f"{each['calibration_error']:.3f}",
                )
                for view, each in views.items()
            ),
        )
    if found["classes"]:
        yield heading("Classes")
        yield class_table(views.get("overall", {}), found["classes"])


def _features(found: "Report", top: int) -> Iterator["RenderableType"]:
    if not (features := found["features"]):
        return
    most, total = max(features[0]["bits"], 0.1), found["feature_count"]
    among = f"{len(features)} of {total:,}, " if total > len(features) else ""
    yield heading(f"Features, {among}by what each alone tells about the label")
    yield table(
        ["feature", "kind", ">bits", ">", "prior"],
        (
            (
                shorten(f["name"], 40),
                f["kind"],
                f"{f['bits']:.3f}",
                bar(f["bits"] / most, 6),
                _prior(f["prior"]),
            )
            for f in features
        ),
    )
    for feature in features[:top]:
        rows = [
            (shorten(label, 24) if first == 0 else "", *row)
            for label, posterior in feature["posteriors"].items()
            for first, row in enumerate(_estimates(feature["kind"], posterior))
        ]
        if rows:
            yield heading(f"Posterior of {shorten(feature['name'], 60)}")
            spread = [">spread"] * any(len(row) > 4 for row in rows)
            yield table(["class", "", ">estimate", ">95% interval", *spread], rows)


def _prior(prior: "Report") -> str:
    if prior["family"] == "Dirichlet":
        shown = f"Dirichlet({_number(prior['total'])} over {count(prior['values'], 'value')})"
    else:
        numbers = (f"{value:.3g}" for value in prior.values() if isinstance(value, float))
        shown = f"{_SHORT.get(prior['family'], prior['family'])}({', '.join(numbers)})"
    return f"{shown}, declared" if prior["declared"] else shown


def _estimates(kind: str, posterior: "Report") -> Iterator[Sequence[str]]:
    if "values" in posterior:
        for value, share in posterior["values"].items():
            yield shorten(value, 28), *_estimate(share, _share)
        return
    if "nonzero" in posterior:
        yield "is not 0", *_estimate(posterior["nonzero"], _share)
    spread = [_number(posterior["spread"])] if "spread" in posterior else []
    yield _MEANS.get(kind, "mean"), *_estimate(posterior, _share if kind == "bernoulli" else _number), *spread


def _estimate(posterior: "Report", spell: Any) -> tuple[str, str]:
    return spell(posterior["mean"]), " to ".join(map(spell, posterior["interval"]))


def _share(share: float | None) -> str:
    return percent(share) if share is None or share >= 0.01 else f"{100 * share:.2g}%"


def _number(number: float | None) -> str:
    if number is None:
        return "-"
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e12 else f"{number:.4g}"


def _advice(found: "Report") -> Iterator["RenderableType"]:
    if notes := found["advice"]:
        yield heading("Advice")
        yield table(
            ["", ""],
            ((shorten(n["field"], 30), f"{n['finding']}; use {n['setting']}") for n in notes[:_NOTES]),
        )
        if notes[_NOTES:]:
            yield "  --json has more."
