"""What `analyze` adds for sound files, and for a folder of them."""

from collections.abc import Mapping
from typing import Any

from lampyr.reports.terminal.style import aligned, bold
from lampyr.reports.wording import number, percent


def sound_lines(tracks: Mapping[str, Mapping[str, float | None]]) -> str:
    forms = {
        "pitch_hz": "pitch {} Hz",
        "tempo_bpm": "tempo {} bpm",
        "modulation_hz": "loudness pulses at {} Hz",
    }
    said = {
        name: [
            form.format(number(value))
            for key, form in forms.items()
            if (value := found[key]) and (key != "pitch_hz" or (found["pitch_strength"] or 0) >= 0.75)
        ]
        for name, found in tracks.items()
    }
    return "".join(
        f"\n\n{bold(f'{name}, as a whole')}: {', '.join(each) or 'no steady pitch or beat'}"
        for name, each in said.items()
    )


def class_report(found: Mapping[str, Any]) -> str:
    rows = [["", "files", "blocks", "right", "mostly taken for"]]
    for name, each in found["classes"].items():
        wrong = {other: count for other, count in each["taken_for"].items() if other != name}
        right = percent(each["taken_for"].get(name, 0) / each["examples"])
        rows.append(
            [
                name,
                str(each["files"]),
                f"{each['examples']:,}",
                right,
                max(wrong, key=lambda other: wrong[other], default=""),
            ]
        )
    basis = {
        "files": "Each file was judged by a model of other files.",
        "stretches": "With under five files a class, each fifth of a class was judged by the rest. "
        "New recordings may score lower.",
    }
    return "\n".join(
        [
            f"{bold('Features that best tell the classes apart')}: {', '.join(found['selected'])}",
            f"{bold('Cross-validated accuracy')}: {found['accuracy']:.1%}, "
            f"where guessing gives {1 / len(found['classes']):.0%}",
            f"  {basis[found['folds']]}\n",
            *aligned(rows, "<>>><"),
        ]
    )
