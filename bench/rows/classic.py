"""C4.5 against Weka's J48, extra trees, bagging, and the pruning path."""

import os
import re
import shutil
from pathlib import Path

import pandas as pd

from bench.datasets import Split, load, scaled, text
from bench.measure import INTELEX, OURS, SKLEARN, Job, LeftOut, Reading, Row
from bench.models import Fitted, build, forest, tree, with_threads
from bench.processes import output_of, scratch
from bench.rows.fitting import fit_row

WEKA = Path(os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar"))
J48 = "J48"


def _write_arff(path: Path, X: pd.DataFrame, y: object, whole: pd.DataFrame) -> str:
    kinds = dict.fromkeys(whole, "numeric")
    kinds |= {name: "{" + ",".join(sorted(set(whole[name]))) + "}" for name in text(whole)}
    header = [f"@attribute {name} {kind}\n" for name, kind in (kinds | {"y": "{0,1}"}).items()]
    rows = X.assign(y=y).to_csv(header=False, index=False, na_rep="?")
    path.write_text("".join(["@relation bench\n", *header, "@data\n", rows]))
    return str(path)


def _j48_job(split: Split, whole: pd.DataFrame) -> Job:
    if not (shutil.which("java") and WEKA.exists()):
        raise LeftOut("absent: needs Java and Weka")
    train = _write_arff(scratch() / "train.arff", split.X, split.y, whole)
    test = _write_arff(scratch() / "test.arff", split.X_test, split.y_test, whole)
    command = ["java", "-cp", str(WEKA), "weka.classifiers.trees.J48", "-t", train, "-T", test]

    def run() -> Reading:
        printed = output_of(command, LC_ALL="C")

        def figure(label: str) -> float:
            return float(re.findall(label + r"\s*:?\s*([\d.]+)", printed)[-1])

        score = figure("Correctly Classified Instances") / len(split.y_test)
        facts = {"score": score, "nodes": figure("Size of the tree")}
        return Reading(figure("Time taken to build model"), facts)

    return Job(run)


def c45_row(case: str, data: str, rows: int = 100_000) -> Row:
    """A pruned C4.5 tree. J48's time is the one it reports: no start-up, no parsing."""

    def job(side: str, threads: int) -> Job:
        split = load(data).split("pandas").head(scaled(rows))
        if side == J48:
            return _j48_job(split, load(data).table)
        from treeforge import C45Classifier

        return Job(
            lambda: with_threads(C45Classifier(), threads).fit(split.X, split.y),
            lambda model: Fitted(model).facts(split),
        )

    about = f"C4.5 on {rows:,} rows of {data}"
    return Row(f"classic/c45-{case}", about, job, [J48], serial=[J48], floor=5)


def _pruning_path(side: str, threads: int) -> Job:
    split = load("100k-nodes").split()
    model = build(tree("100k-nodes"), side, split.regression, threads)
    return Job(lambda: model.cost_complexity_pruning_path(split.X, split.y))


ROWS = [
    c45_row("flights", "flights"),
    c45_row("continuous", "100k-rows"),
    *(
        fit_row(
            f"classic/extra-trees-{data}", forest(data, n, "ExtraTrees"), peers=[SKLEARN, INTELEX]
        )
        for data, n in [("adult", 16), ("regression", 16)]
    ),
    fit_row("classic/bagging-adult", forest("adult", 12, "Bagging"), quick=True),
    Row(
        "classic/pruning-path",
        "cost_complexity_pruning_path, with its fit, of a tree of 100,000 nodes",
        _pruning_path,
        [SKLEARN],
        serial=[SKLEARN, OURS],
        floor=10,
    ),
]
