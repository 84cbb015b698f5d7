"""scikit-learn estimators over `train` and `Model`."""

from widemargin.core.extras import require

require("sklearn", "sklearn")

from .machines import SVC, SVR, NuSVC, NuSVR, OneClassSVM  # noqa: E402
from .search import SVCCV, SVRCV  # noqa: E402

__all__ = ["SVC", "SVCCV", "SVR", "SVRCV", "NuSVC", "NuSVR", "OneClassSVM"]
