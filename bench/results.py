"""Stored measurements, the targets they are held to, and their ratios."""

import json
import os
import platform
from datetime import date
from importlib.metadata import distributions
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

from bench.measure import OURS

FOLDER = Path(__file__).parent / "results"
PACKAGES = "treeforge numba numpy pandas polars scikit-learn scikit-learn-intelex ydf onnxruntime"
Record = dict[str, Any]


class Group(NamedTuple):
    """A group's heading, the least ratio for each row, and the least geometric mean."""

    title: str
    floor: float
    mean_floor: float | None = None


GROUPS = {
    "tree-fit": Group("Fit one tree", 3, 6),
    "forest-fit": Group("Fit a forest", 2, 3),
    "predict": Group("Predict a batch from an array", 3, 4),
    "frame-fit": Group("Fit from a raw frame", 2, 3),
    "frame-predict": Group("Predict from a raw frame", 2, 3),
    "one-row": Group("Score one row from an array", 4, 6),
    "one-dict": Group("Score one row from a dict", 2),
    "shap": Group("SHAP values", 3),
    "classic": Group("C4.5, extra trees, bagging, pruning", 2),
    "parity": Group("Other scikit-learn parameters", 1),
    "memory": Group("Peak memory of a forest fit", 2),
    "scaling": Group("Ten times the rows", 1),
    "start-up": Group("Start-up", 1),
    "file-size": Group("Model file size", 3),
    "command-line": Group("Command line", 2),
}


def machine() -> dict[str, str]:
    """The hardware and versions of this run."""
    import psutil
    from llvmlite.binding import get_host_cpu_name

    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    target = os.environ.get("NUMBA_CPU_NAME") or get_host_cpu_name()
    installed = {package.name.lower(): package.version for package in distributions()}
    versions = [f"{n} {installed[n]}" for n in [*PACKAGES.split(), "shap"] if n in installed]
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


def by_group(records: list[Record]) -> dict[tuple[str, int], list[Record]]:
    """The records of each group and thread count, in the order of `GROUPS`."""
    groups: dict[tuple[str, int], list[Record]] = {}
    for record in sorted(records, key=lambda r: (list(GROUPS).index(group_of(r)), r["threads"])):
        groups.setdefault((group_of(record), record["threads"]), []).append(record)
    return groups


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


def floor(record: Record) -> float:
    """The least ratio that the row should reach."""
    return record["floor"] or GROUPS[group_of(record)].floor


def meets_floor(record: Record) -> bool:
    """Whether the row has a ratio, and it is high enough."""
    return (ratio(record) or 0) >= floor(record)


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
