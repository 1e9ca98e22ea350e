"""Publish the stored results: the summary in docs/performance.md, every row, and the chart."""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

from bench import results, summary, tables
from bench.processes import ROOT
from bench.results import Record
from bench.rows import ROWS
from bench.targets import CHARTED

START, END = "<!-- results -->", "<!-- /results -->"
TABLES_PAGE = "benchmark-tables.md"
COLOURS = ["#3b75af", "#e0822e", "#519e3e", "#8d69b8"]


def draw(records: list[Record], path: Path) -> None:
    """A dot for each timed row and a diamond for each line's geometric mean."""
    groups = results.by_line([r for r in records if r["unit"] == "s" and results.ratio(r)])
    lines = list(dict.fromkeys(line for line, _ in groups if line in CHARTED))
    counts = sorted({threads for _, threads in groups})
    figure = Figure(figsize=(9, 1.3 + 0.5 * len(lines)), dpi=130, layout="constrained")
    axes = figure.subplots()
    for index, threads in enumerate(counts):
        colour, label = COLOURS[index % len(COLOURS)], tables.thread_label(threads)
        for place, line in enumerate(lines):
            if members := groups.get((line, threads)):
                y = place + 0.7 * ((index + 0.5) / len(counts) - 0.5)
                ratios = [results.ratio(record) for record in members]
                mean, _ = results.mean_and_least(members)
                axes.scatter(ratios, [y] * len(ratios), s=18, color=colour, alpha=0.4, linewidth=0)
                axes.scatter(mean, y, s=45, color=colour, marker="D", edgecolor="white")
                beside = {"transform": axes.get_yaxis_transform(), "va": "center", "size": 9}
                axes.text(1.01, y, f"{mean:.1f}×", color=colour, **beside)
        axes.scatter([], [], color=colour, marker="D", label=label)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_xlabel("Speed against the fastest peer (dots: rows; diamonds: geometric means)")
    axes.set_yticks(range(len(lines)), [line.title for line in lines])
    axes.invert_yaxis()
    axes.grid(axis="x", color="#e6e6e6")
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=len(counts), frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def section(records: list[Record]) -> str:
    """Everything that stands between the two markers."""
    machine = [
        f"- {key}: {'; '.join(dict.fromkeys(record['machine'][key] for record in records))}"
        for key in records[0]["machine"]
    ]
    parts = [
        "## Summary",
        "![Speed against the fastest peer, by workload](images/speed.png)",
        summary.tables_of(records),
        "\n".join([*machine, f"- Every row: [benchmark tables]({TABLES_PAGE})"]),
    ]
    return "\n\n".join(parts)


def tables_page(records: list[Record]) -> str:
    """The page with every row."""
    about = {record["name"]: record["about"] for record in records}
    left_out = [f"`{row.name}`" for row in ROWS if row.name not in about]
    parts = [
        "# Benchmark tables",
        "`python -m bench.report` writes this page. [Performance](performance.md) has the method, "
        "the hardware and the summary.",
        "## Every row",
        tables.details(records),
        "## What each row runs",
        tables.markdown(["Row", "Work"], [[name, f"`{work}`"] for name, work in about.items()]),
        *["## Rows that were not measured", ", ".join(left_out)] * bool(left_out),
    ]
    return "\n\n".join(parts) + "\n"


def publish(records: list[Record], page: Path) -> None:
    """Replace the marked part of the page, and the tables and the chart beside it."""
    before, start, rest = page.read_text(encoding="utf-8").partition(START)
    _, end, after = rest.partition(END)
    if not (start and end):
        raise SystemExit(f"{page} needs the lines {START} and {END}")
    draw(records, page.parent / "images" / "speed.png")
    (page.parent / TABLES_PAGE).write_text(tables_page(records), encoding="utf-8")
    page.write_text(f"{before}{START}\n\n{section(records)}\n\n{END}{after}", encoding="utf-8")


def main() -> None:
    """Publish what `python -m bench` has stored."""
    parser = argparse.ArgumentParser(prog="python -m bench.report", description=__doc__)
    parser.add_argument("--results", type=Path, default=results.FOLDER)
    parser.add_argument("--page", type=Path, default=ROOT / "docs" / "performance.md")
    options = parser.parse_args()
    records = results.stored([row.name for row in ROWS], options.results)
    if not records:
        parser.error(f"no results in {options.results}; run `python -m bench` first")
    if not options.page.exists():
        parser.error(f"{options.page} does not exist")
    publish(records, options.page)


if __name__ == "__main__":
    main()
