import json
from datetime import UTC, datetime

import numpy as np
import pytest

from gateway.decoding.stream import StreamDecoder
from gateway.sources.port import Chunk
from tests.support import Decoded, split_at_random

NOON = datetime(2024, 3, 14, 13, 5, 9, tzinfo=UTC).timestamp()


def lines(*text, recorded=False):
    return Decoded("".join(f"{line}\r\n" for line in text).encode(), recorded=recorded)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("407", {"c1": 407}),
        (" 18.62   47.10 -1e3 ", {"c1": 18.62, "c2": 47.1, "c3": -1000}),
        ("1\t\t.5", {"c1": 1, "c2": None, "c3": 0.5}),
        ("1 , +2 , 3.", {"c1": 1, "c2": 2, "c3": 3}),
        ("1,5;2,25;", {"c1": 1.5, "c2": 2.25}),
        ("flow:3.41\thead:12.8", {"flow": 3.41, "head": 12.8}),
        ("a=1, state=RUN b = ovf", {"a": 1, "state": "RUN", "b": None}),
        ("Rel damp: 52.30%  Air: 19.40°C 66.92°F", {"Rel damp": 52.3, "Air": 19.4, "Air_2": 66.92}),
        ("10:15:30.120 -> [5123] [INFO] S1: 27.0, Probe 2: 48", {"S1": 27, "Probe 2": 48}),
        (
            '{"env": {"t": 7.4, "rh": nan}, "run": true, "v": [1, "2"]}',
            {"env.t": 7.4, "env.rh": None, "run": 1, "v.0": 1, "v.1": 2},
        ),
        ('{"at":"2024-03-14T13:05:09Z","say":"a: b, c","x":-0.00}', {"say": "a: b, c", "x": 0}),
    ],
)
def test_each_dialect(line, expected):
    decoded = lines(*[line] * 5)
    assert [dict(zip(decoded.names, row)) for row in decoded.rows] == [expected] * 5
    assert decoded.quality.rejected == 0


def test_units_are_taken_from_the_line_or_the_header():
    assert [each.unit for each in lines(*["t: 3 C rh: 40% g: 9.7 m/s^2"] * 3).channels] == ["C", "%", "m/s^2"]
    assert [each.unit for each in lines("t [K],n", "1,2", recorded=True).channels] == ["K", ""]


def test_numbers_are_read_as_python_reads_them(random):
    values = (random.uniform(1, 10, 3000) * 10.0 ** random.integers(-5, 15, 3000)).tolist()
    texts = [form.format(value) for value in values for form in ("{!r}", "{:.2f}", "{:.6e}")]
    assert [row[0] for row in lines(*texts).rows] == [float(text) for text in texts]
    extremes = ["1e308", "1e-320", "123456789012345678901234567890", "0." + "0" * 40 + "7", "0e999"]
    assert [row[0] for row in lines(*extremes, "1e999").rows] == [
        *(pytest.approx(float(x), 1e-14, 1e-322) for x in extremes[:-1]),
        None,
        None,
    ]


def test_json_keys_may_be_missing_reordered_or_new():
    sent = [{"a": 1, "b": 2}] * 3 + [{"b": 3, "a": 4}, {"b": 5}, {"a": 6, "b": None, "c": "x"}]
    assert lines(*map(json.dumps, sent)).rows == [[1, 2]] * 3 + [[4, 3], [None, 5], [6, None, "x"]]


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        (
            '{"flow":1,"head":2}',
            ['ow":1,"head":2}', '{"flow":1,"he', '{"flow":1,"hfad":2}', '{"flow":1x,"head":2}', "[" * 9000],
        ),
        (
            "flow:1 head:2",
            ["ow:1 head:2", "flow:1", "flow:1 head:", "flow:1 heflow:1 head:2", "flow:1 head:2.3.4"],
        ),
        ("1,2", ["1", "1,2,1,2", "1,x", "1,2\x07", "x" * 99_000]),
    ],
)
def test_boot_text_and_torn_lines_are_counted_and_never_become_channels(good, bad):
    boot = [
        "\xff\xfe\x03",
        "rst:0x1 (POWERON_RESET),boot:0x13",
        *["load:0x3fff0030,len:1344"] * 3,
        "Sensor ready",
    ]
    decoded = lines(*boot, *[good] * 4, *[line for each in bad for line in (each, good)])
    assert decoded.rows == [[1, 2]] * (4 + len(bad))
    assert decoded.quality.rejected == len(boot) + len(bad)


