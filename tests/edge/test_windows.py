import numpy as np
import pytest

from edge.batch import Batch, Channel
from edge.sample import Sample
from gateway.messages.documents import summary_document
from gateway.state.packing import pack
from tests.support import Stream, two_states


@pytest.mark.parametrize("window", [1, 7, 1000, "90s"])
def test_merged_statistics_match_numpy(random, window):
    rows = random.normal([1e9, 0, 5], [1e-2, 1e6, 0], (300, 3))
    rows[random.random(rows.shape) < 0.2] = np.nan
    document = summary_document(Stream(window).total(rows))
    assert document["rows"] == 300
    for column, found in zip(rows.T, document["channels"].values()):
        x = column[~np.isnan(column)]
        assert (found["count"], found["min"], found["max"]) == (len(x), x.min(), x.max())
        assert (found["mean"], found["std"]) == (
            pytest.approx(x.mean(), rel=1e-13),
            pytest.approx(x.std(), rel=1e-5),
        )


def test_timed_windows_adjoin_and_end_on_time_with_no_further_row():
    stream = Stream("60s", period=7)
    summaries = stream.feed(np.ones((20, 1)))
    assert stream.windows.tick(179.9) == []
    summaries += stream.windows.tick(180) + stream.windows.tick(239)
    assert [(each.start, each.end, each.rows) for each in summaries] == [
        (0, 60, 9),
        (60, 120, 9),
        (120, 180, 2),
    ]


def test_a_silent_node_is_reported_each_window_and_a_slow_one_is_not():
    silent, slow = Stream("60s"), Stream("60s", period=600)
    silent.feed(np.ones((30, 1)))
    slow.feed(np.ones((5, 1)))
    reports = [each for now in (60, 120, 180) for each in silent.windows.tick(now)]
    assert [(each.rows, each.quality.silent_s) for each in reports] == [(30, 31), (0, 60), (0, 60)]
    assert [each.rows for now in range(2400, 3000, 60) for each in slow.windows.tick(now)] == [1]


def test_silence_is_reported_and_is_no_time_in_a_mode(random):
    stream = Stream(100)
    stream.feed(random.normal(size=(150, 1)))
    stream.rows += 3600
    (summary,) = stream.feed(random.normal(size=(50, 1)))
    assert (summary.quality.silent_s, summary.modes.uses[0].seconds) == (3601, 100)


def test_channels_and_words_keep_their_places_however_they_arrive():
    stream = Stream(100)
    stream.feed([[1, 0]], ["a", Channel("state", kind="word", words=("RUN",))])
    total = stream.total([[0, 5], [1, 7]], [Channel("state", kind="word", words=("OFF", "RUN")), "b"])
    found = summary_document(total)["channels"]
    assert [(name, each["count"]) for name, each in found.items()] == [("a", 1), ("state", 3), ("b", 2)]
    assert found["state"]["words"] == {"RUN": 2, "OFF": 1}


def test_a_window_of_nothing_but_losses_has_a_summary():
    stream = Stream("60s")
    stream.windows.add(Batch("node", (Channel("a"),), np.empty(0), np.empty((0, 1))), now=5)
    assert summary_document(stream.windows.tick(65)[0])["channels"]["a"]["mean"] is None


def test_a_counter_gives_its_last_value_and_its_increase_across_resets_and_windows():
    energy = np.concatenate([1000 + np.arange(150) * 2, np.arange(1, 101) * 2])
    found = summary_document(Stream(60).total(energy[:, None]))["channels"]["c0"]
    assert (found["kind"], found["last"], found["increase"]) == ("counter", 200, 298 + 200)


def test_the_label_decides_what_is_selected(random):
    rows, _ = two_states(random, 2000)
    grade = random.integers(2, size=2000)
    total = Stream(label="grade").total(
        np.column_stack([rows, random.normal(grade * 3.0), grade]), [*"abcde", "grade"]
    )
    assert total.selection.channels == ("e",)


def test_what_is_learned_does_not_grow_with_the_stream(random):
    stream, sizes = Stream(1000, events=["c0>122"]), []
    for rows in (20_000, 200_000):
        stream.feed(two_states(random, rows)[0])
        sizes.append(len(pack(stream.analyzer.model)))
    assert sizes[1] <= sizes[0] + 200


def test_a_sample_is_even_in_order_and_the_same_however_it_is_fed():
    rows, whole, pieces = np.arange(50_000.0)[:, None], Sample(500), Sample(500)
    whole.add(rows)
    for piece in np.array_split(rows, 77):
        pieces.add(piece)
    assert (whole.rows == pieces.rows).all()
    assert (np.diff(whole.rows[:, 0]) > 0).all()
    assert np.histogram(whole.rows, 5)[0] == pytest.approx([100] * 5, abs=30)
