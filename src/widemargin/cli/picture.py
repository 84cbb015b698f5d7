"""The picture that --plot asks for."""

from pathlib import Path
from typing import Any

from widemargin.core.atomic import replacing
from widemargin.core.extras import require

from .options import check_output

_ENDINGS = (".png", ".svg", ".pdf")


class Picture:
    """Make it before the long work, so that what would stop it is found at once."""

    def __init__(self, path: str, *inputs: str, **layout: Any) -> None:
        self.path, self._ending = path, Path(path).suffix.lower()
        if self._ending not in _ENDINGS:
            raise ValueError(
                f"{path}: the name of the picture must end in {' or '.join(_ENDINGS)}."
            )
        check_output(path, *inputs)
        # A figure made without pyplot needs no display.
        self.axes = require("matplotlib.figure", "plot").Figure(**layout).subplots()

    def save(self) -> None:
        with replacing(self.path) as file:
            self.axes.figure.savefig(file, format=self._ending[1:], dpi=120, bbox_inches="tight")
