"""From a table of mixed columns to the numbers that a kernel sees."""

from .encoding import Encoding
from .table import Table, as_table
from .target import Target, drop_unlabelled

__all__ = ["Encoding", "Table", "Target", "as_table", "drop_unlabelled"]