def test_lines_that_each_give_part_of_a_record_make_one_row():
    record = ["Accel X: {}, Y: 2", "Spin X: 3, Y: 4", "Air = 5 *C", ""]
    decoded = lines(*(line.format(number) for number in range(9) for line in record), "Accel X: 9, Y: 2")
    assert decoded.names == ["Accel X", "Accel Y", "Spin X", "Spin Y", "Air"]
    assert decoded.rows == [*([number, 2, 3, 4, 5] for number in range(9)), [9, 2, None, None, None]]


@pytest.mark.parametrize("form", ["{},2", "a:{} b:2", '{{"a":"{}","b":2}}'])
def test_a_recurring_word_in_place_of_a_number_is_a_missing_value(form):
    decoded = lines(*(form.format(a) for a in [1] * 9 + ["ERR"] * 20 + [3] * 9))
    assert (decoded.rows, decoded.quality.rejected) == ([[1, 2]] * 9 + [[None, 2]] * 20 + [[3, 2]] * 9, 0)


def test_a_column_that_has_been_empty_may_turn_out_to_hold_words():
    decoded = lines("a,fault", *["1,"] * 500, "2,E12", "3,", "4,7", recorded=True)
    assert decoded.rows[499:] == [[1, None], [2, "E12"], [3, None], [4, "7"]]


def test_a_blank_line_ends_a_record_so_a_late_start_pairs_rightly():
    decoded = lines("b = 0", *(line for n in range(1, 7) for line in ("", f"a = {n}", f"b = {n}")))
    assert decoded.rows[-2:] == [[5, 5], [6, 6]]


@pytest.mark.parametrize("form", ["{},1", "t:{} n:1", '{{"t":{},"n":1}}'])
def test_a_lost_decimal_point_is_damage_and_a_real_spike_is_not(form):
    decoded = lines(
        *(
            form.format(t)
            for t in ["23.01"] * 15 + ["2304", "23.05", "2304.00", "0"] + ["23.01"] * 15 + ["2304"] * 9
        )
    )
    assert [row[0] for row in decoded.rows[14:18]] == [23.01, 23.05, 2304, 0]
    assert decoded.rows[-1][0] == 2304  # new firmware that prints whole numbers is followed


@pytest.mark.parametrize(
    ("later", "names"),
    [
        (["volts,amps", *["3,4"] * 9], ["volts", "amps"]),
        (["3 4 5"] * 9, ["c1", "c2"]),
        (["x:3 y:4"] * 9, ["x", "y"]),
    ],
)
def test_a_change_of_format_is_followed(later, names):
    decoded = lines("temp,rpm", *["1,2"] * 9, *later)
    assert (decoded.names[:4], decoded.quality.rejected) == (["temp", "rpm", *names], 0)
    assert [row[:4] for row in decoded.rows[9:]] == [[None, None, 3, 4]] * 9


def test_the_serial_monitors_stamps_date_a_table():
    decoded = lines(*["00:01:00.250 -> 20.26,50.3"] * 4, recorded=True)
    assert (decoded.rows[0], decoded.times[0]) == ([20.26, 50.3], 60.25)


@pytest.mark.parametrize(
    ("greeting", "row"), [("Starting...", "407"), ("Sensor ready", "1 2"), ("DHT test!", "1 2")]
)
def test_a_greeting_is_no_header(greeting, row):
    decoded = lines(greeting, *[row] * 4)
    assert (decoded.names[0], len(decoded.rows), decoded.quality.rejected) == ("c1", 4, 1)


