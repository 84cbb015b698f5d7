"""What is done to one column, and how that is learnt from the training rows."""

from __future__ import annotations

import math
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import numpy as np

from widemargin.core.arrays import Array
from widemargin.core.limits import MAX_CATEGORIES

from .categories import MISSING, categories_of, values_of
from .cells import EPOCH, lookalikes, quote
from .identifiers import is_numeric_identifier, is_text_identifier, numbers_the_rows
from .kinds import NUMERIC_KINDS, day_order_of, kind_of, numbers_of, other_uses
from .spelling import CASED_CODES, EXACT, MATCHINGS, case_pair, describe_case_pair, key_of
from .table import Column, listing

_MIN_GAPS, _MIN_GAP_SHARE = 10, 0.05
_MANY_CATEGORIES = 32
_DESCRIPTIONS = {
    "number": "numbers",
    "boolean": "true or false, as 1 or 0",
    "date": "dates, as days since 1970",
    "time": "times, as seconds",
    "identifier": "left out: an identifier, as nearly every row has its own value",
    "row numbers": "left out: it numbers the rows. To keep it, give it a name of its own",
    "index": "left out: it is a data frame's index. To keep it, call reset_index() on the frame",
    "empty": "left out: it has no values",
}


@dataclass(frozen=True)
class Rule:
    """How one column becomes features."""

    name: str
    kind: str
    """One of `NUMERIC_KINDS`, "category", or a reason to leave it out, such as "identifier"."""
    fill: float | str | None = None
    """The number or category that takes the place of a gap."""
    categories: tuple[str, ...] = ()
    day_first: bool | None = None
    n_missing: int = 0
    """The gaps in the training rows."""
    n_rare: int = 0
    """The categories of the training rows that have no feature."""
    matching: str = EXACT
    """Which spellings are one category: one of `spelling.MATCHINGS`."""
    n_merged: int = 0
    """The spellings in the training rows beyond the first of each category."""

    def __post_init__(self) -> None:
        if not self._is_valid():
            raise ValueError(f"The rule for column {quote(str(self.name))} is not valid.")

    def _is_valid(self) -> bool:
        counts = (self.n_missing, self.n_rare, self.n_merged)
        if not (
            all(isinstance(text, str) for text in (self.name, self.kind, *self.categories))
            and all(type(count) is int and count >= 0 for count in counts)
            and self.matching in MATCHINGS
            and isinstance(self.day_first, bool | None)
        ):
            return False
        if self.kind == "category":
            distinct = len(set(self.categories)) == len(self.categories)
            return distinct and self.fill in self.categories
        if self.kind in NUMERIC_KINDS:
            finite = isinstance(self.fill, int | float) and math.isfinite(self.fill)
            return finite and not self.categories
        return self.kind in _DESCRIPTIONS and self.fill is None and not self.categories

    @property
    def feature_names(self) -> list[str]:
        if self.kind in NUMERIC_KINDS:
            return [self.name]
        return [f"{self.name}={category or '(missing)'}" for category in self.categories]

    def numbers(self, column: Column) -> Array:
        """The one feature of a numeric kind."""
        numbers = numbers_of(column, self.kind, self.day_first)
        return np.where(np.isnan(numbers), self.fill or 0.0, numbers)

    def places(self, column: Column) -> Array:
        """Each row's index in `categories`, or -1."""
        values, codes = values_of(column)
        index, filled = self._places_by_key, key_of(str(self.fill), self.matching)
        places = [index.get(key_of(value, self.matching) or filled, -1) for value in values]
        return np.array(places, np.intp)[codes]

    @cached_property
    def _places_by_key(self) -> dict[str, int]:
        return {key_of(name, self.matching): place for place, name in enumerate(self.categories)}

    def describe(self) -> str:
        if self.kind == "category":
            named = [category for category in self.categories if category != MISSING]
            noun = "category" if len(named) == 1 else "categories"
            parts = [f"{len(named):,} {noun}, one-hot ({listing(named, 4)})"]
            if self.n_rare:
                parts.append(f"{self.n_rare:,} rare ones encoded as zeros")
            if self.n_merged:
                noun = "spelling" if self.n_merged == 1 else "spellings"
                parts.append(f"{self.n_merged:,} other {noun} merged with them")
            if self.matching == CASED_CODES and (pair := case_pair(named)):
                parts.append(describe_case_pair(pair))
            elif warning := lookalikes(named):
                parts.append(warning)
        else:
            parts = [_DESCRIPTIONS[self.kind]]
            if self.day_first is not None:
                parts.append(f"read with the {'day' if self.day_first else 'month'} first")
        if self.n_missing:
            parts.append(f"{self.n_missing:,} missing, {self._describe_fill()}")
        return "; ".join(parts)

    def _describe_fill(self) -> str:
        if self.fill == MISSING:
            return "kept as a category of their own"
        if isinstance(self.fill, str):
            return f"filled with {quote(self.fill)}"
        if self.kind == "date" and abs(self.fill or 0) < 700_000:  # The years that date holds.
            return f"filled with {EPOCH + timedelta(self.fill or 0)}"
        return f"filled with {self.fill:g}"


