"""The lines of the summary, and what the project aims for in each."""

from typing import NamedTuple


class Line(NamedTuple):
    """A heading; the least ratio for each row; the least geometric mean, and its long-term goal."""

    title: str
    floor: float | None = None
    mean_floor: float | None = None
    goal: float | None = None


SLOWEST_AVX2 = 1.4  # times the time with AVX-512
LONG_JOB = 0.3  # seconds of work, past which the serial share is held to the next figure
MOST_SERIAL = 0.02

_CALLS = Line("Other calls that scikit-learn has", 2, 3, 5)
FALLBACK = Line("Forest, fit, where intelex falls back", 3)

# By the first half of a row's name.
GROUPS = {
    "tree-fit": Line("One tree, fit", 6, 16, 25),
    "forest-fit": Line("Forest, fit", 3, 5, 8),
    "predict": Line("Batch prediction", 3, 5.5, 12),
    "one-row": Line("One row", 7, 8, 12),
    "parity": _CALLS,
    "call": _CALLS,
    "first-call": _CALLS,
    "frame-fit": Line("Forest, fit from a raw frame", 3),
    "frame-predict": Line("Batch prediction from a raw frame", 4),
    "one-dict": Line("One row from a dict", 2),
    "shap": Line("SHAP values", 3),
    # These do other work for a like result, at ratios that would swamp the mean of the other calls.
    "brute-force": Line("Explanations that scikit-learn finds by brute force", 2),
    "classic": Line("C4.5, extra trees, bagging, pruning", 2),
    "memory": Line("Peak memory of a forest fit", 2),
    "scaling": Line("Ten times the rows", 1),
    "start-up": Line("Start-up", 1),
    "file-size": Line("Model file, against a compressed pickle", 3),
    "command-line": Line("Command line", 2),
    "resident": Line("Resident memory"),
    "avx2": Line("AVX2 against AVX-512", 1 / SLOWEST_AVX2),
    "own": Line("Calls that scikit-learn lacks"),
}
LINES = list(dict.fromkeys(GROUPS.values()))
LINES.insert(LINES.index(_CALLS) + 1, FALLBACK)

CHARTED = LINES[: LINES.index(GROUPS["memory"])]
THREADED = {group for group, line in GROUPS.items() if line in CHARTED}