def test_a_sensor_that_starts_as_nan_is_read_once_it_works():
    assert lines(*["1,nan"] * 5, "1,2").rows[-1] == [1, 2]


def test_a_remark_in_a_file_renames_nothing():
    decoded = lines("t1,t2", *["1,2"] * 5, "Sensor,swapped", *["3,4"] * 5, recorded=True)
    assert (decoded.names, len(decoded.rows), decoded.quality.rejected) == (["t1", "t2"], 10, 1)


def test_a_header_names_the_columns_and_may_come_again():
    decoded = lines("temp,state,rpm", *["1,RUN,2"] * 4, "temp,state,rpm", "3,OFF,")
    assert (decoded.names, decoded.rows[3:], decoded.quality.rejected) == (
        ["temp", "state", "rpm"],
        [[1, "RUN", 2], [3, "OFF", None]],
        0,
    )


def test_a_line_that_the_stream_ends_in_is_not_trusted():
    decoded = Decoded(b"12,345\n" * 4 + b"12,3")
    assert (len(decoded.rows), decoded.quality.rejected) == (4, 1)


@pytest.mark.parametrize("form", ['{{"a":{},"b":{}}}', "a:{} b:{}", "{};{}"])
@pytest.mark.parametrize("seed", range(8))
def test_how_the_bytes_are_split_changes_nothing_even_with_damage(form, seed):
    random = np.random.default_rng(seed)
    wire = np.frombuffer(
        "".join(form.format(*row) + "\r\n" for row in random.random((400, 2)).round(3)).encode(), np.uint8
    ).copy()
    wire[random.integers(len(wire), size=40)] = random.integers(256, size=40)
    whole, pieces = Decoded(wire.tobytes()), Decoded(*split_at_random(wire.tobytes(), random, 300))
    assert (whole.rows, whole.quality, whole.names) == (pieces.rows, pieces.quality, pieces.names)
    assert len(whole.names) == 2
    assert len(whole.rows) > 320


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("recorded", [False, True])
def test_no_soup_of_tokens_crashes_the_decoder(seed, recorded):
    random = np.random.default_rng(seed)
    tokens = [
        *(bytes([c]) for c in b'{}[]":,;= \t\\\0\xb0-.eT#'),
        b"12",
        b"nan",
        b"ab",
        b"10:15",
        b"2024-03-14",
        b"pm",
    ]
    soup = [
        b"".join(tokens[at] for at in random.integers(len(tokens), size=random.integers(9)))
        for _ in range(300)
    ]
    decoded = Decoded(
        b"".join((line + b"\n") * int(random.integers(1, 8)) for line in soup), recorded=recorded
    )
    assert not any(np.isinf(batch.values).any() for batch in decoded.batches)


def test_a_channel_of_endless_words_is_bounded():
    decoded = lines(*(f'{{"id":"u{number}"}}' for number in range(200)))
    assert (len(decoded.channels[0].words), decoded.rows[63], decoded.rows[64]) == (65, ["u63"], ["(other)"])


def test_too_many_channels_are_refused_in_words(caplog):
    assert lines(*[",".join("1" * 513)] * 5).rows == []
    assert "limit of 512 channels" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffa,b\n1.5,2\n3,4",
        "Pump log\n\nExported today,\na,b\n1.5,2\n\n,\n3,4\n",
        '"a";"b";;\r"1,5";"2";;\r3;4;;\r',
        '"a","b"\n"1",1.5,2\n"2",3,4\n',
        ",a,b\n0,1.5,2\n1,3,4\n",
        "# a  b\n1.5  2\n# a remark\n3    4\n",
        "a | b\n1.5 | 2\n3 | 4\n",
    ],
)
def test_a_table_as_people_save_it(text):
    decoded = Decoded(text.encode(), recorded=True)
    assert (decoded.names, decoded.rows, decoded.quality.rejected) == (["a", "b"], [[1.5, 2], [3, 4]], 0)


