"""Copy parameters.toml into the estimators' docstrings and the tables of docs/parameters.md.

Editors read docstrings from the source, so each class must hold the text itself.
"""

import inspect
import json
import re
import textwrap
import tomllib
from collections import defaultdict
from pathlib import Path

import treeforge

PAGE = Path(__file__).parent.parent / "docs" / "parameters.md"
ENTRIES = tomllib.loads(Path(__file__).with_name("parameters.toml").read_text("utf-8"))
ESTIMATORS = [name for name in treeforge.__all__ if name.endswith(("Classifier", "Regressor"))]
FAMILIES = {
    "regressors": "Regressor",
    "forests": "RandomForest|ExtraTrees",
    "bagging": "Bagging",
    "tuned forests": "Tuned",
    "tuned regressor": "TunedForestRegressor",
}


def described(name, estimator):
    """The entry for `name` as it applies to this estimator."""
    entry = ENTRIES[name] | {"family": None}
    for family, variant in ENTRIES[name].items():
        if isinstance(variant, dict) and re.search(FAMILIES[family], estimator):
            entry |= variant | {"family": family}
    return entry | {"text": " ".join(entry["text"].split())}


def defaults(estimator):
    """Each parameter's default, as the source spells it."""
    parameters = inspect.signature(getattr(treeforge, estimator)).parameters.values()
    spell = {str: json.dumps}
    return {each.name: spell.get(type(each.default), repr)(each.default) for each in parameters}


def attributes(estimator):
    return [
        name for name in ENTRIES if name[-1] == "_" and re.search(ENTRIES[name]["of"], estimator)
    ]


def sections(estimator):
    """The Parameters and Attributes of its docstring."""

    def item(name, default=None):
        entry = described(name, estimator)
        kind = entry["type"] + (' or "tune"' if default == '"tune"' else "")
        heading = f"{name} : {kind}" + (f", default={default}" if default else "")
        return [heading, *("    " + line for line in textwrap.wrap(entry["text"], 92))]

    lines = ["Parameters", "----------"]
    lines += [line for pair in defaults(estimator).items() for line in item(*pair)]
    lines += ["", "Attributes", "----------"]
    lines += [line for name in attributes(estimator) for line in item(name)]
    return textwrap.indent("\n".join(lines), "    ") + "\n\n"


def shown_defaults(estimators_by_default):
    """The commonest default, then the exceptions. "tune" is one only where it is the only one."""
    ranked = sorted(estimators_by_default.items(), key=lambda pair: -len(pair[1]))
    (usual, _), *others = [pair for pair in ranked if pair[0] != '"tune"'] or ranked
    exceptions = (f"`{default}` in {', '.join(users)}" for default, users in others)
    return "; ".join([f"`{usual}`", *exceptions])


def table(title):
    """The table of the page that has this title."""
    rows = defaultdict(lambda: defaultdict(list))
    for name in ENTRIES:
        for estimator in sorted(ESTIMATORS, key=lambda one: bool(described(name, one)["family"])):
            entry, default = described(name, estimator), defaults(estimator).get(name)
            is_listed = default or name in attributes(estimator)
            if is_listed and entry.get("table", "attributes") == title:
                label = f"`{name}`" + (f", {entry['family']}" if entry["family"] else "")
                rows[label, entry["type"], entry["text"]][default].append(estimator)
    if title == "attributes":
        lines = [["Attribute", "Type", "Holds"], ["---"] * 3, *rows]
    else:
        lines = [["Parameter", "Takes", "Default", "Meaning"], ["---"] * 4]
        lines += [(*row[:2], shown_defaults(users), row[2]) for row, users in rows.items()]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def updated_files():
    """The text that each file should have."""
    files = {}
    for estimator in ESTIMATORS:
        path = Path(inspect.getfile(getattr(treeforge, estimator)))
        source = files.get(path) or path.read_text("utf-8")
        start = source.index("    Parameters\n", source.index(f"class {estimator}("))
        stop = source.index("    Examples\n", start)
        files[path] = source[:start] + sections(estimator) + source[stop:]
    marked_table = r"(<!-- from tools/parameters.toml: (\w+) -->\n\n)(?:\|.*\n)*"
    page = PAGE.read_text("utf-8")
    return files | {PAGE: re.sub(marked_table, lambda found: found[1] + table(found[2]), page)}


if __name__ == "__main__":
    for path, text in updated_files().items():
        path.write_text(text, "utf-8")
