"""Prediction inside compiled code. embedding.pxd is the Cython side, and include/ the C side."""

import os


def get_include() -> str:
    """The folder that holds widemargin.h, for a compiler's include path."""
    return os.path.join(os.path.dirname(os.path.abspath(__file__)), "include")
