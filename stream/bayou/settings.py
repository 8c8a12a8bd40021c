"""All that shapes a model, from flags and one TOML file to a frozen value."""

import dataclasses
import difflib
import hashlib
import importlib
import json
import math
import os
import re
import tomllib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

from bayou_core.errors import BadSetting, brief
from bayou_core.priors import Beta, Dirichlet, Gamma, NormalInverseGamma, Prior
from bayou_core.spec import Spec

if TYPE_CHECKING:
    from bayou_core.model import BayesianNB

T = TypeVar("T")

ROLES = ("label", "id", "time", "weight")
_SPEC_KEYS = ("kinds", "priors", "class_prior", "inference", "half_life")
_TABLES = {
    "model": (*_SPEC_KEYS, "adaptive"),
    "events": (*ROLES, "features", "ignore", "ranges", "labels_topic", "label_window"),
}
_PRIORS: dict[str, Callable[..., Prior]] = {
    "beta": Beta,
    "dirichlet": Dirichlet,
    "gamma": Gamma,
    "nig": NormalInverseGamma,
    "normalinversegamma": NormalInverseGamma,
}
_UNITS = {
    name: seconds
    for seconds, names in {
        0.001: "ms",
        1: "s sec second seconds",
        60: "m min minute minutes",
        3600: "h hr hour hours",
        86400: "d day days",
        604800: "w week weeks",
    }.items()
    for name in names.split()
}
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?)\s*([a-z]+)\s*")


@dataclass(frozen=True)
class Settings:
    """How events are read and which model learns them. Snapshots carry these to every scorer.

    >>> Settings(label="payload.fraud").differences(Settings())
    ["label: 'payload.fraud' against 'label'"]
    """

    spec: Spec = field(default_factory=Spec)
    label: str = "label"
    id: str | None = None
    time: str | None = None
    weight: str | None = None
    features: str | None = None
    ignore: Sequence[str] = ()
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    adaptive: bool = False
    labels_topic: str | None = None
    label_window: timedelta = timedelta(hours=24)

    def __post_init__(self) -> None:
        for name in (*ROLES, "features", "labels_topic"):
            if name == "label" or getattr(self, name) is not None:
                _check_name(name, getattr(self, name))
        patterns = self.ignore if isinstance(self.ignore, list | tuple | set) else [self.ignore]
        for pattern in patterns:
            _check_name("ignore", pattern)
        object.__setattr__(self, "ignore", tuple(sorted(set(patterns))))
        object.__setattr__(self, "ranges", _each(parse_range, self.ranges, "ranges"))
        object.__setattr__(self, "label_window", parse_duration(self.label_window))
        priors = {name: _with_spelled_values(prior) for name, prior in self.spec.priors.items()}
        object.__setattr__(self, "spec", dataclasses.replace(self.spec, priors=priors))
        if not isinstance(self.adaptive, bool):
            raise BadSetting(f"adaptive must be true or false, not {brief(self.adaptive)}")
        if self.labels_topic and not self.id:
            raise BadSetting("late labels are joined to their events by id: name that field with --id")
        for name in self.ranges:
            if (kind := self.spec.kind(name)) in ("categorical", "text"):
                raise BadSetting(f"{brief(name)} is declared {kind}, and only numbers have a range")
        for role, path in self.roles.items():
            other = next(name for name, same in self.roles.items() if same == path)
            if other != role:
                raise BadSetting(f"the field {brief(path)} cannot be both the {other} and the {role}")

    @property
    def roles(self) -> dict[str, str]:
        """The path of each role that is set."""
        return {role: path for role in ROLES if (path := getattr(self, role))}

    @property
    def declared(self) -> list[str]:
        """The features that a kind, a prior or a range names."""
        return sorted(map(str, {*self.spec.declared, *self.ranges}))

    def plain(self) -> dict[str, Any]:
        """These settings as values that JSON can hold."""
        return {
            **{key: getattr(self, key) for key in _TABLES["events"]},
            "spec": self.spec.plain(),
            "adaptive": self.adaptive,
            "ignore": list(self.ignore),
            "ranges": {
                name: [end if math.isfinite(end) else None for end in ends]
                for name, ends in self.ranges.items()
            },
            "label_window": self.label_window.total_seconds(),
        }

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> Self:
        _check_keys(plain, [item.name for item in dataclasses.fields(cls)], "the stored settings")
        spec, window = Spec.from_plain(plain["spec"]), timedelta(seconds=plain["label_window"])
        return cls(**{**plain, "spec": spec, "label_window": window})

    def fingerprint(self) -> str:
        """Equal for equal settings. Defaults are left out, so that a new setting moves no fingerprint."""
        defaults = dict(_leaves(Settings().plain()))
        chosen = sorted(item for item in _leaves(self.plain()) if defaults.get(item[0]) != item[1])
        return hashlib.sha256(json.dumps(chosen, sort_keys=True).encode()).hexdigest()[:16]

    def differences(self, other: "Settings") -> list[str]:
        """One line for each setting that differs, with this value first."""
        mine, theirs = dict(_leaves(self.plain())), dict(_leaves(other.plain()))
        return [
            f"{key}: {_shown(mine.get(key))} against {_shown(theirs.get(key))}"
            for key in sorted({*mine, *theirs})
            if mine.get(key) != theirs.get(key)
        ]

    def updated(self, **changes: Any) -> Self:
        """A copy with changes, named and spelled as in the TOML file. None changes nothing.

        Kinds, priors, ranges and ignore patterns add to those already set.
        """
        _check_keys(changes, [*_TABLES["model"], *_TABLES["events"]], "the settings")
        given = {key: value for key, value in changes.items() if value is not None}
        for key, parse, current in (
            ("kinds", _keyword, self.spec.kinds),
            ("priors", parse_prior, self.spec.priors),
            ("ranges", parse_range, self.ranges),
        ):
            given[key] = {**current, **_each(parse, given.get(key, {}), key)}
        ignore = given.get("ignore", ())
        given["ignore"] = (*self.ignore, *(ignore if isinstance(ignore, list | tuple) else [ignore]))
        for key, read in (("half_life", parse_half_life), ("inference", _keyword)):
            if key in given:
                given[key] = read(given[key])
        spec = dataclasses.replace(self.spec, **{key: given.pop(key) for key in _SPEC_KEYS if key in given})
        return dataclasses.replace(self, spec=spec, **given)

    def new_model(self) -> "BayesianNB":
        """An empty model of the kind that these settings ask for."""
        from bayou_core.model import BayesianNB  # loads numba

        if self.adaptive:
            adaptive: BayesianNB = importlib.import_module("bayou_core.adaptive").AdaptiveNB.of(self.spec)
            return adaptive
        return BayesianNB.of(self.spec)


