"""`bayou rejects`, `export` and `reset`: looking after a live model."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bayou.cli.options import AsJson, Connection, Model, option
from bayou.cli.terminal import count, heading, say, shorten, show, table, text, write, write_json
from bayou_core.errors import BadSetting, BayouError

if TYPE_CHECKING:
    from bayou.rejects import Reject

_CAUSES = 20


def rejects(
    model: Model,
    connection: Connection,
    examples: Annotated[
        int, option("--examples", "N", "The newest N records of each cause (default 3).", min=0)
    ] = 3,
    last: Annotated[
        int, option("--last", "N", "Read the last N rejects (default 100,000).", min=1)
    ] = 100_000,
    as_json: AsJson = False,
) -> None:
    """List the records that a model rejected, by cause.

    Examples:
      bayou rejects --model fraud
      bayou rejects --model fraud --examples 100 --json
    """
    from bayou.operations import read_rejects
    from bayou.rejects import by_cause

    with connection.open() as log:
        found = read_rejects(log, model, last)
    causes = [
        {"cause": cause, "count": len(group), "examples": [_plain(each) for each in group[::-1][:examples]]}
        for cause, group in by_cause(found).items()
    ]
    if len(found) >= last:
        say(f"read only the last {last:,}; --last reads more", "note")
    if as_json:
        write_json({"rejected": len(found), "causes": causes})
    else:
        write(f"The log holds {count(len(found), 'reject')} of the model {model!r}.")
        _show_causes(causes)


def _plain(reject: "Reject") -> dict[str, Any]:
    return vars(reject) | {"value": reject.value.decode(errors="backslashreplace")}


def _show_causes(causes: list[dict[str, Any]]) -> None:
    for group in causes[:_CAUSES]:
        rows: list[tuple[str, object]] = []
        for each in group["examples"]:
            rows.append(("{topic}/{partition}/{offset}".format(**each), shorten(each["cause"], 200)))
            rows.append(("", text(shorten(each["value"], 160), "dim")))
        show(heading(f"{group['count']:,} × {shorten(group['cause'], 200)}"), table([">", ""], rows))
    if rest := causes[_CAUSES:]:
        show("", f"--json has {count(len(rest), 'more cause')}.")


def export(
    model: Model,
    connection: Connection,
    file: Annotated[
        Path | None, typer.Argument(metavar="FILE", help="Where to write (default NAME.bayou).")
    ] = None,
) -> None:
    """Write a live model to a file.

    The file opens with bayou.load, predict, inspect and learn --from. Only a model file is overwritten.

    Examples:
      bayou export --model fraud
      bayou export --model fraud backups/fraud-monday.bayou
    """
    from bayou import operations

    path = file or Path()
    path = path / f"{model}.bayou" if path.is_dir() else path
    _check_target(path)
    with connection.open() as log:
        status = operations.read_status(log, model)
    operations.export(status, path)
    write(f"Wrote {path}: {count(status.events, 'event')}, {count(path.stat().st_size, 'byte')}.")


def _check_target(path: Path) -> None:
    from bayou_core.storage import MAGIC

    if not path.parent.is_dir():
        raise BadSetting(f"there is no folder {os.fspath(path.parent)!r}: create it first")
    if path == Path("-") or (path.exists() and not path.is_file()):
        raise BadSetting(f"a model is written to a plain file, which {os.fspath(path)!r} is not")
    if path.exists():
        with path.open("rb") as file:
            if file.read(len(MAGIC)) not in (MAGIC, b""):
                raise BadSetting(f"{path} exists and is no model file: choose another name, or remove it")


def reset(
    model: Model,
    connection: Connection,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Start a model again from nothing. Asks first.

    A learner then begins at the oldest event that the topic still holds, with whatever settings it is given.
    Scorers keep the old model until the new one covers every partition.

    Examples:
      bayou export --model fraud && bayou reset --model fraud
      bayou reset --model fraud --yes
    """
    from bayou import operations
    from bayou.log.protocol import LogError
    from bayou.snapshot import model_topic

    with connection.open() as log:
        try:
            learned = count(operations.read_status(log, model).events, "event")
        except BayouError as error:
            if isinstance(error, LogError) or not log.topic(model_topic(model)):
                raise
            learned = "events"  # a model that cannot be served is just the kind to reset
        if not yes:
            _confirm(model, learned)
        operations.reset(log, model)
    write(f"The model {model!r} was reset. A running learner, or the next `bayou learn`, starts it again.")


def _confirm(model: str, learned: str) -> None:
    say(f"The model {model!r} will forget the {learned} that it has learned. Those that its topic no longer")
    say(f"holds cannot be learned again; `bayou export --model {model}` keeps a copy.")
    print("Reset it? [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline()
    if not (answer and sys.stdin.isatty()):
        say("")
    if not answer:
        raise BadSetting("nothing was reset, since no answer came: in a script, add --yes")
    if answer.strip().lower() not in ("y", "yes"):
        say("Nothing was reset.")
        raise typer.Exit(1)
