"""Figures and tables as Markdown."""

from collections.abc import Sequence

MISSING = "–"


def table(rows: Sequence[dict[str, str]]) -> str:
    """One column for each key that has a value in some row."""
    keys = dict.fromkeys(key for row in rows for key in row)
    columns = [key for key in keys if any(row.get(key, MISSING) != MISSING for row in rows)]
    lines = [columns, ["---", *["---:"] * (len(columns) - 1)]]
    lines += [[row.get(column, MISSING) for column in columns] for row in rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def figure(value: float | None, spec: str = "") -> str:
    """`value` to three digits with no exponent, unless `spec` says otherwise."""
    if value is None:
        return MISSING
    return format(value, spec or (",.0f" if value >= 999.5 else ".3g"))


def duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    factor, unit = (1, "s") if seconds >= 0.1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{figure(seconds * factor)} {unit}"


def times(ratio: tuple[float, bool] | None) -> str:
    """A ratio, marked if it is only a floor."""
    return MISSING if ratio is None else f"{'> ' if ratio[1] else ''}{figure(ratio[0])}x"