@pytest.mark.parametrize(
    "text",
    [
        'a,b\n"1,306",0.5 bar\n',
        "a;b\n1.306;0,5 bar\n",
        "a;b\n1\u00a0306;0,5bar\n",
        "a\tb\n1 306.0\t0.5 bar\n",
    ],
)
def test_thousands_separators_and_units_in_cells(text):
    decoded = Decoded((text + text[4:]).encode(), recorded=True)
    assert (decoded.rows, decoded.channels[1].unit) == ([[1306, 0.5]] * 2, "bar")


def test_a_damaged_first_row_is_counted_and_is_no_heading():
    decoded = lines("a,b", "1,about 2", "3,4", "5,6", recorded=True)
    assert (decoded.names, len(decoded.rows), decoded.quality.rejected) == (["a", "b"], 2, 1)


@pytest.mark.parametrize(
    "stamp",
    [
        "2024-03-14 13:05:09",
        "2024-03-14T15:05:09.000+02:00",
        "2024/03/14;13:05:09",
        "14.03.2024 13:05:09",
        "14/03/2024;13.05.09",
        "3/14/24 1:05:09 PM",
        "14 Mar 2024 13:05:09",
        "March 14, 2024 08:05:09 -0500",
    ],
)
def test_dates_and_times(stamp):
    assert lines(*[f"{stamp};1"] * 2, recorded=True).times == [NOON] * 2


def test_a_date_that_could_be_either_way_round_is_not_guessed_in_silence(caplog):
    lines("d,a", "01/02/2024,1", "02/02/2024,2", recorded=True)
    assert caplog.text == ""
    assert lines("d,a", "01/02/2024,1", recorded=True).rows == [[1]]
    assert "read as day/month" in caplog.text


def test_ragged_rows_are_not_taken_for_decimal_commas():
    assert lines("a,b,c", "1,2,3", "4,5", "6,7,8", "9,10", recorded=True).rows == []


def test_rows_are_dated_by_the_piece_that_they_came_in():
    decoder = StreamDecoder("port")
    decoder.feed(b"a:1\n" * 9, 0.0)
    pieces = [
        Chunk(b"a:1\n" * rows, [(0, at - 0.1)], at, False) for rows, at in ((1, 1.0), (8, 2.0), (3, 9.0))
    ]
    chunk = Chunk.joined(pieces)
    (batch,) = decoder.feed(chunk.data, chunk.received_s, chunk.earlier)
    assert batch.times.tolist() == pytest.approx([1] + [2] * 8 + [9] * 3, abs=0.1001)
    assert (np.diff(batch.times) > 0).all()


@pytest.mark.parametrize(("mark", "separator"), [(".", ","), (",", ";")])
def test_numbers_of_every_short_length_are_what_float_makes_of_them(random, mark, separator):
    def number():
        whole, part = (
            "".join(map(str, random.integers(10, size=random.integers(*n)))) for n in ((1, 7), (0, 6))
        )
        return (
            random.choice(["", "-", "+"])
            + whole
            + f".{part}" * bool(part)
            + random.choice(["", "", "", "e-2"])
        )

    cells = [["1.5", "2.5"]] * 3 + [[number(), number()] for _ in range(5000)]
    found = lines(*(separator.join(row).replace(".", mark) for row in cells), recorded=True)
    assert found.rows == [[float(each) for each in row] for row in cells]


@pytest.mark.parametrize("damaged", ["1.2.3", "1..2", "-", "--1", "1-2", "-.", "1\xff2"])
def test_a_damaged_short_number_is_no_value(damaged):
    found = lines(*['{"a":1.5,"long name":2}'] * 5, f'{{"a":{damaged},"long name":2}}')
    assert {row[0] for row in found.rows} <= {1.5, None}


def test_a_typeset_minus_in_a_file_is_a_minus():
    assert lines("a,b", *["\N{MINUS SIGN}1.5,2"] * 4, recorded=True).rows == [[-1.5, 2]] * 4
