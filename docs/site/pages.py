"""Make the site's pages from the README, the manual and the docstrings, each of which stands once.

The README is the home page, and the tables under its heading "Manual" are the navigation. Each
public name gets a reference page, and the manual's mentions of it become links.
"""

import inspect
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

ROOT = Path(__file__).parents[2]
SUBPACKAGES = ["explain", "export", "plot", "information", "distributed"]
MODULES = ["treeforge", *(f"treeforge.{name}" for name in SUBPACKAGES)]
PUBLIC = [(module, name) for module in MODULES for name in import_module(module).__all__]
PUBLIC += [("treeforge.data.files", "read_training"), ("treeforge.data.files", "ReadOptions")]
# A bare `fit`, `load` or `gini` in the manual may be a method or a criterion.
LINKS = {f"{module}.{name}": f"{module}.{name}" for module, name in PUBLIC} | {
    name: f"{module}.{name}"
    for module, name in PUBLIC
    if module not in ("treeforge.information", "treeforge.distributed") and name != "load"
}


def toctree(lines: list[str]) -> str:
    return "\n".join(["\n```{toctree}", ":hidden:", *lines, "```\n"])


def home_page() -> str:
    readme = (ROOT / "README.md").read_text(encoding="utf-8").replace("](docs/", "](")
    parts = re.findall(r"^### (.*?)\n(.*?)(?=^#|\Z)", readme.split("## Manual")[1], re.M | re.S)
    for caption, table in parts:
        links = re.findall(r"\[(.*?)\]\((.*?)\.md\)", table)
        readme += toctree([f":caption: {caption}", *(f"{title} <{to}>" for title, to in links)])
    return readme


def place_on_page(method: str) -> tuple[bool, bool, str]:
    """Fitting and predicting come first, and the steps for code that extends a fit last."""
    is_step = f"| `{method}(" in (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    return is_step, not method.startswith(("fit", "predict")), method


def own_members(kind: type) -> list[str]:
    """The methods that come from treeforge, and not from scikit-learn."""
    bases = [base for base in kind.__mro__ if base.__module__.startswith("treeforge")]
    names = {name for base in bases for name in vars(base) if not name.startswith(("_", "set_"))}
    methods = [name for name in names if callable(getattr(kind, name))]
    return sorted(methods, key=place_on_page)


def reference_page(module: str, name: str) -> str:
    thing = getattr(import_module(module), name)
    title = f"{module}.{name}".removeprefix("treeforge.")
    lines = [title, "=" * len(title), ""]
    if not inspect.isclass(thing):
        return "\n".join([*lines, f".. autofunction:: {module}.{name}\n"])
    lines += [f".. autoclass:: {module}.{name}", ""]
    lines += [f"   .. automethod:: {member}" for member in own_members(thing)]
    return "\n".join([*lines, ""])


def pages() -> Iterator[tuple[str, str]]:
    yield "index.md", home_page()
    changelog = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    yield "CHANGELOG.md", changelog.replace("](docs/", "](")
    for page in (ROOT / "docs").glob("*.md"):
        text = page.read_text(encoding="utf-8")
        if page.name == "api.md":
            text += toctree([f"reference/{module}.{name}" for module, name in PUBLIC])
        yield page.name, text.replace("](../README.md", "](index.md").replace("](../", "](")
    for module, name in PUBLIC:
        yield f"reference/{module}.{name}.rst", reference_page(module, name)


def write_pages(app: Sphinx, _: object) -> None:
    source = Path(app.srcdir)
    (source / "reference").mkdir()
    (source / "images").symlink_to(ROOT / "docs" / "images")
    for name, text in pages():
        (source / name).write_text(text, encoding="utf-8")


def full_name(code: nodes.literal) -> str:
    """In the API's index, a table's first column names members of the module in its heading."""
    cell = section = code.parent.parent
    if not isinstance(cell, nodes.entry) or cell.parent[0] is not cell:
        return code.astext()
    while not isinstance(section, nodes.section):
        section = section.parent
    heading = section[0].astext()
    return f"{heading}.{code.astext()}" if heading in MODULES else code.astext()


def link_public_names(app: Sphinx, page: nodes.document) -> None:
    for code in list(page.findall(nodes.literal)):
        target = LINKS.get(full_name(code))
        if target and isinstance(code.parent, nodes.paragraph):
            link = addnodes.pending_xref(refdomain="py", reftype="obj", reftarget=target)
            code.replace_self(link)
            link += code


def setup(app: Sphinx) -> None:
    app.connect("config-inited", write_pages)
    app.connect("doctree-read", link_public_names)
