import gzip
import json
from itertools import islice

import msgspec
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from sklearn.metrics import adjusted_rand_score

from firmware_sim import Device
from firmware_sim.scenarios import pump
from tools import panels


@pytest.fixture
def log(tmp_path):
    (tmp_path / "pump.csv").write_bytes(b"".join(Device(pump(), "csv", rows=6000)))
    return tmp_path / "pump.csv"


@pytest.mark.parametrize("format", ["binary", "json", "csv", "plotter"])
def test_a_captured_log_gives_the_true_modes_and_cause(lampyr, tmp_path, format):
    (tmp_path / "pump.log.gz").write_bytes(gzip.compress(b"".join(Device(pump(), format, rows=6000))))
    result = lampyr(
        "analyze", tmp_path / "pump.log.gz", "--event=alarm", "--json", "--assign", tmp_path / "modes.csv"
    )
    found, truth = json.loads(result.stdout), [mode for _, mode in islice(pump(), 6000)]
    assert (found["node"], found["rows"], found["rejected"], len(found["modes"])) == ("pump", 6000, 0, 4)
    assert set(found["events"]["alarm"]["features"][:2]) == {"inlet:low", "speed:high"}
    assert adjusted_rand_score(truth, pd.read_csv(tmp_path / "modes.csv")["mode"]) > 0.999


def test_every_switch_of_a_long_file_is_seen_so_close_modes_stay_apart(lampyr, tmp_path, random):
    rows, centres = 1_500_000, np.array([[22, -15], [29, -28], [-10, -26], [10, 16]])
    table = (random.normal(size=(rows, 2)) + centres[np.arange(rows) // 187_537 % 4]).round(3)
    (tmp_path / "long").write_bytes(msgspec.json.encode(table.tolist())[2:-2].replace(b"],[", b"\n"))
    found = json.loads(lampyr("analyze", tmp_path / "long", "--json").stdout)
    assert (found["rows"], found["rejected"], len(found["modes"])) == (rows, 0, 4)


def test_with_a_window_the_file_is_replayed_and_the_late_fault_is_new(lampyr, log):
    shown = lampyr("analyze", log, "--window=250").stdout
    assert "4,750  UNKNOWN BEHAVIOUR with vibration:high" in shown
    assert "NEW: mode 3" in shown


def test_the_page_stands_alone_and_keeps_names_as_text(lampyr, log, tmp_path, browse):
    log.write_text(log.read_text().replace("vibration", "<script>x</script>").replace("inlet", "<img src=x>"))
    assert lampyr("analyze", log, "--event=alarm", "--html", tmp_path / "page.html").exit_code == 0
    page = browse((tmp_path / "page.html").as_uri(), height=3000)
    expect(page.locator(".js-plotly-plot")).to_have_count(1 + 7 + 5)
    expect(page.locator("table.map")).to_contain_text("<img src=x> low")
    assert (page.locator("main img, main script").count(), page.fetched) == (0, [page.url])


def test_a_spreadsheet_does_not_run_a_nodes_name(lampyr, log, tmp_path):
    lampyr("analyze", log.rename(tmp_path / "=1+1.csv"), "--assign", tmp_path / "modes.csv")
    assert (tmp_path / "modes.csv").read_text().splitlines()[1].startswith("'=1+1,1,,")


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("--event=alrm", "did you mean 'alarm'?"),
        ("--ignore=zzz", "there are speed, flow"),
        ("--event=speed=FAST", "holds numbers"),
        ("--label=flow", "more than 64 values"),
        ("--window=60s", "no dates or times"),
        ("--window=0", "is not a length"),
        ("--html=/no/such/folder/page.html", "No such file"),
    ],
)
def test_a_mistake_is_one_line_with_its_remedy(lampyr, log, option, said):
    result = lampyr("analyze", log, option)
    assert (result.exit_code, len(result.stderr.splitlines())) == (1, 1)
    assert said in result.stderr


def test_unix_times_date_the_rows_and_their_order_matters_only_to_windows(lampyr, tmp_path):
    (tmp_path / "log").write_text(
        "timestamp,a\n" + "".join(f"{1700006000 - 60 * n}000,1\n" for n in range(101))
    )
    found = json.loads(lampyr("analyze", tmp_path / "log", "--json").stdout)
    assert (found["start"], found["end"]) == (1700000000, 1700006000)
    assert "newest to oldest" in lampyr("analyze", tmp_path / "log", "--window=1h").stderr


