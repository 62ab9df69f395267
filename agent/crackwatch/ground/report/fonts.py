"""Finds the letters for which this computer has no font. Typst would print them as empty boxes, and say nothing."""

import json
import unicodedata

import typst

_UNASSIGNED = "\U0010fffd"
_PROBE = b"""#set page(width: 30pt, height: 30pt, margin: 2pt)
#json(bytes(sys.inputs.letters)).map(text).join(pagebreak())"""


def missing_fonts(text: str) -> str | None:
    """What to tell the user, if anything."""
    letters = sorted({letter for letter in text if ord(letter) > 0x24F and unicodedata.category(letter)[0] in "LNS"})
    if not letters:
        return None
    empty, *pages = typst.compile(_PROBE, format="svg", sys_inputs={"letters": json.dumps([_UNASSIGNED, *letters])})
    scripts = {
        unicodedata.name(letter, "unknown").split()[0]
        for letter, page in zip(letters, pages, strict=True)
        if page == empty
    }
    if not scripts:
        return None
    east_asian = scripts & {"CJK", "HIRAGANA", "KATAKANA", "HANGUL"}
    fonts = ["Noto Sans CJK (fonts-noto-cjk)"] * bool(east_asian) + ["Noto Sans (fonts-noto-core)"] * bool(
        scripts - east_asian
    )
    names = ", ".join(sorted(script if script == "CJK" else script.capitalize() for script in scripts))
    return (
        f"The PDF shows empty boxes for {names} letters, for lack of a font. "
        f"Install {' and '.join(fonts)}, and write it again."
    )
