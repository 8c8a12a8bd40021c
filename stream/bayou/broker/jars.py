"""Kafka's jars: fetched once from a Maven repository, and checked against pinned hashes on every use."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock
from platformdirs import user_cache_path

from bayou.broker.errors import INSTALL_EXTRA, BrokerError

Progress = Callable[[int, int], object]
"""Called during a download with the bytes fetched so far and the bytes to fetch."""


class Jar(NamedTuple):
    group: str
    artifact: str
    version: str
    size: int
    sha256: str

    @property
    def name(self) -> str:
        return f"{self.artifact}-{self.version}.jar"

    @property
    def path(self) -> str:
        """Its place in a Maven repository."""
        return "/".join([*self.group.split("."), self.artifact, self.version, self.name])

    def matches(self, file: Path) -> bool:
        return file.is_file() and hashlib.sha256(file.read_bytes()).hexdigest() == self.sha256


def _pinned() -> Iterator[Jar]:
    for line in Path(__file__).with_name("jars.txt").read_text("ascii").splitlines():
        if not line.startswith("#"):
            group, artifact, version, size, sha256 = line.replace(":", " ").split()
            yield Jar(group, artifact, version, int(size), sha256)


JARS = tuple(_pinned())
KAFKA_VERSION = next(jar.version for jar in JARS if jar.artifact == "kafka-clients")


def fetch(
    progress: Progress | None = None, jars: Sequence[Jar] = JARS, cache: Path | None = None
) -> list[Path]:
    """The verified jars, after downloading any that the cache lacks or holds damaged."""
    cache = cache or user_cache_path("bayou") / f"kafka-{KAFKA_VERSION}"
    try:
        # A whole cache needs no lock, and so may be read-only.
        if not all(jar.matches(cache / jar.name) for jar in jars):
            cache.mkdir(parents=True, exist_ok=True)
            with FileLock(cache / "lock"):
                _download([jar for jar in jars if not jar.matches(cache / jar.name)], cache, progress)
    except OSError as error:
        raise BrokerError(f"cannot keep Kafka's jars in {cache}: {error}") from error
    return [cache / jar.name for jar in jars]


def _download(jars: Sequence[Jar], cache: Path, progress: Progress | None) -> None:
    done, total = 0, sum(jar.size for jar in jars)
    partial = cache / "partial"
    try:
        for jar in jars:
            with partial.open("wb") as file:
                for chunk in _chunks(jar):
                    done += file.write(chunk)
                    if file.tell() > jar.size:
                        break
                    if progress:
                        progress(done, total)
            if not jar.matches(partial):
                raise BrokerError(
                    f"the download of {jar.name} does not have its pinned SHA-256 hash, and was discarded. "
                    "Check your proxy, or the mirror in BAYOU_MAVEN_URL"
                )
            partial.replace(cache / jar.name)
    finally:
        partial.unlink(missing_ok=True)


def _chunks(jar: Jar) -> Iterator[bytes]:
    try:
        import requests
        from jgo.constants import MAVEN_CENTRAL_URL
    except ImportError as error:
        raise BrokerError(f"downloading Kafka needs {error.name}: {INSTALL_EXTRA}") from error
    mirror = os.environ.get("BAYOU_MAVEN_URL")
    url = f"{(mirror or MAVEN_CENTRAL_URL).rstrip('/')}/{jar.path}"
    try:
        with requests.get(url, stream=True, timeout=30) as response:
            response.raise_for_status()
            yield from response.iter_content(1 << 18)
    except requests.RequestException as error:
        # The library's own message repeats the address, and a mirror's address may hold a password.
        cause = type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"
        source = "the mirror in BAYOU_MAVEN_URL" if mirror else "Maven Central (or set BAYOU_MAVEN_URL)"
        raise BrokerError(f"cannot download {jar.name} from {source}: {cause}") from None
