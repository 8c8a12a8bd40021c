"""`bayou evaluate`: test-then-train on a file."""

import dataclasses
import time
from typing import TYPE_CHECKING, Annotated, Any

from bayou.cli.meter import Reading, meter
from bayou.cli.options import AsJson, SettingFlags, option
from bayou.cli.quality import class_table, score_table
from bayou.cli.rows import FileFlags, Input
from bayou.cli.terminal import count, heading, percent, say, show, span, write_json
from bayou.settings import Settings
from bayou_core.errors import BayouError, brief

if TYPE_CHECKING:
    from bayou.evaluation import Evaluation
    from bayou_core.model import BayesianNB

_NOTES = 5


def evaluate(
    file: FileFlags,
    flags: SettingFlags,
    compare: Annotated[bool, option("--compare", None, "BayesianNB and AdaptiveNB side by side.")] = False,
    delay: Annotated[int, option("--delay", "N", "Learn each label only N events later.", min=0)] = 0,
    as_json: AsJson = False,
) -> None:
    """Measure a model on a file: predict each row, then learn it.

    Needs no log and stores nothing. Each class's first event is learned but not scored.

    Examples:
      bayou evaluate payments.csv --label is_fraud
      bayou evaluate sms.csv --kind message=text --json
      bayou evaluate prices.csv --label up --compare --delay 48
    """
    settings = flags.load().settings
    contenders = [settings, _rival(settings)] if compare else [settings]
    source = Input(file, settings, labelled=True)
    say(f"Using no log: {source.file.name} is learned in memory")

    from bayou.evaluation import Evaluation

    began, evaluation = time.monotonic(), Evaluation(contenders, delay)
    with meter(lambda: _reading(evaluation, source)):
        evaluation.run(source.file, source.reject)
    counts, model = evaluation.counts, evaluation.trials[0].model
    source.finish(counts["learned"] + counts["unlabelled"])
    if not counts["learned"]:
        label = f"no label in the field {brief(settings.label)}: name the right one with --label"
        raise BayouError(f"{source.file.name} has {label if counts['unlabelled'] else 'no rows'}")
    tell_advice(model)
    result = _result(evaluation, delay)
    if as_json:
        write_json(result)
    else:
        _show(result, time.monotonic() - began)


def _rival(settings: Settings) -> Settings:
    """The other model. An adaptive one chooses for itself how to infer and forget."""
    spec = dataclasses.replace(settings.spec, inference="predictive", half_life=None)
    return dataclasses.replace(settings, spec=spec, adaptive=not settings.adaptive)


def tell_advice(model: "BayesianNB") -> None:
    from bayou.advice import advise

    weights = model.class_counts.values()
    if len(weights) > max(50, sum(weights) / 4):
        say(f"the label has {len(weights):,} values, as an id or an amount would: check --label", "warning")
    notes = advise(model)
    for note in notes[:_NOTES]:
        say(str(note), "note")
    if notes[_NOTES:]:
        say(f"there is such advice on {count(len(notes) - _NOTES, 'more field')}", "note")


def _reading(evaluation: "Evaluation", source: Input) -> Reading:
    events = evaluation.counts["learned"]
    return f"Evaluated {count(events, 'event')}" if events else f"Reading {source.file.name}", source.done


def _result(evaluation: "Evaluation", delay: int) -> dict[str, Any]:
    """The first model's figures at the top, and every model's under `models`."""
    from bayou.report import metrics

    first, counts = evaluation.trials[0], evaluation.counts
    models = {type(trial.model).__name__: metrics(trial.quality.overall) for trial in evaluation.trials}
    measured = next(iter(models.values())) or {"accuracy": None, "log_loss": None}
    scored = round(measured.get("events", 0))
    return measured | {
        "events": counts["learned"],
        "scored": scored,
        "rejected": counts["rejected"],
        "unlabelled": counts["unlabelled"],
        "delay": delay,
        "last_label_accuracy": first.repeats / scored if scored else None,
        "models": models,
    }


def _show(result: dict[str, Any], seconds: float) -> None:
    others = "".join(f", {result[name]:,} {name}" for name in ("rejected", "unlabelled") if result[name])
    late = f", with labels {count(result['delay'], 'event')} late" if result["delay"] else ""
    show(f"Learned {count(result['events'], 'event')} in {span(seconds)}{late}{others}.")
    if not result["scored"]:
        show("None could be scored: no event came after another of its class had been learned.")
        return
    scores = score_table(
        result["models"], [("repeat the last label", percent(result["last_label_accuracy"]))]
    )
    show(heading(f"On {count(result['scored'], 'event')}, each predicted before it was learned"), scores)
    for name, measured in result["models"].items():
        show(heading(f"{name} by class"), class_table(measured))
