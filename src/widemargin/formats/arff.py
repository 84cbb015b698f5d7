"""Recognises Weka's ARFF format, so that a refusal can name it."""

from collections.abc import Iterable


def check_not_arff(lines: Iterable[str], source: str) -> None:
    """Refuse a file that begins with these lines, if it is ARFF. Its comments start with %."""
    statements = (line.split() for line in lines if not line.lstrip().startswith("%"))
    words = next(filter(None, statements), [""])
    if words[0].lower() == "@relation":
        raise ValueError(
            f"{source} is in Weka's ARFF format, which widemargin does not read. Save it as CSV."
        )
