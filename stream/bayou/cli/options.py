"""Flags that commands share. A command takes a whole group as one parameter."""

import math
import os
import shlex
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import astuple, dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bayou.cli.terminal import say
from bayou.settings import Config, Settings, load_config
from bayou_core.errors import BadSetting
from bayou_core.priors import Dirichlet, Prior

if TYPE_CHECKING:
    from bayou.log.protocol import Log
    from bayou.plan import Seed


def option(name: str, metavar: str | None, help: str, panel: str | None = None, **more: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=help, rich_help_panel=panel, show_default=False, **more)


Topic = Annotated[str, option("--topic", "TOPIC", "The topic of events.")]
Model = Annotated[str, option("--model", "NAME", "The model's name.")]
ModelOrFile = Annotated[str, option("--model", "NAME|FILE", "A model's name, or a model file's path.")]
Partitions = Annotated[int | None, option("--partitions", "N", "Partitions of a new topic (default 1).")]
AsJson = Annotated[bool, option("--json", None, "Print one JSON object.")]
Brokers = Annotated[
    str | None,
    option("--brokers", "HOST:PORT", "Kafka's address (default BAYOU_BROKERS, else the embedded log)."),
]
ConfigFile = Annotated[Path | None, option("--config", "FILE", "Settings in TOML. Flags override them.")]
Label = Annotated[str | None, option("--label", "FIELD", "The field to predict (default label).", "Events")]
Time = Annotated[str | None, option("--time", "FIELD", "The field with the event's time.", "Events")]


@dataclass(frozen=True)
class Connection:
    """Which log to use, for a command that shapes no model."""

    brokers: Brokers = None
    config: Annotated[Path | None, option("--config", "FILE", "A TOML file with Kafka's settings.")] = None

    @contextmanager
    def open(self) -> Iterator["Log"]:
        with connect(self.brokers, load_config(self.config).kafka) as log:
            yield log


@contextmanager
def connect(brokers: str | None, kafka: dict[str, Any]) -> Iterator["Log"]:
    """Open the log, and say which it is."""
    from bayou.log import open_log

    with closing(open_log(brokers, options=kafka)) as log:
        say(f"Using {log}")
        yield log


@dataclass(frozen=True)
class SettingFlags:
    """All that shapes a model. The fields are named as the keys of the TOML file."""

    config: ConfigFile = None
    label: Label = None
    features: Annotated[
        str | None, option("--features", "FIELD", "Take features only from this object.", "Events")
    ] = None
    ignore: Annotated[
        list[str] | None,
        option("--ignore", "PATTERN", "Leave out fields, as in 'debug.*'. Repeatable.", "Events"),
    ] = None
    id: Annotated[str | None, option("--id", "FIELD", "The field with the event's id.", "Events")] = None
    time: Time = None
    weight: Annotated[
        str | None, option("--weight", "FIELD", "The field with the event's weight.", "Events")
    ] = None
    ranges: Annotated[
        list[str] | None,
        option("--range", "FIELD=LO:HI", "Reject values outside it, as in age=0:120. Repeatable.", "Events"),
    ] = None
    adaptive: Annotated[
        bool | None,
        option("--adaptive", None, "Use AdaptiveNB: calibrated, and quick to follow change.", "Model"),
    ] = None
    kinds: Annotated[
        list[str] | None,
        option(
            "--kind",
            "FIELD=KIND",
            "gaussian, bernoulli, categorical, text, poisson, lognormal or ignore. Repeatable.",
            "Model",
        ),
    ] = None
    priors: Annotated[
        list[str] | None,
        option(
            "--prior",
            "FIELD=PRIOR",
            "beta(a,b), gamma(shape,rate), dirichlet(a) or nig(mu,kappa,a,b). Repeatable.",
            "Model",
        ),
    ] = None
    class_prior: Annotated[
        float | None, option("--class-prior", "COUNT", "Each class's pseudo-count (default 1).", "Model")
    ] = None
    inference: Annotated[
        str | None, option("--inference", "LEVEL", "predictive (the default), map or mle.", "Model")
    ] = None
    half_life: Annotated[
        str | None,
        option("--half-life", "SPAN", "Forget over a time such as 7d; in evaluate, or N events.", "Model"),
    ] = None

    def given(self, **more: Any) -> dict[str, Any]:
        flags = vars(self) | more | {"config": None}
        return {key: value for key, value in flags.items() if value is not None}

    def load(self, **more: Any) -> Config:
        return load_config(self.config, **self.given(**more))


def as_flags(settings: Settings) -> str:
    """The flags that give these settings.

    >>> as_flags(Settings().updated(label="is fraud", ranges=["age=0:"], half_life="36h"))
    "--label 'is fraud' --range age=0: --half-life 36h"
    """
    spec, late = settings.spec, settings.labels_topic
    flags: list[tuple[str, object]] = [
        *settings.roles.items(),
        ("features", settings.features),
        *(("ignore", pattern) for pattern in settings.ignore),
        *(("range", f"{name}={':'.join(map(_number, ends))}") for name, ends in settings.ranges.items()),
        *(("kind", f"{name}={kind}") for name, kind in spec.kinds.items()),
        *(("prior", f"{name}={_prior(prior)}") for name, prior in spec.priors.items()),
        ("class-prior", spec.class_prior != 1 and _number(spec.class_prior)),
        ("inference", spec.inference != "predictive" and spec.inference),
        ("half-life", spec.half_life and _length(spec.half_life)),
        ("labels-topic", late),
        ("label-window", late and _length(settings.label_window)),
    ]
    words = [word for flag, value in flags if value for word in (f"--{flag}", str(value))]
    return shlex.join(words + ["--adaptive"] * settings.adaptive)


def _number(number: float) -> str:
    return repr(float(number)).removesuffix(".0") if math.isfinite(number) else ""


def _length(length: float | timedelta) -> str:
    if not isinstance(length, timedelta):
        return _number(length)
    seconds = length.total_seconds()
    units = (("d", 86400), ("h", 3600), ("m", 60))
    whole = (f"{seconds // size:.0f}{unit}" for unit, size in units if not seconds % size)
    return next(whole, f"{_number(seconds)}s")


def _prior(prior: Prior) -> str:
    named = prior.counts.items() if isinstance(prior, Dirichlet) else ()
    parts = [f"{value}={_number(count)}" for value, count in named] or map(_number, astuple(prior))
    return f"{type(prior).__name__}({','.join(parts)})"


def check_file(path: str | os.PathLike[str]) -> None:
    """A path that names no file is a wrong call, and is told before anything slow begins."""
    try:
        os.stat(path)
    except (FileNotFoundError, NotADirectoryError):
        raise BadSetting(
            f"there is no file {os.fspath(path)!r}: check the path, from {os.getcwd()}"
        ) from None
    if os.path.isdir(path):
        raise BadSetting(f"{os.fspath(path)!r} is a folder: name one file in it")


def model_file(model: str) -> "Seed | None":
    """The model in a file, if `model` is a path. A plain word is a name, whatever files are about."""
    if not (os.path.dirname(model) or model.endswith(".bayou") or ("." in model and os.path.isfile(model))):
        return None
    say(f"Using the model file {model}, and no log")
    return read_model_file(model)


def read_model_file(path: str | os.PathLike[str]) -> "Seed":
    from bayou.plan import Seed
    from bayou_core.errors import BadModelFile

    check_file(path)
    try:
        return Seed.of(path)
    except BadModelFile as error:
        raise BadModelFile(f"{os.fspath(path)}: {error}") from None
