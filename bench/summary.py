"""The summary: each line's worst row and mean against its targets, then the limits."""

from statistics import median

from bench import results
from bench.measure import OURS
from bench.results import Record
from bench.tables import NOTHING, amount, mark, markdown, percent, thread_label, times
from bench.targets import GROUPS, LINES, LONG_JOB, MOST_SERIAL, SLOWEST_AVX2, Line

_FIRST_WITHOUT_PEERS = LINES.index(GROUPS["resident"])


def _figures(line: Line, members: list[Record]) -> list[str]:
    mean, least = results.mean_and_least(members)
    if mean is None:
        return [NOTHING] * 3
    n_met = sum(map(results.meets_target, members))
    return [
        times(least) + mark(n_met == len(members)),
        times(mean) + mark(mean >= (line.mean_floor or 0)),
        f"{n_met} of {len(members)}",
    ]


def _ratios(records: list[Record], is_headline: bool) -> str:
    rows = []
    for (line, threads), members in results.by_line(records).items():
        if bool(line.mean_floor) == is_headline and LINES.index(line) < _FIRST_WITHOUT_PEERS:
            targets = [f"{target}×" for target in line[1:]] * is_headline
            rows.append([line.title, str(threads), *_figures(line, members), *targets])
    header = ["Threads", "Worst row", "Geometric mean", "Rows on target"]
    header += ["Target: every row", "Target: mean", "Long-term goal"] * is_headline
    title = "Against the fastest peer" if is_headline else "Other workloads"
    return markdown([title, *header], rows) if rows else ""


def _limits(records: list[Record]) -> str:
    rows = []
    for record in records:
        name, ours = record["name"], record["sides"][OURS]
        verdict = mark(results.meets_target(record))
        if record["limit"]:
            figure = amount(ours["value"], record["unit"]) if "value" in ours else NOTHING
            rows.append([name, figure + verdict, amount(record["limit"], record["unit"])])
        elif results.group_of(record) == "avx2" and (ratio := results.ratio(record)):
            rows.append([name, f"{times(1 / ratio)} AVX-512's time{verdict}", f"{SLOWEST_AVX2}×"])
    if shares := [share for share in map(results.serial_share, records) if share is not None]:
        jobs = f"{len(shares)} jobs of over {LONG_JOB} s on {thread_label(2)}"
        for name, share in (("median", median(shares)), ("worst", max(shares))):
            figure = percent(share) + mark(share <= MOST_SERIAL)
            rows.append([f"serial share, {name} of {jobs}", figure, f"{MOST_SERIAL:.0%}"])
    return markdown(["Limits", "Measured", "At most"], rows) if rows else ""


def tables_of(records: list[Record]) -> str:
    """The headline table, the other workloads, and the limits."""
    parts = _ratios(records, True), _ratios(records, False), _limits(records)
    return "\n\n".join(filter(None, parts))
