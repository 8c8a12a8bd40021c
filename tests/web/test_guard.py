"""Who is let in. Every request here goes to a server that the test has started on loopback."""

import socket

import pytest

from tests.web.servers import Command, client_of, serving

TOKEN = "a-secret-for-this-test"
PRIVATE = ["/model", "/metrics", "/openapi.json", "/dashboard/live", "/dashboard/features", "/dashboard/form"]


def statuses(client, headers):
    reads = {client.get(path, headers=headers).status_code for path in PRIVATE}
    return reads | {
        client.post(path, json=[], headers=headers).status_code for path in ("/learn", "/predict")
    }


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "elsewhere.example", "Origin": "http://elsewhere.example", "Sec-Fetch-Site": "same-origin"},
        {"Host": "localhost.elsewhere.example"},
        {"Host": "127.0.0.1.elsewhere.example"},
    ],
    ids=str,
)
def test_a_page_from_elsewhere_can_neither_teach_nor_read(trained, headers):
    assert statuses(trained, headers) == {403}
    preflight = trained.options("/learn", headers=headers | {"Access-Control-Request-Method": "POST"})
    assert not [name for name in preflight.headers if name.startswith("access-control")]


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:9", "[::1]:8000"])
def test_this_machines_own_page_can(trained, host):
    assert statuses(trained, {"Host": host, "Origin": f"http://{host}"}) == {200}


def test_a_link_from_elsewhere_opens_the_page_under_a_strict_policy(trained):
    page = trained.get("/", headers={"Sec-Fetch-Site": "cross-site"})
    policy = page.headers["content-security-policy"]
    assert page.status_code == 200
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))
    assert "unsafe" not in policy
    assert "shop" not in page.text


def test_a_token_guards_all_but_the_probes_and_the_empty_page(name, monkeypatch):
    monkeypatch.setenv("BAYOU_TOKEN", TOKEN)
    with serving(name) as client:
        for wrong in (TOKEN, "Bearer", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", f"Basic {TOKEN}"):
            assert statuses(client, {"Authorization": wrong}) == {401}
        assert statuses(client, {}) == {401}
        assert client.get("/model").headers["www-authenticate"] == "Bearer"
        assert {client.get(path).status_code for path in ("/", "/static/main.js", "/healthz")} == {200}
        assert name not in client.get("/readyz").text
        right = {"Authorization": f"Bearer {TOKEN}", "Host": "bayou.example"}
        assert statuses(client, right) <= {200, 404}  # the first snapshot may be on its way
        assert statuses(client, right | {"Origin": "https://elsewhere.example"}) == {403}


@pytest.mark.parametrize(
    "arguments",
    [
        ["serve", "--port", "0", "--host", "0.0.0.0"],
        ["learn", "--create-topic", "--metrics-port", "0", "--metrics-host", "0.0.0.0"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_another_address_needs_a_token(arguments, monkeypatch, bayou):
    monkeypatch.setattr(socket.socket, "bind", lambda *_: pytest.fail("it was about to take the address"))
    assert "BAYOU_TOKEN" in bayou(*arguments, "--topic", "t", "--model", "m", code=2).err


@pytest.mark.parametrize(
    "arguments",
    [["serve", "--port", "0"], ["learn", "--create-topic", "--metrics-port", "0"]],
    ids=lambda arguments: arguments[0],
)
def test_the_token_is_asked_for_and_never_logged(arguments, tmp_path):
    arguments = [*arguments, "--topic", "t", "--model", "m", "--verbose"]
    with Command(tmp_path, *arguments, BAYOU_TOKEN=TOKEN) as command, client_of(command.url) as client:
        right = {"Authorization": f"Bearer {TOKEN}"}
        assert client.get("/metrics").status_code == 401
        assert client.get("/metrics", headers=right | {"Origin": "null"}).status_code == 403
        assert "bayou_model_loaded" in client.get("/metrics", headers=right).text
        command.process.terminate()
        code, stdout = command.finish()
        assert code == 0
        assert TOKEN not in stdout + command.stderr
