"""Measure how often intervals hold the targets of held-out rows, and their interval scores.

`python -m bench.accuracy.intervals [SIDE ...]` prints a table. A score is the width of a 90%
interval plus 20 times any miss, so lower is better. Given the scores of another release, from
`--save`, `--against` divides by those.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd

import treeforge
from bench.accuracy.tables import TABLES, Fold, Table

SIDES = {
    "plain": "RandomForestRegressor",
    "extra": "ExtraTreesRegressor",
    "tuned": "TunedForestRegressor",
}
COVERAGES = (0.5, 0.9, 0.99)
_DEVELOPMENT = ("ames", "loans_full_schema", "hotel_rates", "diamonds", "gss_wages")
_UNSEEN = ("concrete", "txhousing", "CPS1988", "SaratogaHouses", "Computers")
_NARROW_OR_SMALL = (
    # The method was adjusted by these four, and by the development tables.
    Table("HistData", "Galton", "child"),
    Table("datasets", "quakes", "depth"),
    Table("AER", "CPSSW04", "earnings"),
    Table("MASS", "Boston", "medv"),
    # Do not adjust it by the others.
    Table("MASS", "geyser", "waiting"),
    Table("ISLR", "Auto", "mpg", ("name",)),
    Table("AER", "CPSSWEducation", "earnings"),
    Table("HistData", "PearsonLee", "child", ("frequency",)),
    Table("carData", "SLID", "wages"),
    Table("openintro", "babies", "bwt", ("case",)),
)
_DISCRETE = (Table("AER", "DoctorVisits", "visits"), Table("pscl", "bioChemists", "art"))
ALL = (*(TABLES[name] for name in _DEVELOPMENT + _UNSEEN), *_NARROW_OR_SMALL, *_DISCRETE)


def _judge(side: str, fold: Fold) -> pd.DataFrame:
    """For each held-out row, whether each interval holds it, and the 90% interval's score."""
    model = getattr(treeforge, SIDES[side])(quantiles=True, n_jobs=1).fit(fold.X, fold.y)
    y, found = fold.y_held_out, {}
    for coverage in COVERAGES:
        low, high = model.predict_interval(fold.X_held_out, coverage).T
        found[f"{coverage:.0%}"] = 100.0 * ((low <= y) & (y <= high))
        if coverage == 0.9:
            score = high - low + 20 * np.abs(y - y.clip(low, high))
    return pd.DataFrame(found | {"score": score})


def main() -> None:
    """Pool each table's folds until 3,000 rows, or all, have been held out."""
    parser = argparse.ArgumentParser(prog="python -m bench.accuracy.intervals", description=__doc__)
    parser.add_argument("sides", nargs="*", default=["plain", "tuned"], help=", ".join(SIDES))
    parser.add_argument("--save", type=Path)
    parser.add_argument("--against", type=Path)
    options = parser.parse_args()
    for side in options.sides:
        results = {}
        for table in ALL:
            judged = []
            for fold in table.folds():
                if sum(map(len, judged)) < 3_000:
                    judged.append(_judge(side, fold))
            results[table.name] = {"rows": sum(map(len, judged)), **pd.concat(judged).mean()}
        frame = pd.DataFrame(results).T
        if options.save:
            options.save.write_text(json.dumps(frame["score"].to_dict()))
        if options.against:
            frame["score"] /= pd.Series(json.loads(options.against.read_text()))
        print(side, frame.round(3).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
