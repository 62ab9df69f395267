"""What a report is made of. The HTML and PDF templates each lay out these few kinds of block."""

from collections.abc import Iterable, Sequence
from typing import Any

Block = dict[str, Any]
Cell = dict[str, Any]


def cell(text: object, *, link: str | None = None, anchor: str | None = None, colour: str | None = None) -> Cell:
    """`link` leads to an anchor. A `colour` shows as a swatch before the text."""
    return {"text": "" if text is None else str(text), "link": link, "anchor": anchor, "colour": colour}


def _cell(value: object) -> Cell:
    return value if isinstance(value, dict) else cell(value)


def heading(text: str, *, level: int = 1, anchor: str | None = None, new_page: bool = False) -> Block:
    return {"type": "heading", "text": text, "level": level, "anchor": anchor, "new_page": new_page}


def paragraph(text: str, *, strong: bool = False) -> Block:
    return {"type": "paragraph", "text": text, "strong": strong}


def caveats(texts: Sequence[str]) -> list[Block]:
    return [{"type": "caveats", "texts": texts}] if texts else []


def facts(*pairs: tuple[str, object]) -> Block:
    """Those without a value are left out."""
    return {"type": "facts", "pairs": [[name, _cell(value)] for name, value in pairs if value]}


def table(
    name: str, head: Sequence[str], rows: Iterable[Sequence[object]], *, numbers: Sequence[int] = (), wide: int = 0
) -> Block:
    """`numbers` are the columns that align right, and `wide` is the one that takes the spare room."""
    return {
        "type": "table",
        "name": name,
        "head": head,
        "rows": [list(map(_cell, row)) for row in rows],
        "numbers": list(numbers),
        "wide": wide,
    }


def card(title: str, anchor: str, colour: str, pictures: Sequence[tuple[str, str]], details: Block) -> Block:
    """`pictures` are captions with their files."""
    return {"type": "card", "title": title, "anchor": anchor, "colour": colour, "pictures": pictures, "facts": details}
