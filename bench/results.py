"""Stored measurements and their ratios."""

import json
import math
import os
import platform
from datetime import date
from importlib.metadata import distributions
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from bench.measure import FALLS_BACK, INTELEX, OURS
from bench.targets import FALLBACK, GROUPS, LINES, LONG_JOB, THREADED, Line

FOLDER = Path(__file__).parent / "results"
PEERS = "scikit-learn", "scikit-learn-intelex", "ydf", "onnxruntime", "shap", "woodelf-explainer"
PACKAGES = "treeforge", "numba", "numpy", "pandas", "polars", *PEERS
Record = dict[str, Any]


def machine() -> dict[str, str]:
    """The hardware and versions of this run."""
    import psutil

    import treeforge
    from treeforge._jit.target import chosen

    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    target = chosen().cpu
    installed = {
        package.name.lower().replace("_", "-"): package.version for package in distributions()
    }
    installed["treeforge"] = treeforge.__version__  # an editable install's metadata may be old
    versions = [f"{n} {installed[n]}" for n in PACKAGES if n in installed]
    return {
        "Hardware": f"{names[0] if names else platform.machine()} (compiled for {target}), "
        f"{os.cpu_count()} cores, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.system()}",
        "Versions": ", ".join([f"Python {platform.python_version()}", *versions]),
        "Date": date.today().isoformat(),
    }


def save(record: Record, folder: Path) -> None:
    """Store a record in place of any earlier one for its row and thread count."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{record['name'].replace('/', '.')}.{record['threads']}.json"
    path.write_text(json.dumps(record, indent=1))


def stored(names: list[str], folder: Path) -> list[Record]:
    """The stored records of these rows, in their order."""
    patterns = [f"{name.replace('/', '.')}.*.json" for name in names]
    return [json.loads(p.read_text()) for each in patterns for p in sorted(folder.glob(each))]


def group_of(record: Record) -> str:
    """The first half of the row's name."""
    return record["name"].partition("/")[0]


def line_of(record: Record) -> Line:
    """The line of the summary that a record counts in."""
    falls_back = record["sides"].get(INTELEX, {}).get("status") == FALLS_BACK
    group = group_of(record)
    return FALLBACK if falls_back and group == "forest-fit" else GROUPS[group]


def by_line(records: list[Record]) -> dict[tuple[Line, int], list[Record]]:
    """The records of each line and thread count, in the order of `LINES`."""
    lines: dict[tuple[Line, int], list[Record]] = {}
    for record in sorted(records, key=lambda r: (LINES.index(line_of(r)), r["threads"])):
        lines.setdefault((line_of(record), record["threads"]), []).append(record)
    return lines


def rival(record: Record) -> str | None:
    """The peer in the ratio: the best one, unless the row names another."""
    values = {
        side: result["value"]
        for side, result in record["sides"].items()
        if side != OURS and "value" in result and record["against"] in (None, side)
    }
    return min(values, key=values.__getitem__, default=None)


def ratio(record: Record) -> float | None:
    """The rival's value over ours, if both have one above zero."""
    ours, theirs = (record["sides"].get(side, {}).get("value") for side in (OURS, rival(record)))
    return theirs / ours if ours and theirs else None


def floor(record: Record) -> float | None:
    """The least ratio that the row should reach."""
    return record["floor"] or line_of(record).floor


def meets_target(record: Record) -> bool:
    """Whether our figure is within the row's limit, or else has a ratio that is high enough."""
    if record["limit"]:
        return record["sides"][OURS].get("value", math.inf) <= record["limit"]
    return (ratio(record) or 0) >= (floor(record) or 0)


def serial_share(record: Record) -> float | None:
    """The share of a long job's work that ran on one of two threads alone."""
    ours = record["sides"][OURS]
    if record["threads"] != 2 or group_of(record) not in THREADED or "cores" not in ours:
        return None
    if ours["value"] * ours["cores"] <= LONG_JOB:
        return None
    return min(1.0, max(0.0, 2 / ours["cores"] - 1))  # (2 × wall - CPU) / CPU


def mean_and_least(records: list[Record]) -> tuple[float | None, float | None]:
    """The geometric mean and the minimum of the ratios."""
    ratios = [value for record in records if (value := ratio(record))]
    return (geometric_mean(ratios), min(ratios)) if ratios else (None, None)


def speed_ups(records: list[Record]) -> dict[tuple[str, int], float]:
    """Our gain over one thread, by row name and thread count."""
    ours = {(r["name"], r["threads"]): r["sides"][OURS] for r in records}
    return {
        (name, threads): ours[name, 1]["value"] / result["value"]
        for (name, threads), result in ours.items()
        if threads > 1 and "value" in result and "value" in ours.get((name, 1), {})
        if result["samples"] != ours[name, 1]["samples"]  # else one run served both
    }
