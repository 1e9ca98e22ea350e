"""Saved records as Markdown tables of ratios to the baseline."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from bench.accuracy.sides import BASELINE, SIDES, Record
from bench.accuracy.tables import SETS
from bench.tables import markdown


def _ratios(records: pd.DataFrame, top: str, bottom: str) -> pd.DataFrame:
    """Tables by sides: one sum over another, each over the folds that have both."""
    both = records.dropna(subset=[top, bottom]).groupby(["table", "side"])[[top, bottom]].sum()
    ratios = (both[top] / both[bottom]).unstack()
    return ratios[[side for side in SIDES if side in ratios]]


def _table(title: str, ratios: pd.DataFrame) -> str:
    def line(name: str, values: pd.Series) -> list[str]:
        return [name, *("" if np.isnan(value) else f"{value:.3f}" for value in values)]

    def mean(part: pd.DataFrame) -> pd.Series:
        return np.exp(np.log(part).mean(skipna=False))  # blank unless a side ran on every table

    rows = []
    for name, tables in SETS.items():
        part = ratios.loc[[table.name for table in tables if table.name in ratios.index]]
        if len(part):
            rows += [line(str(table), values) for table, values in part.iterrows()]
            rows.append(line(f"**Geometric mean, {name}**", mean(part)))
    rows.append(line("**Geometric mean, all**", mean(ratios)))
    return f"{title}\n\n{markdown(['Table', *ratios.columns], rows)}"


def report(saved: Iterable[Record], clock: str) -> str:
    """Loss, time by `clock` and nodes against the baseline; reported against held-out loss."""
    records = pd.DataFrame(list(saved))
    is_baseline = records["side"] == BASELINE
    baseline = records[is_baseline].set_index(["table", "fold"]).add_suffix("_baseline")
    records = records[~is_baseline].join(baseline, on=["table", "fold"])
    pairs = {
        f"Held-out loss over that of {BASELINE}": ("loss", "loss_baseline"),
        f"Log loss over that of {BASELINE}": ("log_loss", "log_loss_baseline"),
        f"Fitting time over that of {BASELINE}": (clock, f"{clock}_baseline"),
        f"Nodes over those of {BASELINE}": ("nodes", "nodes_baseline"),
        f"Calibration error over that of {BASELINE}": ("miscalibration", "miscalibration_baseline"),
        "Calibration error over that of exact probabilities": ("miscalibration", "by_chance"),
        "Reported out-of-bag loss over held-out loss": ("reported_loss", "loss"),
        "Reported loss on a shuffled target over a constant's": ("claimed_loss", "constant_loss"),
    }
    return "\n\n".join(
        _table(title, _ratios(records, top, bottom))
        for title, (top, bottom) in pairs.items()
        if {top, bottom} <= set(records) and records[[top, bottom]].notna().all(axis=1).any()
    )
