"""Table files: read one for training, stream one by a model's schema, and write results.

    data = read_training("train.csv", target="churned", options=ReadOptions(drop=("id",)))
    model.fit(data.features, data.target)

    with write_table("scores.csv", protect=["new.csv"]) as write:
        for batch in stream("new.csv", schema, keep=["id"]):
            write({**batch.kept, "prediction": model.predict(batch.features)})

Formats are delimited text (also compressed, as in `.csv.gz`), Parquet, and a folder of Parquet.
Paths are local. Every complaint about a file is a ValueError or an OSError of one or two lines,
which names options by their command-line flags.
"""

from treeforge.data.files.options import ReadOptions, skipped_note
from treeforge.data.files.streaming import Batch, stream
from treeforge.data.files.training import TrainingData, read_training
from treeforge.data.files.writing import refuse_overwrite, write_table

__all__ = [
    "Batch",
    "ReadOptions",
    "TrainingData",
    "read_training",
    "refuse_overwrite",
    "skipped_note",
    "stream",
    "write_table",
]
