"""The dashboard in a real Chromium, which is found on PATH."""

import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from bayou.log import open_log
from tests.service.kit import oracle, send, stream
from tests.web.servers import lessons, scrape, serving, teach

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
MARKUP = ["<b>bold</b>", '<a href="/">x</a>', "<img src=x>", "%{x}&amp;", "$x^2$", "__proto__"]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    found = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not found:
        pytest.skip("no Chromium on PATH")
    with (
        sync_playwright() as driver,
        closing(driver.chromium.launch(executable_path=found, args=QUIET)) as it,
    ):
        yield it


@pytest.fixture
def page(browser):
    """A page on which no script may fail, and which may ask nothing of any other server."""
    faults, addresses = [], set()
    with closing(browser.new_context(viewport={"width": 1400, "height": 900})) as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text) if "Error" in message.text else None)
        page.on("request", lambda request: addresses.add(request.url.split("/")[2]))
        yield page
    assert not faults
    assert len(addresses) == 1


def visit(page, client):
    page.goto(str(client.base_url))
    page.evaluate(
        "refused = []; addEventListener('securitypolicyviolation', (each) => refused.push(each.sample))"
    )


def tile(page, title):
    return page.locator(".tile", has_text=title).locator("strong")


def test_it_goes_from_empty_to_live_to_disconnected_and_back(page, name):
    events = stream(400)
    with serving(name, learn=False) as client:
        visit(page, client)
        expect(page.locator("#state")).to_have_text("No model")
        expect(page.locator("#welcome")).to_contain_text(f"bayou learn --topic {name}")
        expect(tile(page, "Events learned")).to_have_text("–")
        port = client.base_url.port
    with serving(name, port=port) as client, closing(open_log()) as log:
        expect(page.locator("#welcome")).to_contain_text("Nothing has been learned yet")
        expect(tile(page, "Recent accuracy")).to_have_text("–")
        teach(client, events[:200])
        expect(tile(page, "Events learned")).to_have_text("200")
        send(log, name, [*events[200:], b"no JSON"])
        expect(tile(page, "Events learned")).to_have_text("400")
        expect(page.locator("#rejects")).to_contain_text("no JSON")
        accuracy = client.get("/model").json()["quality"]["recent"]["accuracy"]
        expect(tile(page, "Recent accuracy")).to_have_text(f"{accuracy:.1%}")
        expect(page.locator("#welcome")).to_be_hidden()
    expect(page.locator("#state")).to_have_text("Disconnected")
    expect(page.locator("#banner")).to_contain_text("What you see is from")
    with serving(name, port=port, learn=False) as client:
        expect(page.locator("#state")).to_have_text("Live")
        client.post("/learn", json=lessons(events[:1]))
        expect(page.locator("#banner")).to_contain_text("Is a learner running?")


@pytest.mark.parametrize("width", [1400, 800, 360])
def test_every_panel_is_drawn_and_fits(page, trained, width):
    page.set_viewport_size({"width": width, "height": 900})
    visit(page, trained)
    expect(page.locator(".feature .js-plotly-plot")).to_have_count(4)
    for chart in ("#traffic", "#reliability"):
        expect(page.locator(f"{chart} .trace")).to_have_count(2)
    page.get_by_label("Overall").check()
    confusion = trained.get("/model").json()["quality"]["overall"]["confusion"]
    shares = [100 * confusion["fine"][guess] / sum(confusion["fine"].values()) for guess in sorted(confusion)]
    expect(page.locator(".matrix tbody tr").first.locator("td").first).to_have_text(f"{shares[0]:.0f}")
    page.get_by_label("Find a feature").fill("CIT")
    expect(page.locator(".feature h3")).to_have_text(["city"])
    assert page.evaluate("document.documentElement.scrollWidth") == width
    assert page.evaluate("refused") == []


def test_the_form_scores_an_event_and_shows_its_evidence(page, trained):
    x, model = {"amount": 13.0, "city": "Kobe"}, oracle(stream(600))
    label, reasons = model.predict_one(x), model.explain_one(x)
    visit(page, trained)
    for field, value in x.items():
        page.get_by_label(field, exact=True).fill(str(value))
    page.get_by_role("button", name="Score").click()
    expect(page.locator("#verdict .bar").first).to_have_text(
        f"{label}{model.predict_proba_one(x)[label]:.1%}"
    )
    expect(page.locator("#verdict .bar", has_text="amount")).to_contain_text(
        f"+{reasons.features['amount']:.2f}"
    )
    page.get_by_label("JSON", exact=True).check()
    page.get_by_label("The event as JSON").fill('{"age": 500}')
    page.get_by_role("button", name="Score").click()
    expect(page.locator("#verdict")).to_contain_text("features.age: 500 is outside its declared range")


def test_names_and_labels_stay_text(page, name):
    events = [
        {MARKUP[0]: text, MARKUP[5]: len(text) + n % 3, "label": text} for n, text in enumerate(MARKUP * 20)
    ]
    with serving(name) as client, closing(open_log()) as log:
        teach(client, events)
        teach(client, events)
        send(log, name, [{MARKUP[2]: 1e200, "label": MARKUP[1]}])
        visit(page, client)
        expect(page.locator("#class-legend li")).to_have_text(sorted(MARKUP))
        expect(page.locator(".feature h3")).to_have_text([MARKUP[0], MARKUP[5]])
        expect(page.locator("#rejects strong")).to_have_text(f"{MARKUP[2]}: ")
        chart = page.locator(".feature .chart").first
        expect(chart.locator(".ytick")).to_have_count(len(MARKUP))
        assert sorted(chart.locator(".ytick").all_text_contents()) == sorted(MARKUP)
        for trace, label in enumerate(sorted(MARKUP)):
            chart.evaluate(
                "(node, trace) => Plotly.Fx.hover(node, [{curveNumber: trace, pointNumber: 0}])", trace
            )
            expect(chart.locator(".hovertext")).to_contain_text(label)
        page.get_by_label("Fill in as a class").select_option(MARKUP[2])
        expect(page.locator("#verdict h3").first).to_have_text(f"Predicted: {MARKUP[2]}")
        assert page.locator("main :is(a, b, img)").count() == 0
        assert page.evaluate("refused") == []


def test_a_browser_gives_the_token(page, name, monkeypatch):
    monkeypatch.setenv("BAYOU_TOKEN", "open sesame")
    with serving(name) as client:
        visit(page, client)
        for token, answer in (("wrong", "#wrong-token"), ("open sesame", "#tiles")):
            page.get_by_label("Token").fill(token)
            page.get_by_role("button", name="Open").click()
            expect(page.locator(answer)).to_be_visible()
        page.reload()
        expect(page.locator("#state")).to_have_text("Live")
        assert "sesame" not in page.url + str(page.context.cookies())


def test_another_servers_page_can_neither_teach_nor_read(browser, trained, name):
    """The other site is a second server of ours, with its own policy lifted so that it may try."""
    attempt = """async ([url, body]) => {
        await fetch(url + "/learn", {method: "POST", mode: "no-cors", body}).catch(() => {});
        return fetch(url + "/model").then(() => "read", () => "refused");
    }"""
    with serving(name, learn=False) as other, closing(browser.new_context(bypass_csp=True)) as context:
        page = context.new_page()
        page.goto(str(other.base_url.join("/healthz")))
        url = str(trained.base_url).rstrip("/")
        assert page.evaluate(attempt, [url, '{"features": {}, "label": "x"}']) == "refused"
    assert scrape(trained)["bayou_http_request_seconds_count", "/learn", "403"] == 1
