"""Fuzzing targets. Each has `seeds()`, and `check(data, path)`, which writes `data` to `path`."""
