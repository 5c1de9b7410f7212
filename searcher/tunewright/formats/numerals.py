"""Numbers as people, spreadsheets and other programs write them in text."""

import re

Number = int | float

INTEGER = re.compile(r"[+-]?\d{1,300}")
DECIMAL = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[.,' \xa0\u202f])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?")
DECIMAL_OR_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[.,])\d{3}")
_NOT_FINITE = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)
# Two ways to keep a spreadsheet from taking a cell for a number.
_KEPT_AS_TEXT = re.compile(r"'(\d.*)|=\"(.*)\"")
# Not Unicode's compatibility form, which would make 102 of ten squared.
_FULL_WIDTH = {ord(character) + 0xFEE0: character for character in "0123456789+-.,eE"}


def is_numeral(text: str) -> bool:
    return bool(DECIMAL.fullmatch(text) or GROUPED.fullmatch(text) or _NOT_FINITE.fullmatch(text))


def undisguised(text: str) -> str:
    """`16` for `'16`, `="16"` and full-width digits. Text that is no number stays as it is."""
    kept = _KEPT_AS_TEXT.fullmatch(text)
    plain = (kept[1] or kept[2] if kept else text).translate(_FULL_WIDTH)
    return plain if plain != text and is_numeral(plain) else text


def number_in(text: str) -> Number | None:
    """The number in a text that a program wrote, where a point is the decimal mark."""
    text = undisguised(text.strip())
    if INTEGER.fullmatch(text):
        return int(text)
    return float(text) if DECIMAL.fullmatch(text) and "," not in text else None
