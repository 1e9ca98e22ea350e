"""Results as aligned Markdown tables, for the terminal and the manual alike."""

from statistics import geometric_mean
from typing import Any

from bench import results
from bench.measure import OURS
from bench.results import GROUPS, Record

UNITS = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs")],
    "B": [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")],
}
LEGEND = (
    "Each cell: time or size (held-out accuracy or R², nodes). Ratio: the best peer's figure "
    "over ours; for memory, scikit-learn's. ▼ below its floor. † over twice as slow as the "
    "fastest peer in the first round, and timed once. ‡ kept more cores busy than it was given. "
    "¹ faster on one thread, so that figure counts."
)


def _amount(value: float, unit: str) -> str:
    size, name = next((step for step in UNITS[unit] if value >= step[0]), UNITS[unit][-1])
    return f"{float(f'{value / size:.3g}'):g} {name}"


def _times(ratio: float | None) -> str:
    return "–" if ratio is None else f"{ratio:.2f}×"


def _cell(result: dict[str, Any] | None, record: Record) -> str:
    if result is None:
        return ""
    if "status" in result:
        return result["status"].replace("|", "/")
    cell = _amount(result["value"], record["unit"])
    cell += "†" * result["once"] + "‡" * (result.get("cores", 0) > record["threads"] + 0.25)
    cell += "¹" * result.get("one_thread", False)
    if "p99" in result:
        cell += f", p99 {_amount(result['p99'], 's')}"
    return cell + (f" ({result['score']:.3f}, {result['nodes']:,.0f})" if "score" in result else "")


def markdown(header: list[str], rows: list[list[str]]) -> str:
    """A table whose columns line up as plain text too."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _verdict(record: Record) -> str:
    ratio = results.ratio(record)
    return _times(ratio) + (" ▼" if ratio and not results.meets_floor(record) else "")


def progress(record: Record) -> str:
    """One line for a row that has just finished."""
    sides = [side for side in (OURS, results.rival(record)) if side]
    figures = "; ".join(f"{side} {_cell(record['sides'][side], record)}" for side in sides)
    return f"{record['name']:<38} {record['threads']}t {_verdict(record):>9}  {figures}"


def details(records: list[Record]) -> str:
    """A table for each group and thread count, with every side of every row."""
    gains, parts = results.speed_ups(records), []
    for (group, threads), members in results.by_group(records).items():
        sides = list(dict.fromkeys(side for record in members for side in record["sides"]))
        threaded = any((record["name"], threads) in gains for record in members)
        rows = [
            [record["name"], _verdict(record), f"{results.floor(record):.3g}×"]
            + [_times(gains.get((record["name"], threads)))] * threaded
            + [_cell(record["sides"].get(side), record) for side in sides]
            for record in members
        ]
        table = markdown(["Row", "Ratio", "Floor", *["Over 1 thread"] * threaded, *sides], rows)
        parts.append(f"### {GROUPS[group].title}, {threads} thread{'s' * (threads > 1)}\n\n{table}")
    return "\n\n".join([LEGEND, *parts])


def summary(records: list[Record]) -> str:
    """Each group's geometric mean and worst row, against the floors."""
    gains, rows = results.speed_ups(records), []
    for (group, threads), members in results.by_group(records).items():
        mean, least = results.mean_and_least(members)
        title, _, mean_floor = GROUPS[group]
        gain = [gains[key] for record in members if (key := (record["name"], threads)) in gains]
        rows.append(
            [
                title,
                str(threads),
                _times(mean) + (" ▼" if mean and mean < (mean_floor or 0) else ""),
                f"{mean_floor}×" if mean_floor else "",
                _times(least),
                f"{sum(map(results.meets_floor, members))} of {len(members)}",
                _times(geometric_mean(gain)) if gain else "",
            ]
        )
    header = ["Workload", "Threads", "Geometric mean", "Its floor", "Worst row"]
    return markdown([*header, "Rows that reach their floor", "Over 1 thread"], rows)
