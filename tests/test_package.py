"""The package as a whole: its layers, its import, and its installation."""

import ast
import doctest
import graphlib
import importlib
import json
import subprocess
import sys

import pandas as pd
import pytest

import jaxbandits as jb
from jaxbandits.identity import modules
from tests.helpers import ROOT, python

LAYERS = [
    "support reference",
    "identity kernels",
    "actions contexts",
    "costs",
    "problem",
    "feedback metrics",
    "estimators losses",
    "learners",
    "game",
    "engine instances",
    "results",
    "data",
    "plots",
    "result",
    "runner",
    "gradients testing",
    "adversary experiments leagues",
    "cli",
    "__init__ __main__",
]
LEVELS = {name: level for level, line in enumerate(LAYERS) for name in line.split()}
PACKAGE = ROOT / "jaxbandits"
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts)
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text("utf-8")
]


def may_import(own, other):
    if own == "engine":  # it knows no bandit
        return other in ("support", "identity", "kernels")
    return LEVELS[other] < LEVELS[own] and other != "reference"


def imported(path):
    """The parts of the package that a file imports, in any form and at any depth."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                top, *inside = (prefix + alias.name).split(".")
                if top == "jaxbandits":
                    yield inside[0] if inside else "__init__"


def test_each_layer_imports_only_from_those_before_it():
    against = set()
    for path in PACKAGE.rglob("*.py"):
        place = path.relative_to(PACKAGE)
        own = place.parts[0].removesuffix(".py")
        assert own in LEVELS, f"{own} has no layer"
        against |= {
            (place.as_posix(), other)
            for other in imported(path)
            if other != own and not may_import(own, other)
        }
    assert not against


def test_no_module_imports_itself_through_others():
    def name(path):
        return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")

    paths = {name(path): path for path in PACKAGE.rglob("*.py")}
    graph = {
        own: {
            whole if (whole := f"{node.module}.{alias.name}") in paths else node.module
            for node in ast.walk(ast.parse(path.read_text("utf-8")))
            if isinstance(node, ast.ImportFrom)
            for alias in node.names
        }
        for own, path in paths.items()
    }
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= paths.keys()


def test_every_name_of_the_first_release_still_imports():
    offered = json.loads((ROOT / "tests" / "data" / "names_0.1.0.json").read_text())
    missing = [
        f"{module}.{name}"
        for module, names in offered.items()
        for name in names.split()
        if not hasattr(importlib.import_module(module), name)
    ]
    assert not missing
    assert [name for name in offered["jaxbandits"].split() if name not in dir(jb)] == []


def test_slow_libraries_load_only_when_used():
    script = """
import sys
import jaxbandits as jb
slow = "pandas xarray optax scipy pydantic rich matplotlib".split()
def show():
    print(*(name for name in slow if name in sys.modules))
show()
env = jb.instances.stochastic(d=2, K=3, m=1)
result = jb.simulate(env, jb.learners.CO2FTRL(0.1, 0.1), horizon=10, seeds=2)
show()
result.plot()
show()
"""
    assert python("-c", script).stdout.splitlines() == ["", "", "scipy matplotlib"]


def test_import_has_no_side_effects():
    script = """
import os, sys, jax
from jax._src import xla_bridge
before = dict(jax.config.values), dict(os.environ)
import jaxbandits
print(before == (jax.config.values, os.environ))
print(xla_bridge.backends_are_initialized(), "matplotlib" in sys.modules)
"""
    assert python("-c", script).stdout.split() == ["True", "False", "False"]


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_in_the_docstrings(module):
    found = doctest.testmod(importlib.import_module(module), verbose=False)
    assert found.attempted
    assert not found.failed


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="jaxtyping 0.3.11's import hook fails")
def test_the_annotated_shapes_are_the_real_ones():
    done = python("-m", "tests.checked_shapes", cwd=ROOT)
    assert done.stdout == "The hook caught a wrong shape.\n"


def test_the_top_level_is_small():
    assert len(jb.__all__) <= 25
    assert all(getattr(jb, name).__doc__ for name in jb.__all__)


@pytest.mark.long
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_quickstart_runs_once_installed(tmp_path, source):
    python("-m", "venv", tmp_path / "venv")
    wanted = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        python("-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
        (wanted,) = tmp_path.glob("*.whl")
    scripts = tmp_path / "venv" / ("Scripts" if sys.platform == "win32" else "bin")
    subprocess.run([scripts / "pip", "install", "-q", wanted], check=True, capture_output=True)
    subprocess.run([scripts / "jaxbandits", "run", "quickstart"], check=True, cwd=tmp_path)
    assert len(pd.read_csv(tmp_path / "results" / "quickstart" / "summary.csv")) == 8
    example = (ROOT / "README.md").read_text("utf-8").split("```python")[1].split("```")[0]
    example += "assert {run.engine for run in result.runs} == {'kernel'}"
    subprocess.run([scripts / "python", "-c", example], check=True, cwd=tmp_path)


def test_a_source_tree_runs_with_no_metadata_of_its_own():
    script = """
import importlib.metadata as metadata
found = metadata.Distribution.from_name
metadata.Distribution.from_name = lambda name: found(name.replace("jaxbandits", "not-installed"))
import jaxbandits as jb
print(jb.__version__, jb.results.records.machine()["versions"]["jaxbandits"])
"""
    assert python("-c", script).stdout.split() == [jb.__version__] * 2


def test_a_package_in_any_folder_is_installed_if_an_installer_put_it_there(tmp_path, monkeypatch):
    for name, folder, listing in [
        ("theirs", "theirs-1.dist-info", "RECORD"),
        ("mine", "mine.egg-info", "SOURCES.txt"),
    ]:
        (tmp_path / f"{name}.py").touch()
        (tmp_path / folder).mkdir()
        (tmp_path / folder / listing).write_text(f"{name}.py\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert modules.is_installed(str(tmp_path / "theirs.py"))
    assert not modules.is_installed(str(tmp_path / "mine.py"))


def test_make_refuses_an_old_python_before_it_builds_anything(tmp_path):
    (old := tmp_path / "python3").write_text(
        f'#!/bin/sh\nexec {sys.executable} -c "import sys; sys.version_info = (3, 9); $2"\n'
    )
    old.chmod(0o755)
    words = ["make", "-C", ROOT, "run", f"PYTHON={old}", f"VENV={tmp_path / 'venv'}"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert "needs Python 3.11 or later" in done.stderr
    assert not (tmp_path / "venv").exists()
