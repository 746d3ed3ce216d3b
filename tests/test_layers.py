"""The shape of the source: imports run one way, and a class's name has one meaning."""

import ast
import graphlib
from collections import Counter

import pytest

from helpers import ROOT

MAY_IMPORT = dict(
    dal=set(),
    bench={"dal"},
    dal_text={"dal"},
    dal_runs={"dal", "dal_text"},
    dal_label={"dal", "dal_text"},
    dal_plot={"dal", "dal_text", "dal_runs"},
    plot={"dal_plot"},
    label={"dal_label"},
)
FILES = [path for name in MAY_IMPORT for path in [*ROOT.glob(f"{name}.py"), *(ROOT / name).rglob("*.py")]]
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): ast.parse(path.read_bytes()) for path in FILES
}


def imports(module):
    """The modules of the source that one imports, also inside its functions."""
    names = set()
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return names & TREES.keys()


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_those_below_it(layer):
    modules = [module for module in TREES if module.partition(".")[0] == layer]
    used = {name.partition(".")[0] for module in modules for name in imports(module)}
    assert used - {layer} == MAY_IMPORT[layer]


def test_no_modules_import_each_other_in_a_circle():
    order = graphlib.TopologicalSorter({module: imports(module) for module in TREES}).static_order()
    assert len(list(order)) == len(TREES)


def test_no_two_classes_have_one_name():
    names = Counter(
        node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []
