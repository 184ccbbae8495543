import os
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from lampyr.cli import main
from tests.support import require
from tools.panels import DATA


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
