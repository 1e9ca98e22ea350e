"""The benchmark's bookkeeping, on jobs that report fixed figures; nothing here is timed."""

import numpy as np
import pytest

from bench import measure as method
from bench import report, results, summary, tables, targets
from bench.datasets import SCALE_VARIABLE, Synthetic
from bench.measure import FALLS_BACK, INTELEX, OURS, Job, LeftOut, Reading, Row, measure
from bench.models import fit_job, forest
from bench.rows import ROWS, select


def scripted(readings, calls=None, name="forest-fit/adult", **options):
    """A row whose sides report these values in turn, or raise these errors."""

    def job(side, threads):
        if isinstance(readings[side], Exception):
            raise readings[side]
        values = iter(readings[side])

        def run():
            if calls is not None:
                calls.append((side, threads))
            return Reading(next(values))

        return Job(run)

    return Row(name, "scripted", job, [side for side in readings if side != OURS], **options)


def test_ratio_is_the_fastest_peers_median_over_ours_without_the_warm_up():
    calls = []
    row = scripted(
        {OURS: [99, 1, 2, 3, 2, 50], "slow": [9] * 6, "fast": [99, 5, 6, 7, 6, 1]}, calls
    )
    [record] = measure(row, [1])
    assert (results.rival(record), results.ratio(record)) == ("fast", 3)
    assert [side for side, _ in calls[-6:]] == [OURS, "slow", "fast"] * 2


def test_only_a_peer_far_behind_in_the_heat_is_timed_once(monkeypatch):
    monkeypatch.setattr(method, "LONG_RUN", 0)
    row = scripted({OURS: [50] * 6, "fast": [1] * 6, "close": [1.9] * 6, "slow": [2.1] * 6})
    [record] = measure(row, [1])
    assert [side for side, result in record["sides"].items() if result["once"]] == ["slow"]
    assert len(record["sides"]["slow"]["samples"]) == 1
    assert "2.1 s†" in tables.details([record])


def test_peers_without_a_figure_say_why_and_give_no_ratio():
    errors = {"a": ModuleNotFoundError(name="a"), "b": ValueError("too deep"), "c": LeftOut("no")}
    [record] = measure(scripted({OURS: [1] * 6, "d": [1] * 6} | errors, not_run=["d"]), [1])
    assert [record["sides"][side]["status"] for side in "abcd"] == [
        "absent: no module a",
        "failed: ValueError: too deep",
        "no",
        "not run",
    ]
    assert results.ratio(record) is None
    assert not results.meets_target(record)


def test_a_serial_side_is_run_for_one_thread_count_only():
    calls = []
    records = measure(scripted({OURS: [1] * 6, "peer": [4] * 6}, calls, serial=["peer"]), [1, 2])
    assert set(calls) == {(OURS, 1), (OURS, 2), ("peer", 1)}
    assert [results.ratio(record) for record in records] == [4, 4]


def test_a_peer_that_threads_slow_down_counts_at_its_best_but_we_do_not():
    row = Row("predict/x", "", lambda side, threads: Job(lambda: Reading(threads)), ["peer"])
    assert [results.ratio(record) for record in measure(row, [1, 2])] == [1, 0.5]


@pytest.mark.parametrize(("criterion", "falls_back"), [("gini", False), ("entropy", True)])
def test_intelex_falling_back_is_noticed(criterion, falls_back):
    pytest.importorskip("sklearnex")
    job = fit_job(forest("tiny", 2, criterion=criterion), Synthetic(100, 4)().split)
    runner = method.Runner(Row("forest-fit/tiny", "", job, [INTELEX]), INTELEX, 1)
    runner.heat()
    assert runner.status == ("falls back to scikit-learn" if falls_back else "")


def test_a_rerun_replaces_its_row_and_the_page_keeps_its_prose(tmp_path):
    for name, theirs in [
        ("forest-fit/adult", 100),
        ("forest-fit/wide", 8),
        ("forest-fit/adult", 0.5),
    ]:
        [record] = measure(scripted({OURS: [1] * 6, "peer": [theirs] * 6}, name=name), [1])
        results.save(record | {"machine": {"Hardware": "an abacus"}}, tmp_path)
    records = results.stored([row.name for row in ROWS], tmp_path)
    assert results.mean_and_least(records) == pytest.approx((2, 0.5))

    page = tmp_path / "performance.md"
    page.write_text(f"Before\n{report.START}\nstale\n{report.END}\nAfter\n")
    report.publish(records, page)
    written = page.read_text(encoding="utf-8")
    assert written.startswith("Before\n")
    assert written.endswith("\nAfter\n")
    assert "stale" not in written
    assert "0.50× ▼" in written
    assert "forest-fit/wide" not in written
    assert "forest-fit/wide" in (tmp_path / report.TABLES_PAGE).read_text(encoding="utf-8")
    assert (tmp_path / "images" / "speed.png").read_bytes().startswith(b"\x89PNG")


def test_rows_have_distinct_names_in_known_groups_and_can_be_selected():
    assert len({row.name for row in ROWS}) == len(ROWS)
    assert {row.name.partition("/")[0] for row in ROWS} == set(targets.GROUPS)
    chosen = select(["*-fit/wide", "poisson"])
    assert [row.name for row in chosen] == ["tree-fit/wide", "forest-fit/wide", "parity/poisson"]


def test_a_row_where_intelex_falls_back_stays_out_of_the_forests_mean():
    ran = scripted({OURS: [1] * 6, INTELEX: [4] * 6})
    fell = scripted({OURS: [1] * 6, INTELEX: LeftOut(FALLS_BACK), "peer": [9] * 6})
    lines = results.by_line(measure(ran, [1]) + measure(fell, [1]))
    means = {line: results.mean_and_least(members)[0] for (line, _), members in lines.items()}
    assert means == pytest.approx({targets.GROUPS["forest-fit"]: 4, targets.FALLBACK: 9})


@pytest.mark.parametrize(("value", "shown"), [(36, "36 B a node |"), (37, "37 B a node ▼")])
def test_a_limit_is_held_against_our_own_figure(value, shown):
    row = scripted({OURS: [value] * 2}, name="resident/forest", unit="B a node", limit=36)
    records = measure(row, [1])
    assert results.meets_target(records[0]) == (value == 36)
    assert shown in summary.tables_of(records)


@pytest.mark.parametrize(("wall", "cpu", "share"), [(0.55, 1, 0.1), (1, 1, 1), (0.15, 0.2, None)])
def test_the_serial_share_follows_from_wall_and_cpu_time(wall, cpu, share):
    ours = {"value": wall, "cores": cpu / wall}
    record = {"name": "forest-fit/adult", "threads": 2, "sides": {OURS: ours}}
    assert results.serial_share(record) == pytest.approx(share)


def test_the_rows_cover_every_group():
    assert {row.name.partition("/")[0] for row in select([])} == set(targets.GROUPS)


def test_generated_data_is_seeded_and_as_described(monkeypatch):
    monkeypatch.setenv(SCALE_VARIABLE, "0.5")
    generate = Synthetic(4000, 6, classes=7, missing=0.2)
    split = generate().split()
    assert split.X.shape == (2000, 6)
    assert len(set(split.y)) == 7
    assert np.isnan(split.X).mean() == pytest.approx(0.2, abs=0.02)
    np.testing.assert_array_equal(split.X, generate().split().X)
