"""The pages, in headless Chromium."""

import re
import time
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from firmware_sim import Channel, Device, scenarios
from tests.support import eventually
from tools.servers import free_port

EVIL = "<img src=x onerror=alert(1)>"


@pytest.fixture
def site(collect, lampyr_gateway):
    pump = scenarios.pump()
    channels = [Channel(EVIL, "<b>", "f") if each.name == "inlet" else each for each in pump.channels]
    collector = collect()
    collector.gateway = lampyr_gateway(
        Device(replace(pump, name=EVIL, channels=channels)), to=collector.url, event="alarm"
    )
    collector.gateway.clock.unix_offset = time.time() // 60 * 60 - 5400
    collector.gateway.run(4200)
    return collector


def test_the_fleet_follows_a_fault_live_and_says_when_it_no_longer_can(site, browse):
    page = browse(site.url)
    expect(page.locator(".fleet")).to_contain_text(f"{EVIL} on simulated")
    expect(page.locator("#trouble")).to_be_hidden()
    site.gateway.run(1200)
    expect(page.locator(".fleet .urgent")).to_have_text("new mode")
    expect(page.locator(".notices")).to_contain_text("unknown behaviour began, with vibration:high")
    site.__exit__()
    expect(page.locator("#trouble")).to_be_visible()


def test_a_node_s_page_draws_names_a_mode_and_zooms(site, browse):
    page = browse(site.url, height=2600, timezone_id="Asia/Kolkata")
    page.get_by_role("link", name=EVIL).click()
    expect(page.locator(".js-plotly-plot")).to_have_count(9)
    expect(page.locator("table.map")).to_contain_text(f"{EVIL} low")
    page.get_by_label("Name of mode 1").fill("<i>boost</i>")
    page.keyboard.press("Enter")
    expect(page.locator(".modes")).to_contain_text("<i>boost</i>")
    assert "<i>boost</i>" in {
        mode["name"] for each in site.http.get("/api/summaries").json() for mode in each["modes"]
    }
    site.gateway.run(1200)
    expect(page.locator(".timeline .barlayer .trace")).to_have_count(5)
    box = page.locator(".timeline .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 3, box["y"] + 40)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 2 / 3, box["y"] + 40, steps=5)
    page.mouse.up()
    expect(page).to_have_url(re.compile("since="))
    assert int(re.search(r"since=(\d+)", page.url)[1]) == pytest.approx(
        site.gateway.clock.unix_offset + 1800, abs=30
    )
    expect(page.locator(".figures")).to_contain_text(re.compile(r"in 3[01] summaries"))
    assert page.locator("main img, main i:not(.key i)").count() == 0
    assert all(url.startswith(site.url) for url in page.fetched)


@pytest.mark.parametrize("path", ["/", "/nodes/1", "/nodes/1?last=365d", "/nodes/1?since=1&until=2"])
def test_nothing_is_wider_than_a_phone(site, browse, path):
    page = browse(site.url + path, width=360, height=3600, is_mobile=True, has_touch=True)
    expect(page.locator("[data-figure]:not(.js-plotly-plot)")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_page_of_another_site_cannot_post_through_the_browser(collect, browse, pump):
    target, elsewhere = collect(), collect(db=None)
    page = browse(f"{elsewhere.url}/health", bypass_csp=True)
    post = "([url, data]) => fetch(url, {method: 'POST', mode: 'no-cors', body: new Uint8Array(data)}).then(() => 1)"
    assert page.evaluate(post, [target.url, list(pump.receiver.payloads[0])]) == 1
    assert target.http.get("/api/nodes").json() == []
    page.evaluate(post, [elsewhere.url, list(pump.receiver.payloads[0])])
    assert len(target.http.get("/api/nodes").json()) == 1


def test_the_web_demo_prints_an_address_that_shows_its_sites(spawn, browse):
    demo = spawn("demo", "--web", "--listen", f"127.0.0.1:{free_port()}")
    url = eventually(lambda: re.search(r"http://\S+", demo.stdout.readline()))[0]
    expect(browse(url).locator(".fleet .row")).to_have_count(4)
    demo.terminate()
    assert demo.wait(60) == 0