def test_the_input_is_never_overwritten(lampyr, log):
    assert "would destroy it" in lampyr("analyze", log, "--assign", log).stderr


@pytest.mark.parametrize(
    "content", [b"", b"a,b\n", b"Dear reader,\nthere is nothing here.\n", "a,b\n1,2\n".encode("utf-16")]
)
def test_a_file_with_no_readings_says_so(lampyr, tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    assert "found no readings" in lampyr("analyze", tmp_path / "file").stderr


@pytest.mark.parametrize(
    "content", ["7", "a,b\n1,\n", "a\n" + "1e300\n-1e300\n" * 99, '{"state":"ON"}\n' * 99]
)
def test_tiny_and_odd_tables_have_every_report(lampyr, tmp_path, content):
    (tmp_path / "file").write_text(content)
    assert lampyr("analyze", tmp_path / "file", "--html", tmp_path / "page.html").exit_code == 0
    assert (
        json.loads(lampyr("analyze", tmp_path / "file", "--json").stdout, parse_constant=pytest.fail)["rows"]
        > 0
    )


def test_the_failures_of_ai4i_are_explained_by_their_documented_rules(lampyr, data):
    events = [f"--event={name}" for name in ("HDF", "OSF", "TWF", "RNF")]
    found = json.loads(
        lampyr(
            "analyze", data / "ai4i2020/ai4i2020.csv", "--ignore=Machine failure", "--json", *events
        ).stdout
    )
    named = {name: set(event["features"][:2]) for name, event in found["events"].items()}
    assert named["HDF"] == {"Rotational speed [rpm]:low", "Air temperature [K]:high"}
    assert named["OSF"] == {"Torque [Nm]:high", "Tool wear [min]:high"}
    assert (named["TWF"], named["RNF"], found["events"]["HDF"]["count"]) == (
        {"Tool wear [min]:high"},
        set(),
        115,
    )


def test_air_qualitys_missing_code_stays_out_of_the_means(lampyr, data):
    path = data / "air-quality/AirQualityUCI.csv"
    found = json.loads(lampyr("analyze", path, "--json").stdout)
    table = pd.read_csv(path, sep=";", decimal=",").dropna(how="all").dropna(how="all", axis=1).iloc[:, 2:]
    assert (found["rows"], found["rejected"], list(found["channels"])) == (9357, 0, list(table))
    for name, values in table.items():
        channel = found["channels"][name]
        assert channel["mean"] == pytest.approx(values[values != -200].mean(), rel=1e-12)
        assert channel["missing_codes"] == {"-200": (values == -200).sum()}


def test_cmapss_as_it_stands(lampyr, data, tmp_path):
    found = json.loads(
        lampyr(
            "analyze", data / "cmapss/train_FD002.txt", "--json", "--assign", tmp_path / "modes.csv"
        ).stdout
    )
    assert (found["rows"], found["rejected"]) == (17141, 1)
    assert adjusted_rand_score(panels.cmapss()[1], pd.read_csv(tmp_path / "modes.csv")["mode"]) >= 0.95


TABLES = {
    "ai4i2020/*": {},
    "cmapss/*": {"sep": r"\s+", "header": None, "nrows": 17141},
    "gtzan-features/*": {},
    "occupancy-detection/*": {},
    "room-occupancy/*": {},
    "skab/*/*": {"sep": ";"},
    "steel-plates/*": {},
    "tennessee-eastman/*.dat": {"sep": r"\s+", "header": None},
    "uci-classic/glass.data": {"skipinitialspace": True},
    "uci-classic/vowel*": {"header": None},
}


@pytest.mark.parametrize("pattern", TABLES)
def test_with_no_flags_statistics_match_pandas_with_the_right_ones(lampyr, data, pattern):
    paths = list(data.glob(pattern))
    assert paths
    for path in paths:
        found, table = (
            json.loads(lampyr("analyze", path, "--json").stdout),
            pd.read_csv(path, **TABLES[pattern]),
        )
        assert found["rows"] == len(table)
        for column, values in table.select_dtypes("number").items():
            channel = found["channels"][f"c{column + 1}" if isinstance(column, int) else column]
            expected = len(values), values.min(), values.max(), values.mean(), np.std(values)
            assert [channel[key] for key in ("count", "min", "max", "mean", "std")] == pytest.approx(
                expected, 1e-11, 1e-9
            )
