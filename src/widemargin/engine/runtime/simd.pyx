"""Chooses the SIMD target, once, when the engine loads."""

import os


cdef extern from "leaves.h":
    ctypedef struct wm_target:
        const char* name
        const wm_leaves* float32
        const wm_leaves* float64

    enum: WM_MAX_TARGETS
    size_t wm_supported_targets(const wm_target**)


cdef const wm_target* supported[WM_MAX_TARGETS]
cdef size_t n_supported = wm_supported_targets(supported)
cdef list names = [supported[index].name.decode() for index in range(n_supported)]
cdef str wanted = os.environ.get("WIDEMARGIN_SIMD", "").lower() or names[0]
if wanted not in names:
    raise ImportError(
        f"WIDEMARGIN_SIMD is {wanted!r}, but this CPU can run only {', '.join(names)}. "
        "Set it to one of those, or unset it."
    )
cdef const wm_target* chosen = supported[<int>names.index(wanted)]


cdef const wm_leaves* leaves(bint precise) noexcept nogil:
    return chosen.float64 if precise else chosen.float32


def build_info():
    """The SIMD target in use ("simd"), and those that this CPU can run ("targets")."""
    return {"simd": wanted, "targets": list(names)}
