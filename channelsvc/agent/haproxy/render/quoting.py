"""Quotes users' text so that HAProxy's configuration cannot interpret it.

HAProxy reads a line in up to three passes: words (quotes, ``\\``, ``$`` and
``#``), formats (``%`` and spaces) and expressions (commas and brackets).
Nothing here escapes a list of dangerous characters. All but a few harmless
ones are written as numbers, so each pass sees nothing that it could act on.
"""

import re

_HARMLESS = re.compile(r"[A-Za-z0-9._/:-]+")
# Well within the longest argument that HAProxy parses.
_ARGUMENT = 4096


def word(text: str) -> str:
    """Quote non-empty text as one word of a line."""
    return "".join(
        chr(byte) if _HARMLESS.match(chr(byte)) else f"\\x{byte:02x}"
        for byte in text.encode()
    )


def literal(text: str) -> str:
    """Quote text as part of a format, such as a header's value."""
    if _HARMLESS.fullmatch(text):
        return text
    digits = text.encode().hex()
    pieces = [
        f"%[bin({digits[start : start + _ARGUMENT]})]"
        for start in range(0, len(digits), _ARGUMENT)
    ]
    return "".join(pieces) or "%[str()]"


def pattern(text: str) -> str:
    """Quote ASCII text as part of a single-quoted regular expression."""
    return "".join(
        each if each.isalnum() or each == "/" else f"\\x{ord(each):02x}"
        for each in text
    )
