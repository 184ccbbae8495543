"""Names, units and words as devices give them, made safe to show and to store."""

from collections.abc import Iterable

MAX_NAME_LENGTH = 80


def clean(text: str | bytes) -> str:
    """The text on one line, cut to length, with nothing in it that a terminal would act on."""
    if isinstance(text, bytes):
        text = text.decode(errors="replace")
    return "".join(c if c.isprintable() else "?" for c in " ".join(text.split())[:MAX_NAME_LENGTH])


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with c1, c2, ... for blank ones and a number after each repeat."""
    found: dict[str, None] = {}
    for column, name in enumerate(names, 1):
        candidate = name = name or f"c{column}"
        repeat = 1
        while candidate in found:
            repeat += 1
            candidate = f"{name}_{repeat}"
        found[candidate] = None
    return list(found)
