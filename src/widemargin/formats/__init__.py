"""The files that widemargin reads and writes: data, models and exports."""
