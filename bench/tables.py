"""Results as aligned Markdown tables, for the terminal and the manual alike."""

from typing import Any

from bench import results
from bench.measure import OURS
from bench.results import Record

UNITS = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "µs")],
    "B": [(1e9, "GB"), (1e6, "MB"), (1e3, "kB")],
    "B a node": [(1, "B a node")],
    "B a row": [(1, "B a row")],
}
NOTHING = "–"
LEGEND = (
    "Each cell: time or size (held-out accuracy or R², nodes). Ratio: the best peer's figure "
    "over ours; for memory, scikit-learn's. ▼ misses its target. † over twice as slow as the "
    "fastest peer in the first round, and timed once. ‡ kept more cores busy than it was given. "
    "¹ faster on one thread, so that figure counts. "
    "Serial: the share of the work that ran on one thread alone, in jobs of over 0.3 s."
)


def amount(value: float, unit: str) -> str:
    """Three digits and a unit."""
    size, name = next((step for step in UNITS[unit] if value >= step[0]), UNITS[unit][-1])
    return f"{float(f'{value / size:.3g}'):g} {name}"


def times(ratio: float | None) -> str:
    """A ratio."""
    return NOTHING if ratio is None else f"{ratio:.2f}×"


def percent(share: float | None) -> str:
    """A share."""
    return NOTHING if share is None else f"{share:.1%}"


def thread_label(threads: int) -> str:
    """A count of threads in words."""
    return f"{threads} thread{'s' * (threads > 1)}"


def mark(is_met: bool) -> str:
    """What follows a figure that misses its target."""
    return "" if is_met else " ▼"


def cell(result: dict[str, Any] | None, record: Record) -> str:
    """One side's figure with its marks."""
    if result is None:
        return ""
    if "status" in result:
        return result["status"].replace("|", "/")
    text = amount(result["value"], record["unit"])
    text += "†" * result["once"] + "‡" * (result.get("cores", 0) > record["threads"] + 0.25)
    text += "¹" * result.get("one_thread", False)
    if "p99" in result:
        text += f", p99 {amount(result['p99'], 's')}"
    return text + (f" ({result['score']:.3f}, {result['nodes']:,.0f})" if "score" in result else "")


def markdown(header: list[str], rows: list[list[str]]) -> str:
    """A table whose columns line up as plain text too."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _verdict(record: Record) -> str:
    ratio = results.ratio(record)
    return times(ratio) + mark(results.meets_target(record) or not (ratio or record["limit"]))


def _target(record: Record) -> str:
    if record["limit"]:
        return amount(record["limit"], record["unit"])
    return f"{floor:.3g}×" if (floor := results.floor(record)) else NOTHING


def progress(record: Record) -> str:
    """One line for a row that has just finished."""
    sides = [side for side in (OURS, results.rival(record)) if side]
    figures = "; ".join(f"{side} {cell(record['sides'][side], record)}" for side in sides)
    return f"{record['name']:<38} {record['threads']}t {_verdict(record):>9}  {figures}"


def details(records: list[Record]) -> str:
    """A table for each line of the summary and thread count, with every side of every row."""
    gains, parts = results.speed_ups(records), []
    for (line, threads), members in results.by_line(records).items():
        columns = {
            "Row": [record["name"] for record in members],
            "Ratio": [_verdict(record) for record in members],
            "Target": [_target(record) for record in members],
            "Over 1 thread": [times(gains.get((record["name"], threads))) for record in members],
            "Serial": [percent(results.serial_share(record)) for record in members],
        }
        for side in dict.fromkeys(side for record in members for side in record["sides"]):
            columns[side] = [cell(record["sides"].get(side), record) for record in members]
        columns = {title: cells for title, cells in columns.items() if set(cells) != {NOTHING}}
        table = markdown(list(columns), list(map(list, zip(*columns.values(), strict=True))))
        parts.append(f"### {line.title}, {thread_label(threads)}\n\n{table}")
    return "\n\n".join([LEGEND, *parts])
