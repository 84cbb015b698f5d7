"""Which texts are one category, typed in different ways.

Texts are one category when they have the same key. A column's `matching` says how keys are made:

- "any case": letter case, Unicode's alternative forms and the amount of space make no difference.
- "cased codes": the same, except that a short code keeps its case, so "a" is not "A".
- "exact": only cells of equal value match. Models of format version 1 have this rule.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from widemargin.core.arrays import Array

from .cells import category_of, quote

ANY_CASE, CASED_CODES, EXACT = MATCHINGS = ("any case", "cased codes", "exact")

# Genotypes (Aa), units (mW) and chords (Am) have two letters. Three make words: Red, yes, USA.
_THREE_LETTERS = re.compile(r"(?:[\W\d_]*+[^\W\d_]){3}")
_SHORT_WORDS = frozenset(["no", "ok"])
_COMMON_ROWS = 5
# Soft hyphens, spaces and joiners of no width, and marks of the direction of writing.
_INVISIBLE = re.compile("[\xad\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
_BEFORE_SMALL_DIGITS = re.compile(r"(?<=\d)(?=[⁰¹²³⁴-⁹₀-₉¼-¾⅐-⅞])")


def key_of(category: str, matching: str) -> str:
    """What all the spellings of a category have in common. It takes a result of `category_of`."""
    if matching == EXACT:
        return category
    plain = _plain(category)
    return plain if matching == CASED_CODES and _is_short_code(plain) else _without_case(plain)


def learn_matching(counts: Mapping[str, float]) -> str:
    """The matching for a column that has this many rows of each category.

    Case is taken to be the meaning in a column of short codes, if some code is common in two
    cases. The codes must be most of its categories, or nine tenths of its rows. A few rows of "m"
    among many of "M" are slips of the shift key.
    """
    spellings: defaultdict[str, float] = defaultdict(float)
    for category, count in counts.items():
        spellings[_plain(category)] += count
    codes = list(filter(_is_short_code, spellings))
    n_rows = sum(spellings.values())
    n_other_rows = n_rows - sum(spellings[code] for code in codes)
    if 2 * len(codes) <= len(spellings) and 10 * n_other_rows > n_rows:
        return ANY_CASE
    cases = defaultdict(list)
    for code in codes:
        cases[_without_case(code)].append(spellings[code])
    for sizes in cases.values():
        if len(sizes) > 1 and _is_common(sorted(sizes)[-2], sum(sizes), n_rows):
            return CASED_CODES
    return ANY_CASE


def _is_common(n_spelled_so: float, n_of_code: float, n_rows: float) -> bool:
    """Whether a code's second spelling is too frequent to be a slip.

    It needs five rows, or fewer in a tiny table. They must be a tenth of the code's rows, or a
    twentieth of the whole column.
    """
    enough_rows = n_spelled_so >= min(_COMMON_ROWS, n_rows / 10)
    return enough_rows and n_spelled_so >= min(n_of_code / 10, n_rows / 20)


def find_classes(labels: Iterable[str], classes: Sequence[str]) -> Array:
    """The place of each label among a model's `classes`, or -1.

    Classes from Python may differ in nothing but their spelling. So the closest match wins, and a
    label that fits two classes equally well fits neither.
    """
    categories = [category_of(name) for name in classes]
    # Each class counts as common, since training has already kept it apart from the others.
    matching = learn_matching(dict.fromkeys(categories, _COMMON_ROWS))
    by_text, by_value = _unique_places(classes), _unique_places(categories)
    by_key = _unique_places([key_of(category, matching) for category in categories])

    def find(label: str) -> int:
        category = category_of(label)
        loosely = by_key.get(key_of(category, matching), -1)
        return by_text.get(label, by_value.get(category, loosely))

    return np.array([find(label) for label in labels], np.intp)


def case_pair(texts: Iterable[str]) -> tuple[str, str] | None:
    """The first two texts that differ in letter case, and would otherwise be one category."""
    first: dict[str, str] = {}
    for text in texts:
        earlier = first.setdefault(key_of(text, ANY_CASE), text)
        if _plain(earlier) != _plain(text):
            return earlier, text
    return None


def describe_case_pair(pair: tuple[str, str]) -> str:
    return f"{quote(pair[0])} and {quote(pair[1])} are kept apart, as codes in which case matters"


def _unique_places(keys: Sequence[str]) -> dict[str, int]:
    uses = Counter(keys)
    return {key: place for place, key in enumerate(keys) if uses[key] == 1}


def _plain(category: str) -> str:
    """With ordinary letters for full-width ones and ligatures, and single spaces between words."""
    if not category.isascii():
        # Without a mark between them, the normal form would turn 10² into 102.
        marked = _BEFORE_SMALL_DIGITS.sub("^", _INVISIBLE.sub("", category))
        normal = unicodedata.normalize("NFKC", marked).replace("\N{HYPHEN}", "-")
        category = category_of(normal.strip())
    return " ".join(category.split())


def _without_case(plain: str) -> str:
    if plain.isascii():
        return plain.lower()
    # Folding can part a letter from its accent, and it leaves the Turkish İ with a second dot.
    return unicodedata.normalize("NFKC", plain.casefold()).replace("i\N{COMBINING DOT ABOVE}", "i")


def _is_short_code(plain: str) -> bool:
    return not _THREE_LETTERS.match(plain) and plain.lower() not in _SHORT_WORDS
