import re

import pytest

from gateway.config import Config, UplinkConfig, load_config
from gateway.messages.values import to_wire
from tests.support import ROOT, blocks


@pytest.mark.parametrize("page", ["analysis.md", "waveforms.md"])
def test_the_python_example_runs(page):
    (example,) = blocks(page, "python")
    exec(example, {})


def test_the_formula_for_values_is_what_the_encoder_uses():
    exec(blocks("messages.md", "python")[0], page := {})
    for most in (1.0, 1.01, 1.02, 1.09, 1.1, 1.99, 2.0):
        given = 1.0, most, (2 + most) / 3, (most - 1) / 7
        assert page["values"](*to_wire(*given, 2), 2) == pytest.approx(given, abs=(most - 1) / 190)


def test_the_sample_configuration_loads_and_shows_every_key(tmp_path):
    sample = re.sub(r"^# (?=\w+ =)", "", blocks("configuration.md", "toml")[0], flags=re.M)
    (tmp_path / "sample.toml").write_text(sample)
    assert len(load_config(tmp_path / "sample.toml", {}).analysis.events) == 2
    assert [
        key
        for key in Config.__struct_fields__ + UplinkConfig.__struct_fields__
        if not re.search(rf"^({key} =|\[\[{key}]])", sample, re.M)
    ] == []


def test_the_code_and_tests_that_the_methods_page_names_exist():
    source = "".join(
        path.read_text() for top in ("edge", "kernels", "tests") for path in (ROOT / top).rglob("*.py")
    )
    rows = [line for line in (ROOT / "docs/methods.md").read_text().splitlines() if line.startswith("|")]
    names = re.findall(r"`(\w+)`", "".join(rows))
    assert len(names) > 25
    assert [name for name in names if f"def {name}(" not in source] == []
