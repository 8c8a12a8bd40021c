"""`bayou score`: predictions from topic to topic."""

from typing import TYPE_CHECKING, Annotated

from bayou.cli import signals
from bayou.cli.listening import MetricsFlags
from bayou.cli.meter import Reading, meter
from bayou.cli.options import Connection, Model, Topic, option
from bayou.cli.terminal import count, say, write
from bayou.settings import load_config

if TYPE_CHECKING:
    from bayou.relay import Relay


def score(
    topic: Topic,
    to: Annotated[str, option("--to", "TOPIC", "The topic of predictions; created if it is missing.")],
    model: Model,
    connection: Connection,
    metrics: MetricsFlags,
    group: Annotated[
        str | None, option("--group", "NAME", "The consumer group (default from the model and topics).")
    ] = None,
    until_caught_up: Annotated[
        bool, option("--until-caught-up", None, "End once all that the topic now holds is scored.")
    ] = False,
) -> None:
    """Write a prediction for each event of a topic to another topic.

    Each has its event's key and the model's version, and comes at least once and in order per partition.
    Run it again to go on. On Kafka, several share the partitions.

    Examples:
      bayou score --topic payments --to verdicts --model fraud
      bayou score --topic payments --to verdicts --model fraud --metrics-port 9101
    """
    from bayou.relay import Relay

    kafka = load_config(connection.config).kafka
    relay = Relay(topic, to, model, group=group, brokers=connection.brokers, options=kafka)
    with connection.open(), metrics.export(model, relay.vitals):
        if not until_caught_up:
            say(f"Scoring the topic {topic!r} into {to!r} with the model {model!r}; Ctrl-C stops")
        with signals.graceful(lambda _: relay.stop()), meter(lambda: _reading(relay)):
            relay.run(until_caught_up)
    write(f"Scored {count(relay.counts['scored'], 'event')} into the topic {to!r}.")
    if rejected := relay.counts["rejected"]:
        say(f"{count(rejected, 'record')} could not be scored; each has an `error` in {to!r}", "warning")


def _reading(relay: "Relay") -> Reading:
    status, reachable, lag, rate, counts = relay.vitals()
    if not reachable or not (status and status.classes):
        return f"Waiting for {'the model' if reachable else 'the log'}", None
    parts = [f"Scored {count(counts['scored'], 'event')}", *[f"{rate:,.0f}/s"] * (rate >= 1)]
    return ", ".join([*parts, f"lag {lag:,}" if lag else "caught up"]), None
