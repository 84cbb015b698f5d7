"""Training and prediction on a Dask cluster. docs/scale.md shows how."""

from widemargin.core.extras import require

require("distributed", "dask")

from .prediction import predict  # noqa: E402
from .training import train  # noqa: E402

__all__ = ["predict", "train"]
