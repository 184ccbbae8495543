import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, closing

import numpy as np
import pytest
from click.testing import CliRunner

from lampyr.cli import main
from tests.support import require
from tools.panels import DATA
from tools.servers import MOSQUITTO, Broker, WebServer


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def data():
    require(DATA.is_dir(), f"the public data is not at {DATA}; set LAMPYR_DATA")
    return DATA


@pytest.fixture(autouse=True)
def own_state_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "default-state"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "default-data"))


@pytest.fixture
def lampyr():
    """Runs a command in this process, and returns click's result."""
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def spawn():
    """Starts a command in a process of its own, which ends with the test."""
    started = []

    def start(*arguments, **environment):
        command = [sys.executable, "-m", "lampyr", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, env=os.environ | environment, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def later():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def web(later):
    return later.enter_context(closing(WebServer()))


@pytest.fixture
def broker(tmp_path, later):
    require(MOSQUITTO, "mosquitto is not installed")
    broker = Broker(tmp_path)
    later.callback(broker.stop)
    broker.url = f"mqtt://127.0.0.1:{broker.port}"
    return broker


@pytest.fixture
def browse():
    """Opens a page in headless Chromium. An error in its scripts fails the test."""
    from playwright.sync_api import expect, sync_playwright  # not every run of the tests has it

    require(chromium := shutil.which("chromium"), "chromium is not installed")
    errors = []

    def open_page(url, width=1200, height=900, **settings):
        page = browser.new_page(viewport={"width": width, "height": height}, **settings)
        page.fetched = []
        page.on("request", lambda request: page.fetched.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(url)
        return page

    with sync_playwright() as playwright:
        expect.set_options(timeout=30_000)
        browser = playwright.chromium.launch(executable_path=chromium)
        yield open_page
        browser.close()
    assert errors == []
