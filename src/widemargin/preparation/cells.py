"""What the text of one cell means.

Readers type the same file differently: one gives True where another gives "TRUE", and 7.0 for
"007". Every decision is therefore made here, on a cell's value, whatever type it arrived in.
Each `read_*` function takes tidy text, and gives None if the text is not of its kind.
"""

import math
import re
import unicodedata
from datetime import date

# The spellings that pandas.read_csv turns into NaN. They must be gaps for every other reader too.
GAPS = frozenset(
    ["", "NA", "N/A", "n/a", "#N/A", "#N/A N/A", "#NA", "<NA>", "NULL", "null", "None"]
    + ["NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"]
)
# These may be categories, but among numbers or dates they can only be gaps.
_PLACEHOLDERS = frozenset(
    ["?", ".", "-", "--", "–", "—", "na", "n/a", "n.a.", "nan", "null", "\\n"]
)

LARGEST_EXACT_INTEGER = 2**53
SECONDS_A_DAY = 86_400
EPOCH = date(1970, 1, 1)

_PADDING = " \t\n\r\f\v\0\xa0\u2007\u2009\u200b\u202f\u3000\ufeff"
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3])
}
_TIME = re.compile(
    r"(?:(?P<days>-?\d{1,6}) days?,? \+?)?(?P<hours>\d{1,4}):(?P<minutes>[0-5]\d)"
    r"(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?(?:\s?(?P<half>[ap])m)?"
    r"(?: ?(?:z|utc|(?P<sign>[-+])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?))?",
    re.IGNORECASE,
)
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
    r"(\d{1,4}|[a-z]{3,9})([-/. ])(\d\d?|[a-z]{3,9})(?:\2|, )(\d{1,4})(?:(?:t|,? )(.+))?"
)
_QUANTITY = re.compile(
    r"[-+−]?(?P<before>(?:[A-Z]{0,2}[^\w\s#.,+−-]{1,2}\s?|[A-Z]{3}\s)?)[-+−]?"
    r"(?:\d{1,3}(?:[.,'’\s]\d\d\d?){0,5}[.,'’\s]\d{3}(?:[.,]\d+)?|\d+(?:[.,]\d*)?|[.,]\d+)"
    r"(?:[eE][-+]?\d+)?(?!(?:st|nd|rd|th)$)"
    r"(?P<after>(?:-|\s?[^\d\s.,/:+_-]\S{0,11}(?: [a-z.]{1,12}){0,2})?)"
)
# "Class 3" is a name, but a fraction is a measurement whatever surrounds it.
_FRACTION_IN_TEXT = re.compile(r"(?P<before>\D{0,30})\d+[.,]\d+(?P<after>\D{0,30})")
# What word processors and input methods put in the place of the keyboard's own signs.
_ASCII_SIGNS = str.maketrans("−–—－＋．‘’“”\xa0\u202f", "----+.''\"\"  ")


def tidy(text: str) -> str:
    """Drop padding, and compose accents so that text that looks equal is equal."""
    return unicodedata.normalize("NFC", text.strip(_PADDING))


def fold(text: str) -> str:
    """What is left without letter case, spaces and punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def quote(text: str) -> str:
    """Users' text for a message: short, on one line, and inert in a terminal."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def is_placeholder(text: str) -> bool:
    """Whether the text marks a gap in a column that does not hold categories."""
    return text in GAPS or text.lower() in _PLACEHOLDERS


def read_number(text: str) -> float | None:
    if "_" in text:  # float() would read the age group 18_24 as 1824.
        return None
    try:
        return float(text if text.isascii() else text.translate(_ASCII_SIGNS))
    except ValueError:
        return None


def read_boolean(text: str) -> float | None:
    return {"True": 1.0, "False": 0.0, "1": 1.0, "0": 0.0}.get(category_of(text))


def read_time(text: str) -> float | None:
    """A time of day or a duration, in seconds."""
    if not (match := _TIME.fullmatch(text)):
        return None
    hours = int(match["hours"])
    if match["half"]:
        hours = hours % 12 + (12 if match["half"] in "pP" else 0)
    minutes = 60 * hours + int(match["minutes"])
    if match["sign"]:
        ahead = 60 * int(match["zone_hours"]) + int(match["zone_minutes"] or 0)
        minutes -= ahead if match["sign"] == "+" else -ahead
    return SECONDS_A_DAY * int(match["days"] or 0) + 60 * minutes + float(match["seconds"] or 0)


def read_date(text: str, day_first: bool | None = None) -> float | None:
    """Days since 1970, in UTC if the text has a zone. 01/02/2024 needs `day_first`."""
    if not (match := _DATE.fullmatch(text.lower())):
        return None
    first, mark, second, third, time = match.groups()
    if len(first) == 4 and first.isdigit():
        year, month, day = first, second, third
    elif first in _MONTHS:
        month, day, year = first, second, third
    elif second in _MONTHS or (mark == "." and (len(third) == 4 or len(first + second) == 4)):
        day, month, year = first, second, third
    elif day_first is not None and (mark == "/" or (mark == "-" and len(third) == 4)):
        day, month, year = (first, second, third) if day_first else (second, first, third)
    else:
        return None
    seconds = read_time(time) if time else 0.0
    if seconds is None or len(year) not in (2, 4):
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # As POSIX has it.
    try:
        days = (date(century + int(year), _MONTHS.get(month) or int(month), int(day)) - EPOCH).days
    except ValueError:
        return None
    return days + seconds / SECONDS_A_DAY


def unit_of(text: str) -> str | None:
    """The unit of a number such as "$5" or "12 kg"; "" for "1,5"; None if there is no number."""
    match = _QUANTITY.fullmatch(text) or _FRACTION_IN_TEXT.fullmatch(text)
    return match["before"].strip() + match["after"].strip() if match else None


def category_of(text: str) -> str:
    """One spelling for every cell of equal value."""
    if text.lower() in ("true", "false"):
        return text.capitalize()
    number = read_number(text)
    if number is None or (math.isfinite(number) and abs(number) >= LARGEST_EXACT_INTEGER):
        return text.translate(_ASCII_SIGNS)
    # Parsers differ in the last bit of a fraction.
    return str(int(number)) if number.is_integer() else f"{number:.15g}"


def lookalikes(texts: list[str]) -> str | None:
    """A warning about the first two texts that seem to be one word, typed in two ways."""
    seen: dict[str, str] = {}
    for text in texts:
        # Signs tell grades and bounds apart: "AB+" from "AB-", and "<=50K" from ">50K".
        key = fold(text) + re.sub(r"[^-+<>=#]", "", text)
        if sum(map(str.isalpha, key)) > 1 and seen.setdefault(key, text) != text:
            return f"{quote(seen[key])} and {quote(text)} differ only in case or punctuation"
    return None
