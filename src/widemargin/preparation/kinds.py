"""Which kind of value a column holds, and its cells as numbers of that kind."""

import re
from collections import Counter
from functools import partial

import numpy as np

from widemargin.core.arrays import Array

from .cells import (
    EPOCH,
    GAPS,
    is_placeholder,
    quote,
    read_boolean,
    read_date,
    read_number,
    read_time,
    unit_of,
)
from .table import Column

NUMERIC_KINDS = ("number", "boolean", "date", "time")

_KIND_OF_DTYPE = dict.fromkeys("fiu", "number") | {"b": "boolean", "M": "date", "m": "time"}
_EXPECTED = {
    "number": "a number",
    "boolean": "true or false",
    "date": "a date in the column's form, or in the form 2024-01-31",
    "time": "a time such as 14:30:00",
}
# Two values with one unit, such as "36 months" and "60 months", lose nothing as categories.
_MIN_VALUES_OF_A_UNIT = 3


def kind_of(column: Column) -> str:
    """One of `NUMERIC_KINDS`, "category" or "empty".

    The majority decides, of the rows or of the different values. So a stray word among numbers
    is refused by `numbers_of`, and does not turn them into categories.
    """
    declared = column.name in column.table.categorical
    if not declared and (kind := _KIND_OF_DTYPE.get(column.cells.dtype.kind)):
        return "empty" if np.isnan(column.cells).all() else kind
    texts, codes = column.distinct
    if GAPS.issuperset(texts):
        return "empty"
    counts = dict(zip(texts, np.bincount(codes).tolist(), strict=True))
    texts = [text for text in texts if not is_placeholder(text)]
    if declared or not texts:
        return "category"
    if all(read_number(text) is not None for text in texts):
        return "number"
    if all(read_boolean(text) is not None for text in texts):
        return "boolean"
    n_rows = sum(counts[text] for text in texts)
    for kind, alike in _group_by_kind(texts).items():
        if 2 * len(alike) > len(texts) or 2 * sum(counts[text] for text in alike) >= n_rows:
            return kind
    return "category"


def _group_by_kind(texts: list[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {"number": [], "date": [], "time": []}
    units = {}
    for text in filter(re.compile(r"\d").search, texts):
        if read_number(text) is not None:
            groups["number"].append(text)
        elif read_date(text, True) is not None or read_date(text, False) is not None:
            groups["date"].append(text)
        elif read_time(text) is not None:
            groups["time"].append(text)
        elif (unit := unit_of(text)) is not None:
            units[text] = unit
    uses = Counter(units.values())
    groups["number"] += [
        text for text, unit in units.items() if not unit or uses[unit] >= _MIN_VALUES_OF_A_UNIT
    ]
    return groups


def day_order_of(column: Column) -> bool | None:
    """Whether dates such as 01/02/2024 put the day first; None if the column has none."""
    if column.cells.dtype.kind == "M":
        return None
    texts, codes = column.distinct
    unread = [text for text in texts if read_date(text) is None]
    by_day, by_month = (
        [text for text in unread if read_date(text, day_first) is not None]
        for day_first in (True, False)
    )
    if by_day and by_day == by_month:
        raise column.error(
            f"{quote(by_day[0])} may have the day or the month first, and no other row tells. "
            f"Write the dates as 2024-01-31, or {_leave_out(column)}.",
            int(np.argmax(codes == texts.index(by_day[0]))),
        )
    return len(by_day) >= len(by_month) if by_day or by_month else None


def numbers_of(column: Column, kind: str, day_first: bool | None = None, advice: str = "") -> Array:
    """The cells in float64, with NaN for a gap. A cell of another kind is refused.

    `advice` is one more way out for the message to offer.
    """
    cells = column.cells
    if _KIND_OF_DTYPE.get(cells.dtype.kind) != kind:
        numbers = _read_texts(column, kind, day_first, advice)
    elif kind == "date":
        numbers = (cells - np.datetime64(EPOCH)) / np.timedelta64(1, "D")
    elif kind == "time":
        numbers = cells / np.timedelta64(1, "s")
    else:
        numbers = cells.astype(np.float64, copy=False)
    if (infinite := np.isinf(numbers)).any():
        problem = "the number is infinite. Give a finite one, or leave the cell empty."
        raise column.error(problem, int(infinite.argmax()))
    return numbers


def _read_texts(column: Column, kind: str, day_first: bool | None, advice: str) -> Array:
    read = {"number": read_number, "boolean": read_boolean, "time": read_time}.get(
        kind, partial(read_date, day_first=day_first)
    )
    texts, codes = column.distinct
    numbers = [np.nan if is_placeholder(text) else read(text) for text in texts]
    if None in numbers:
        code = numbers.index(None)
        row = int(np.argmax(codes == code))
        cure = _cure(column, texts[code], row) if kind == "number" else "Correct or empty the cell."
        problem = f"{quote(texts[code])} is not {_EXPECTED[kind]}. {cure} {advice}"
        raise column.error(problem.strip(), row)
    return np.array(numbers, np.float64)[codes]


def _cure(column: Column, text: str, row: int) -> str:
    unit = unit_of(text)
    if unit == "" and column.table.unit == "line":
        return "State the decimal mark: --decimal , for 1.234,5 or --decimal . for 1,234.5."
    if unit == "":
        return "Tell the table's reader which marks are used for decimals and thousands."
    if unit:
        return f"Write plain numbers such as -12.5, without the {quote(unit)}."
    if row == 0 and not any(map(str.isdigit, text)):
        return "Correct or empty the cell, or remove the row if it holds units or headings."
    return "Correct or empty the cell."


def _leave_out(column: Column) -> str:
    return "leave the column out" + (" with --ignore" if column.table.source else "")


def other_uses(column: Column) -> str:
    """Advice for training, when a column may have been meant as text."""
    how = "with --categorical" if column.table.source else "with a categorical dtype"
    return f"Otherwise declare its values to be categories {how}, or {_leave_out(column)}."
