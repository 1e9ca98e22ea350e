"""docs/api.md lists every public name, and each has a docstring."""

import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

PAGE = (Path(__file__).parent.parent / "docs" / "api.md").read_text("utf-8")
SECTIONS = dict(re.findall(r"^## `(.*?)`\n(.*?)(?=^## |\Z)", PAGE, re.MULTILINE | re.DOTALL))
MODULES = ["", ".distributed", ".explain", ".export", ".information", ".plot"]


def own_members(kind):
    """The public methods and properties that come from treeforge, not from scikit-learn."""
    for base in kind.__mro__:
        if base.__module__.startswith("treeforge"):
            for name, member in vars(base).items():
                is_routing = re.fullmatch(r"set_\w+_request", name)
                if hasattr(member, "__get__") and not name.startswith("_") and not is_routing:
                    yield name, getattr(kind, name)


@pytest.mark.parametrize("path", ["treeforge" + suffix for suffix in MODULES])
def test_public_names_are_listed_and_documented(path):
    module = import_module(path)
    public = [(name, getattr(module, name)) for name in module.__all__]
    public += [pair for _, kind in public if inspect.isclass(kind) for pair in own_members(kind)]
    assert [name for name, _ in public if f"`{name}`" not in SECTIONS[path]] == []
    assert [name for name, thing in public if not thing.__doc__] == []

    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", SECTIONS[path], re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", first_cells)) <= {name for name, _ in public}