def learn_rule(column: Column, weights: Array) -> Rule:
    """The rule for a column whose rows have these positive weights."""
    if column.name in column.table.index_columns:
        return Rule(column.name, "index")
    kind = kind_of(column)
    if kind == "empty":
        return Rule(column.name, kind)
    if kind == "category":
        return _learn_categories(column, weights)
    if is_numeric_identifier(column):
        return Rule(column.name, "identifier")
    day_first = day_order_of(column) if kind == "date" else None
    numbers = numbers_of(column, kind, day_first, other_uses(column))
    present = ~np.isnan(numbers)
    if not present.any():
        return Rule(column.name, "empty")
    if kind == "number" and numbers_the_rows(column, numbers):
        return Rule(column.name, "row numbers")
    fill = weighted_median(numbers[present], weights[present])
    return Rule(column.name, kind, fill, day_first=day_first, n_missing=int((~present).sum()))


def weighted_median(numbers: Array, weights: Array) -> float:
    """For whole weights, the median of that many copies of each number."""
    order = np.argsort(numbers)
    cumulative = np.cumsum(weights[order])
    half = cumulative[-1] / 2
    low, high = np.searchsorted(cumulative, half), np.searchsorted(cumulative[:-1], half, "right")
    return float(numbers[order[low]] / 2 + numbers[order[high]] / 2)


def _learn_categories(column: Column, weights: Array) -> Rule:
    # A weight of 3 counts as three rows, and every row counts as at least one.
    row_counts = weights / np.clip(weights.min(), 1e-100, 1.0)
    found = categories_of(column, row_counts)
    if is_text_identifier(column, found):
        return Rule(column.name, "identifier")
    categories, codes = found.names, found.codes
    counts = np.bincount(codes, row_counts)
    has_gaps = categories[0] == MISSING
    commonest = [place for place in np.argsort(-counts, kind="stable") if categories[place]]
    # Among many categories, a feature for a single row would only make that row an outlier.
    least = 1 if len(commonest) > _MANY_CATEGORIES else 0
    kept = [place for place in commonest[:MAX_CATEGORIES] if counts[place] > least]
    if not kept:
        return Rule(column.name, "identifier")
    common_gaps = has_gaps and counts[0] >= max(_MIN_GAPS, _MIN_GAP_SHARE * counts.sum())
    fill = 0 if common_gaps else kept[0]
    return Rule(
        column.name,
        "category",
        categories[fill],
        tuple(categories[place] for place in sorted({*kept, fill})),
        n_missing=int((codes == 0).sum()) if has_gaps else 0,
        n_rare=len(commonest) - len(kept),
        matching=found.matching,
        n_merged=found.n_merged,
    )
