"""Ways to put users' text into HAProxy's configuration as mere text.

HAProxy reads a line in up to three passes: words (quotes, ``\\``, ``$`` and
``#``), formats (``%`` and spaces) and expressions (commas and brackets).
Nothing here escapes a list of dangerous characters. All but a few harmless
ones are written as numbers, so each pass sees nothing that it could act on.
"""

import re

_HARMLESS = re.compile(r"[A-Za-z0-9._/:-]+")


def word(text: str) -> str:
    """Spell non-empty text as one word of a line."""
    return "".join(
        chr(byte) if _HARMLESS.match(chr(byte)) else f"\\x{byte:02x}"
        for byte in text.encode()
    )


def literal(text: str) -> str:
    """Spell text as part of a format, such as a header's value."""
    if _HARMLESS.fullmatch(text):
        return text
    return f"%[bin({text.encode().hex()})]" if text else "%[str()]"


def pattern(text: str) -> str:
    """Spell ASCII text as part of a single-quoted regular expression."""
    return "".join(
        each if each.isalnum() or each == "/" else f"\\x{ord(each):02x}"
        for each in text
    )