class Config(NamedTuple):
    settings: Settings
    kafka: dict[str, Any]
    """Client options, kept apart since they shape no model and may hold secrets."""


def load_config(path: str | os.PathLike[str] | None = None, **flags: Any) -> Config:
    """The TOML file, if there is one, overlaid by flags as `Settings.updated` takes them."""
    if path is None:
        return Config(Settings().updated(**flags), {})
    try:
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadSetting(f"cannot read the settings file {path}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadSetting(f"{path} is not valid TOML: {error}") from None
    _check_keys(document, [*_TABLES, "kafka"], str(path))
    for table, content in document.items():
        if not isinstance(content, dict):
            raise BadSetting(f"{path}: {table} must be a table, written [{table}]")
        _check_keys(content, _TABLES.get(table, content), f"[{table}] of {path}")
    stored = {**document.get("model", {}), **document.get("events", {})}
    # The file's roles are checked only with the flags', since each may complete the other.
    roles = {key: stored.pop(key) for key in (*ROLES, "labels_topic") if key in stored}
    given = {key: value for key, value in flags.items() if value is not None}
    return Config(Settings().updated(**stored).updated(**roles | given), document.get("kafka", {}))


def parse_assignments(texts: Iterable[str]) -> dict[str, str]:
    """Flag values such as `message=text`, by feature.

    >>> parse_assignments(["age=0:120", "flag=beta(alpha=2, beta=2)"])
    {'age': '0:120', 'flag': 'beta(alpha=2, beta=2)'}
    """
    found = {}
    for text in texts:
        match = re.fullmatch(r"(.+?)=(\s*[\w-]+\s*\(.*\)\s*|[^=]+)", text)
        if not match:
            raise BadSetting(f"expected FIELD=VALUE, such as message=text or age=0:120, not {brief(text)}")
        found[match[1].strip()] = match[2].strip()
    return found


def parse_prior(prior: object) -> Prior:
    """A prior as it is typed.

    >>> parse_prior("beta(2, 5)") == Beta(2, 5)
    True
    """
    if isinstance(prior, Prior):
        return prior
    match = re.fullmatch(r"\s*([\w-]+)\s*\((.*)\)\s*", str(prior))
    family = _PRIORS.get(re.sub("[_-]", "", match[1]).lower()) if match else None
    if match and family:
        parts = [part.rpartition("=") for part in match[2].split(",")]
        try:
            unnamed = [float(number) for name, _, number in parts if not name]
            named = {name.strip(): float(number) for name, _, number in parts if name}
            if family is Dirichlet and named and set(named) != {"alpha"}:
                return _PRIORS["dirichlet"](*unnamed, named)
            return family(*unnamed, **named)
        except BadSetting:
            raise
        except (TypeError, ValueError):
            pass
    raise BadSetting(
        f"{brief(prior)} is no prior: write beta(alpha, beta), normal_inverse_gamma(mu, kappa, alpha, beta), "
        "gamma(shape, rate), dirichlet(alpha) or dirichlet(red=2, green=1)"
    )


def parse_range(ends: Any) -> tuple[float, float]:
    """Inclusive bounds from `LOW:HIGH` or a pair. Either end may be left open.

    >>> parse_range("0:")
    (0.0, inf)
    """
    try:
        low, high = ends.split(":") if isinstance(ends, str) else ends
        low = -math.inf if low in ("", None) else float(low)
        high = math.inf if high in ("", None) else float(high)
    except (TypeError, ValueError, OverflowError):
        raise BadSetting(f"{brief(ends)} is no range: write LOW:HIGH, such as 0:100 or 0:") from None
    if not low <= high or low == math.inf or high == -math.inf:
        raise BadSetting(f"the range {brief(ends)} holds no number")
    return low, high


def parse_duration(duration: object) -> timedelta:
    """A positive length of time.

    >>> parse_duration("1h30m").total_seconds()
    5400.0
    """
    parsed = duration if isinstance(duration, timedelta) else timedelta()
    text = duration.strip().lower() if isinstance(duration, str) and len(duration) < 100 else ""
    if not _DURATION_PART.sub("", text):
        try:
            parsed += timedelta(
                seconds=sum(float(n) * _UNITS[unit] for n, unit in _DURATION_PART.findall(text))
            )
        except (KeyError, OverflowError):
            parsed = timedelta()
    if parsed <= timedelta():
        raise BadSetting(f"{brief(duration)} is no duration: write a positive one such as 90s, 15m, 2h or 7d")
    return parsed


def parse_half_life(half_life: Any) -> float | timedelta:
    """A bare number counts events, and one with a unit is a duration."""
    if not isinstance(half_life, bool):
        try:
            return float(half_life)
        except (TypeError, ValueError, OverflowError):
            pass
    return parse_duration(half_life)


def _each(parse: Callable[[Any], T], table: object, setting: str) -> dict[str, T]:
    if isinstance(table, list | tuple) and all(isinstance(item, str) for item in table):
        table = parse_assignments(table)
    if not isinstance(table, Mapping):
        raise BadSetting(f"{setting} must be a table of feature names and values, not {brief(table)}")
    parsed: dict[str, T] = {}
    for name, value in table.items():
        if isinstance(value, Mapping):  # TOML reads an unquoted dotted name as nested tables
            parsed |= _each(parse, {f"{name}.{key}": inner for key, inner in value.items()}, setting)
            continue
        try:
            parsed[name] = parse(value)
        except BadSetting as error:
            raise BadSetting(f"{setting} of {brief(name)}: {error}") from None
    return parsed


def _keyword(word: object) -> str:
    return str(word).strip().lower()


def _with_spelled_values(prior: Prior) -> Prior:
    """Categories reach the model as strings, so a prior over 0, 1 and 2 is one over "0", "1" and "2"."""
    if not isinstance(prior, Dirichlet) or not prior.counts:
        return prior
    return Dirichlet({v if isinstance(v, str) else json.dumps(v): count for v, count in prior.counts.items()})


def _check_name(setting: str, name: object) -> None:
    if not isinstance(name, str) or not name:
        raise BadSetting(f"{setting} must be a name, not {brief(name)}")


def _check_keys(keys: Iterable[str], known: Collection[str], where: str) -> None:
    for key in keys:
        if key in known:
            continue
        homes = [f"it belongs under [{table}]" for table, names in _TABLES.items() if key in names]
        close = [f"did you mean {name!r}?" for name in difflib.get_close_matches(key.lower(), known)]
        hint = [*homes, *close, f"the choices are {', '.join(known)}"][0]
        raise BadSetting(f"unknown setting {brief(key)} in {where}: {hint}")


def _leaves(plain: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each setting under its own name, and each feature's kind, prior and range under its own."""
    for key, value in plain.items():
        if key == "spec":
            yield from _leaves(value)
        elif key == "ranges":
            yield from ((f"range of {name!r}", ends) for name, ends in value.items())
        elif key in ("kinds", "priors"):
            for name, *rest in value:
                yield f"{key[:-1]} of {name!r}", rest if rest[1:] else rest[0]
        else:
            yield key, value


def _shown(value: object) -> str:
    return "not set" if value in (None, []) else repr(value)
