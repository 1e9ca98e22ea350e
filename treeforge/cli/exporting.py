"""`treeforge export`."""

from pathlib import Path
from typing import Any

import treeforge
from treeforge import export as exporters
from treeforge.cli.options import Format
from treeforge.cli.reading import open_model
from treeforge.cli.showing import chosen_tree
from treeforge.data.atomic import write_atomically
from treeforge.data.files import refuse_overwrite, write_table
from treeforge.model.fitted import Model

_FORMAT_OF_SUFFIX = {
    ".sql": Format.SQL,
    ".onnx": Format.ONNX,
    **dict.fromkeys((".dot", ".gv"), Format.DOT),
    ".txt": Format.TEXT,
    **dict.fromkeys((".csv", ".tsv", ".parquet"), Format.RULES),
}
_DECISION = {"threshold", "pos_label"}
_OPTIONS = {
    Format.SQL: {"tree", "dialect", "result", "label", "duration_unit", "exact_text"} | _DECISION,
    Format.ONNX: _DECISION,
    Format.DOT: {"tree", "depth"},
    Format.TEXT: {"tree", "depth"},
    Format.RULES: {"tree"},
}


def export(path: Path, output: Path | None, form: Format | None, options: dict[str, Any]) -> None:
    """Write the model at `path` to `output`, or print it."""
    form = form or _FORMAT_OF_SUFFIX.get(output.suffix.lower() if output else "")
    if form is None:
        raise ValueError(f"Pass --format, or an output ending in {', '.join(_FORMAT_OF_SUFFIX)}.")
    given = {name: value for name, value in options.items() if value is not None}
    for name in sorted(set(given) - _OPTIONS[form]):
        raise ValueError(f"--{name.replace('_', '-')} does not apply to the format {form}.")
    model = open_model(path, given.pop("threshold", None), given.pop("pos_label", None)).model
    if output is None:
        if form in (Format.ONNX, Format.RULES):
            raise ValueError(f"The format {form} needs a file. Pass --output.")
        print(_as_text(path, model, form, given))
        return
    refuse_overwrite(output, [path])
    if form is Format.RULES:
        rules = exporters.to_rules(model, tree=chosen_tree(model, given.get("tree")))
        with write_table(output) as write:
            write({name: cells.to_numpy() for name, cells in rules.reset_index().items()})
    else:
        with write_atomically(output) as file:
            if form is Format.ONNX:
                file.write(exporters.to_onnx(model).SerializeToString())
            else:
                file.write(f"{_as_text(path, model, form, given)}\n".encode())
    print(f"Wrote {output} ({output.stat().st_size:,} bytes)")


def _as_text(path: Path, model: Model, form: Format, given: dict[str, Any]) -> str:
    if form is Format.SQL:
        if "label" in given and model.classes:
            spelled = {str(label): label for label in model.classes[0]}
            given = given | {"label": spelled.get(given["label"], given["label"])}
        return exporters.to_sql(model, **given)
    describe = exporters.to_dot if form is Format.DOT else exporters.to_text
    tree = chosen_tree(model, given.get("tree"))
    return describe(treeforge.load(path), tree=tree, max_depth=given.get("depth"))
