"""Downloads, from a small Maven repository on loopback."""

import hashlib
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bayou.broker import BrokerError
from bayou.broker.jars import Jar, fetch

CONTENT = {"one": b"1" * 600_000, "two": b"2" * 1000}
JARS = [
    Jar("org.x", name, "1.0", len(data), hashlib.sha256(data).hexdigest()) for name, data in CONTENT.items()
]
ONE, TWO = "/org/x/one/1.0/one-1.0.jar", "/org/x/two/1.0/two-1.0.jar"


class Repository(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response(200 if self.path in self.server.files else 404)
        self.end_headers()
        self.wfile.write(self.server.files.get(self.path, b""))

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Repository) as server:
        server.files, server.asked = {ONE: CONTENT["one"], TWO: CONTENT["two"]}, []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("BAYOU_MAVEN_URL", f"http://me:hunter2@127.0.0.1:{server.server_port}/")
        yield server
        server.shutdown()


def contents(paths):
    return [path.read_bytes() for path in paths]


def test_jars_are_fetched_once_with_progress(mirror, tmp_path):
    seen = []
    for _ in range(2):
        assert contents(fetch(lambda *step: seen.append(step), JARS, tmp_path)) == list(CONTENT.values())
    assert mirror.asked == [ONE, TWO]
    assert seen == sorted(seen)
    assert seen[0][0] < seen[-1][0] == seen[-1][1] == 601_000


def test_concurrent_starts_share_one_download(mirror, tmp_path):
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: contents(fetch(None, JARS, tmp_path)), range(6)))
    assert results == [list(CONTENT.values())] * 6
    assert mirror.asked == [ONE, TWO]


def test_an_interrupted_download_keeps_the_whole_jars(mirror, tmp_path):
    def interrupt(done, total):
        if done == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fetch(interrupt, JARS, tmp_path)
    assert contents(fetch(None, JARS, tmp_path)) == list(CONTENT.values())
    assert mirror.asked == [ONE, TWO, TWO]


def test_a_damaged_cache_is_repaired(mirror, tmp_path):
    fetch(None, JARS, tmp_path)[1].write_bytes(b"3" * 1000)
    assert contents(fetch(None, JARS, tmp_path)) == list(CONTENT.values())
    assert mirror.asked == [ONE, TWO, TWO]


@pytest.mark.parametrize("size", [0, 999, 1000, 1001])
def test_a_jar_with_another_hash_is_never_kept(mirror, tmp_path, size):
    mirror.files[TWO] = b"3" * size
    with pytest.raises(BrokerError, match=r"two-1\.0\.jar does not have its pinned SHA-256"):
        fetch(None, JARS, tmp_path)
    assert {path.name for path in tmp_path.iterdir()} - {"lock"} == {"one-1.0.jar"}


def test_a_failed_download_names_the_cause_but_not_the_password(mirror, tmp_path):
    del mirror.files[ONE]
    with pytest.raises(BrokerError, match=r"one-1\.0\.jar .* BAYOU_MAVEN_URL: HTTP 404") as caught:
        fetch(None, JARS, tmp_path)
    assert "hunter2" not in str(caught.getrepr(style="native"))


def test_a_missing_extra_is_named(mirror, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "jgo.constants", None)
    with pytest.raises(BrokerError, match="the extra 'broker'"):
        fetch(None, JARS, tmp_path)


def test_an_unusable_cache_is_named(mirror, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(BrokerError, match="cannot keep Kafka's jars in"):
        fetch(None, JARS, tmp_path / "file")
