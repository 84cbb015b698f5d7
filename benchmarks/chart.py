"""The README's chart: how many times faster than the fastest peer each case trains."""

from pathlib import Path

from matplotlib.figure import Figure

from .markdown import duration, times
from .measure import ratio
from .results import Results, headline_cases, mean_ratio

BAR, INK, MUTED = "#2a6fb0", "#1c2330", "#667085"


def draw(results: Results, path: Path) -> None:
    cases = headline_cases(results)
    ranked = sorted((found, name) for name, case in cases.items() if (found := ratio(case, "fit")))
    if not ranked:
        raise ValueError("The chart needs Binary, Family or Wide results, with a peer's too.")
    figure = Figure(figsize=(8, 1.6 + 0.28 * len(ranked)), dpi=130, layout="constrained")
    axes = figure.subplots()
    for row, (found, name) in enumerate(ranked):
        seconds = cases[name]["runs"][cases[name]["ours"]]["fit"]
        axes.barh(name, found[0] - 1, left=1, height=0.68, color=BAR)
        place = {"textcoords": "offset points", "va": "center", "xy": (max(found[0], 1), row)}
        axes.annotate(times(found), xytext=(4, 0), color=INK, weight="bold", **place)
        comparison = f"{duration(seconds)} against {duration(seconds * found[0])}"
        axes.annotate(comparison, xytext=(46, 0), color=MUTED, size=8.5, **place)
    axes.axvline(1, color=INK, linewidth=1, linestyle=":")
    axes.set_xscale("log")
    axes.set_xlim(0.9 * min(ranked[0][0][0], 1), 8 * max(ranked[-1][0][0], 1))
    axes.set_ylim(-0.6, len(ranked) - 0.4)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    machine = results["machine"]
    axes.set_xlabel(
        "Log scale. Dotted line: the faster of oneDAL and scikit-learn on that case. "
        f"{machine['processor']}, {machine['cores']} cores.",
        color=MUTED,
        size=8.5,
    )
    title = f"Training speed against the fastest peer: {times(mean_ratio(cases, 'fit'))}"
    axes.set_title(f"{title} (geometric mean)", loc="left", color=INK, weight="bold")
    figure.savefig(path)
