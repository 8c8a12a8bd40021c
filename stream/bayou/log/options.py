"""Client options as users write them: in any usual spelling, and with secrets kept elsewhere."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bayou_core.errors import BadSetting


def flatten(options: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Spell `security.protocol`, which TOML reads as a nested table, as `security_protocol`."""
    flat = {}
    for key, value in options.items():
        name = prefix + key.lower().replace(".", "_").replace("-", "_")
        if isinstance(value, Mapping) and not _is_reference(value):
            flat.update(flatten(value, name + "_"))
        else:
            flat[name] = value
    return flat


def resolve(name: str, value: Any) -> Any:
    """The value itself, or what `{env = "NAME"}` or `{file = "PATH"}` points to."""
    if not _is_reference(value):
        return value
    if "env" in value:
        if not os.environ.get(value["env"]):
            raise BadSetting(f"Kafka option {name}: the environment variable {value['env']} is not set")
        return os.environ[value["env"]]
    try:
        return Path(value["file"]).expanduser().read_text("utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise BadSetting(f"Kafka option {name}: cannot read {value['file']}: {cause}") from None


def _is_reference(value: Any) -> bool:
    return isinstance(value, Mapping) and any(
        value.keys() == {source} and isinstance(value[source], str) for source in ("env", "file")
    )
