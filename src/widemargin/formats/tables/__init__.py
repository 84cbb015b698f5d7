"""Tables from CSV, TSV and Parquet files. docs/tables.md shows how."""

from .options import TableOptions
from .reading import read_batches, read_table

__all__ = ["TableOptions", "read_batches", "read_table"]
