"""Writes model/tokenizer/unicode_tables.h by probing the installed `tokenizers` package.

Run it with Python 3.11, whose Unicode version is that of PCRE2 10.42, the oldest supported.
"""

import sys
import unicodedata
from pathlib import Path

import regex  # type: ignore[import-untyped]
import tokenizers

OUTPUT = Path(__file__).parent.parent / "model/tokenizer/unicode_tables.h"
PCRE2_UNICODE = "14.0.0"
CHARACTERS = [chr(code) for code in range(sys.maxunicode + 1) if not 0xD800 <= code <= 0xDFFF]


def stand_ins() -> dict[int, int]:
    """Maps each character whose category is new to an old one of that category and length."""
    everything = "".join(CHARACTERS)
    result = {}
    for category in sorted({unicodedata.category(c) for c in CHARACTERS} - {"Cn", "Co"}):
        pattern = tokenizers.Regex(rf"\P{{{category}}}+")
        members = tokenizers.normalizers.Replace(pattern, "").normalize_str(everything)
        old = {len(c.encode()): c for c in members if unicodedata.category(c) == category}
        for character in members:
            if unicodedata.category(character) != category:
                result[ord(character)] = ord(old[len(character.encode())])
    return result


def unknown_to_nfc() -> list[int]:
    """The characters that take part in normalization today, but not in the package."""
    decompose = tokenizers.normalizers.NFD().normalize_str
    everything = "".join(CHARACTERS)
    composites = regex.findall(r"\p{Decomposition_Type=Canonical}", everything)
    known = {c for c in composites if decompose(c) != c}
    known |= set(decompose("".join(known)))
    for mark in regex.findall(r"\P{Canonical_Combining_Class=0}", everything):
        # Between marks of the highest and the lowest class, only a starter keeps them apart.
        if decompose(f"\u0345{mark}\u0334")[0] != "\u0345":
            known.add(mark)
    active = regex.findall(r"[\p{dt=Canonical}\P{ccc=0}\p{NFC_Quick_Check=Maybe}]", everything)
    return [ord(c) for c in active if c not in known]


def table(name: str, comment: str, entries: dict[int, int]) -> str:
    ranges: list[list[int]] = []
    for code, stand_in in sorted(entries.items()):
        if ranges and ranges[-1][1:] == [code - 1, stand_in]:
            ranges[-1][1] = code
        else:
            ranges.append([code, code, stand_in])
    cells = [f"{{0x{first:05x}, 0x{last:05x}, 0x{other:05x}}}," for first, last, other in ranges]
    rows = "".join(f"    {' '.join(cells[i : i + 3])}\n" for i in range(0, len(cells), 3))
    return f"\n/* {comment} */\nstatic const struct code_range {name}[] = {{\n{rows}}};\n"


def main() -> None:
    if unicodedata.unidata_version != PCRE2_UNICODE:
        sys.exit(f"this needs a Python with Unicode {PCRE2_UNICODE}")
    OUTPUT.write_text(
        f"/* Written by tools/{Path(__file__).name} from tokenizers {tokenizers.__version__}. */\n"
        "#pragma once\n\n#include <stdint.h>\n\n"
        "struct code_range {\n    int32_t first, last, stand_in;\n};\n"
        + table(
            "NEWER_THAN_PCRE2", "Characters whose category is newer than Unicode 14.", stand_ins()
        )
        + table(
            "NEWER_THAN_NFC",
            "Characters that the package's NFC does not know, and so leaves alone.",
            dict.fromkeys(unknown_to_nfc(), 0),
        )
    )


if __name__ == "__main__":
    main()
