"""The list of commands, and the one place where an error becomes a message and an exit code."""

import dataclasses
import inspect
import logging
import os
import sys
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer

from bayou.cli import signals
from bayou.cli.broker import broker
from bayou.cli.demo import demo
from bayou.cli.evaluate import evaluate
from bayou.cli.inspect import inspect_model
from bayou.cli.learn import learn
from bayou.cli.logs import LogFlags
from bayou.cli.manage import export, rejects, reset
from bayou.cli.predict import predict
from bayou.cli.score import score
from bayou.cli.send import send
from bayou.cli.serve import serve
from bayou.cli.terminal import say, write
from bayou_core.errors import BadSetting, BayouError

logger = logging.getLogger(__name__)

Command = Callable[..., object]

COMMANDS: dict[str, dict[str, Command]] = {
    "Try it": {"demo": demo, "evaluate": evaluate},
    "Learn and predict": {"send": send, "learn": learn, "predict": predict},
    "Look after a model": {"inspect": inspect_model, "rejects": rejects, "export": export, "reset": reset},
    "Run as a service": {"serve": serve, "score": score, "broker": broker},
}
FAILURE, WRONG_CALL = 1, 2


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        write(f"bayou {version('bayou')}")
        raise typer.Exit


def _bayou(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Streaming naive Bayes: learn from Kafka exactly once, and score anywhere.

    With no broker named, the commands share an embedded log in .bayou/.

    Examples:
      bayou demo
      bayou evaluate payments.csv --label fraud
      bayou send payments.csv --topic payments
      bayou learn --topic payments --model fraud --label fraud
      bayou predict new.csv --model fraud
    """


def build() -> Any:
    app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["--help", "-h"]})
    app.callback(**_help(_bayou))(_bayou)
    for panel, commands in COMMANDS.items():
        for name, command in commands.items():
            app.command(name, rich_help_panel=panel, **_help(command))(_with_groups(command))
    root: Any = typer.main.get_command(app)
    for each in (root, *root.commands.values()):
        for parameter in each.get_params(typer.Context(each, **app.info.context_settings or {})):
            if getattr(parameter, "is_flag", False):
                parameter.metavar = " "  # typer shows <bool>, as if a value had to follow
    return root


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit code."""
    try:
        with signals.interruptible():
            command = build()
            with command.make_context("bayou", list(arguments or ["--help"])) as context:
                command.invoke(context)
            sys.stdout.flush()
    except typer.Exit as ending:
        return ending.exit_code
    except signals.Interrupted as interruption:
        say("Interrupted.")
        return 128 + interruption.number
    except BrokenPipeError:  # as in `| head`: the reader has had enough
        _discard_output()
        return 128 + 13
    except Exception as error:
        logger.debug("The command failed", exc_info=True)
        code, message = _diagnose(error)
        say(message, "error")
        _discard_output()
        return code
    return 0


def _diagnose(error: Exception) -> tuple[int, str]:
    if isinstance(error, typer.TyperException):
        command = context.command_path if (context := getattr(error, "ctx", None)) else "bayou"
        return error.exit_code, f"{error.format_message()}\nSee `{command} --help`."
    if isinstance(error, BayouError):
        return WRONG_CALL if isinstance(error, BadSetting) else FAILURE, str(error)
    if isinstance(error, PermissionError):
        return FAILURE, f"{error.filename}: {error.strerror}; check its permissions, and its folder's"
    if isinstance(error, OSError):
        return FAILURE, ": ".join(map(str, filter(None, [error.filename, error.strerror or error])))
    if isinstance(error, MemoryError):
        return FAILURE, "out of memory"
    return FAILURE, f"Bayou met a fault of its own ({error!r}); --verbose shows where"


def _discard_output() -> None:
    """Python flushes stdout once more as it exits, and would report the same failure with a traceback."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _help(command: Command) -> dict[str, Any]:
    """A docstring as help, with its paragraphs free to wrap and its examples last."""
    text, heading, examples = inspect.cleandoc(command.__doc__ or "").partition("\n\nExamples:")
    paragraphs = (paragraph.replace("\n", " ") for paragraph in text.split("\n\n"))
    return {"help": "\n\n".join(paragraphs), "epilog": heading.strip() + examples}


def _with_groups(command: Command) -> Command:
    """The command as typer takes it: with each group's fields as parameters, and those that all share."""
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {each.name: each.annotation for each in own}
    groups = {name: group for name, group in groups.items() if dataclasses.is_dataclass(group)}
    parameters = [each for each in own if each.name not in groups]
    for group in (*groups.values(), LogFlags):
        parameters += inspect.signature(group).parameters.values()

    def call(**given: Any) -> None:
        def gather(group: Any) -> Any:
            return group(**{field.name: given.pop(field.name) for field in dataclasses.fields(group)})

        gather(LogFlags).apply()
        gathered = {name: gather(group) for name, group in groups.items()}
        command(**gathered, **given)

    keywords = [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]
    call.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    call.__annotations__ = {}
    return call
