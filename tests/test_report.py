"""The command's report: its cells, its folder, its console and its shards."""

import errno
import json
import os
import re
import shutil
import subprocess
import sys
import warnings

import jax
import pandas as pd
import pytest
from typer.testing import CliRunner

import jaxbandits as jb
from jaxbandits import cli
from jaxbandits.engine.llvm import cache
from jaxbandits.experiments import figures
from jaxbandits.experiments.outline import Outline
from jaxbandits.experiments.report import Report
from jaxbandits.results import tables
from jaxbandits.support import disk
from tests.helpers import ROOT, L, run
from tests.test_disks import fail, make_read_only

GAPS = [0.8, 0.2, 0.5]
FILE = """format = 1
horizon = 200
seeds = 16
[[environments]]
name = "λ"
sweep = { mean = GAPS }  # also the name of a statistic
instance = { kind = "stochastic", gap = "{mean}" }
[learners]
Uniform = { kind = "Uniform" }
Best = { kind = "BestPolicy" }
[[figures]]
name = "curves"
columns = 1
"""
GRID = '[learners.Tuned]\nkind = "CO2FTRL"\ngrid = { eta = [0.001, 0.01, 0.1] }\n'


@pytest.fixture
def invoke(tmp_path, monkeypatch):
    """Runs the command in this process, by default on `FILE` into the folder "out"."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(disk, "_WAITS", ())

    def invoke(*options, gaps=GAPS[:1], more="", draws=False, charset="utf-8", whole=None):
        (tmp_path / "e.toml").write_text(FILE.replace("GAPS", str(gaps)) + more, "utf-8")
        arguments = whole or ["run", "e.toml", "--out", tmp_path / "out", "--workers", 1, *options]
        with warnings.catch_warnings(), monkeypatch.context() as patch:
            warnings.simplefilter("always", jb.RunWarning)
            if not draws:
                patch.setattr(figures, "draw", lambda *_: None)
            runner = CliRunner(charset=charset)
            return runner.invoke(cli.app, list(map(str, arguments)), catch_exceptions=False)

    return invoke


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("gaps", [GAPS[:2], GAPS], ids=["learners down", "learners across"])
def test_each_regret_is_in_its_own_cell(invoke, tmp_path, gaps):
    assert invoke(gaps=gaps).exit_code == 0
    rows = []
    for gap in gaps:
        summary = run(jb.instances.stochastic(gap=gap), [L.Uniform(), L.BestPolicy()]).summary()
        rows.append(
            [f"λ, mean={gap}", *map(tables.with_interval, summary["mean"], summary.ci_high)]
        )
    if len(gaps) == 2:
        columns = {"Learner": ["Uniform", "Best"]} | {row[0]: row[1:] for row in rows}
        wanted = pd.DataFrame(columns)
    else:
        wanted = pd.DataFrame(rows, columns=["Environment", "Uniform", "Best"])
    note = ["Mean regret at T = 200 over 16 seeds,", "± half its 95% confidence interval."]
    for name, format in {"table.md": "markdown", "table.tex": "latex"}.items():
        assert (tmp_path / "out" / name).read_text("utf-8") == tables.render(wanted, format, note)
    assert list(pd.read_csv(tmp_path / "out" / "summary.csv").mean_[::2]) == gaps


@pytest.mark.parametrize("has_store", [False, True])
@pytest.mark.parametrize(
    "name", ["report.json", "summary.csv", "settings.json", "table.tex", "curves.pdf"]
)
def test_another_programs_file_is_not_replaced(invoke, tmp_path, name, has_store):
    (out := tmp_path / "out").mkdir()
    if has_store:
        run(jb.instances.stochastic(gap=0.8), L.Uniform(), store=out)
    (out / name).write_text('{"format": 1, "format_version": 1, "tool": "Matplotlib"}')
    before, done = files(out), invoke()
    assert (done.exit_code, files(out)) == (1, before)
    assert f"{name}, which jaxbandits does not seem" in done.output


def test_our_own_files_are_replaced_whatever_came_between(invoke, tmp_path):
    more = GRID + '[[figures]]\nname = "mine"\nkind = "boxes"\n'
    assert invoke(more=more, draws=True).exit_code == invoke().exit_code == 0
    assert invoke(more=more).exit_code == 0
    (tmp_path / "out" / "report.json").write_text("")
    assert "report.json is damaged" in invoke().output
    (tmp_path / "out" / "report.json").unlink()
    assert invoke().exit_code == 0
    (tmp_path / "out" / "mine.png").write_text("drawn by hand, with Matplotlib")
    assert "mine.png, which" in invoke(more=more).output
    assert (
        "mine.png, which" in invoke(more=more, whole=["report", "out", "--file", "e.toml"]).output
    )


def test_an_outline_of_the_first_release_opens_without_a_checksum(invoke, tmp_path):
    invoke(gaps=GAPS[:2])
    path, saved = tmp_path / "out" / "report.json", Outline.load(tmp_path / "out")
    path.write_text(re.sub(r',\s*"checksum": "\w+"', "", path.read_text()))
    assert Outline.load(path.parent).cells == saved.cells


def test_a_changed_outline_is_harmless_or_named(invoke, tmp_path):
    invoke(gaps=GAPS[:2])
    path = tmp_path / "out" / "report.json"

    def drawn():
        with warnings.catch_warnings():
            warnings.simplefilter("error", jb.RunWarning)
            report = Report(path.parent, Outline.load(path.parent))
        cells = [
            (cell.name, cell.sizes["mean"], cell.sizes["horizon"]) for cell in report.outline.cells
        ]
        return cells, [result.runs for result in report.results]

    good, saved = json.dumps(json.loads(path.read_text())).encode(), drawn()
    for i in range(0, len(good), 3):
        path.write_bytes(good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :])
        try:
            told, loaded = "", drawn()
        except (ValueError, jb.RunWarning) as error:
            told, loaded = str(error), None
        assert loaded == saved or "report.json" in told, i


def test_a_read_only_folder_is_shown_and_not_written(invoke, tmp_path, monkeypatch):
    first = invoke(more=GRID).output
    make_read_only(monkeypatch, tmp_path / "out")
    for done in invoke(more=GRID), invoke(whole=["report", tmp_path / "out"]):
        assert done.exit_code == 0
        assert done.output.startswith(first[: first.index("Wrote")])
        assert "is read-only, so nothing was written" in " ".join(done.output.split())
    assert invoke("--seeds", 3).exit_code == 0


def test_a_locked_file_is_named_once_the_others_are_written(invoke, tmp_path, monkeypatch):
    fail(monkeypatch, os, "replace", errno.EACCES, lambda _, to: to.name == "summary.csv")
    done = invoke()
    assert done.exit_code == 1
    assert re.search("Error: Could not write .*summary.csv.*open in another program", done.output)
    assert (tmp_path / "out" / "settings.json").exists()


def test_the_report_is_whole_though_no_batch_could_be_stored(invoke, tmp_path, monkeypatch):
    fail(monkeypatch, os, "replace", errno.ESTALE, lambda _, to: to.suffix == ".npz")
    assert invoke().exit_code == 0
    assert list(pd.read_csv(tmp_path / "out" / "summary.csv").seeds) == [16, 16]


@pytest.mark.parametrize(("charset", "sign"), [("cp1252", "±"), ("ascii", r"\xb1")])
def test_any_console_can_show_the_output(invoke, charset, sign):
    said = invoke(charset=charset).output
    assert (r"\u03bb, mean=0.8" in said, sign in said) == (True, True)
    assert "Wrote \\u65e5.toml" in invoke(whole=["new", "日.toml"], charset=charset).output
    for whole, code in [("list", 0), ("run --help", 0), ("日", 2), ("run 日", 1)]:
        assert invoke(whole=whole.split(), charset=charset).exit_code == code


def test_shards_run_twice_finish_a_search_and_its_best_points(invoke, tmp_path):
    said = [invoke("--shard", f"{i}/3", more=GRID).output for i in (0, 1, 2, 0, 1, 2, 1)]
    assert ["of the search" in one for one in said] == [True] * 2 + [False] * 5
    assert "Wrote grid.csv" in invoke(whole=["report", "out"]).output
    shared = (tmp_path / "out" / "summary.csv").read_bytes()
    shutil.rmtree(tmp_path / "out")
    invoke(more=GRID)
    assert (tmp_path / "out" / "summary.csv").read_bytes() == shared


@pytest.mark.skipif(sys.platform == "win32", reason="needs bash")
@pytest.mark.parametrize(("more", "shard"), [([], "7/16"), (["40"], "7/40")])
def test_the_slurm_script_keeps_its_shards_when_a_part_is_resubmitted(tmp_path, more, shard):
    (tmp_path / "jaxbandits").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "jaxbandits").chmod(0o755)
    slurm = {"SLURM_ARRAY_TASK_ID": "7", "SLURM_ARRAY_TASK_COUNT": "2", "SLURM_CPUS_PER_TASK": "8"}
    said = subprocess.check_output(
        ["bash", ROOT / "docs" / "examples" / "slurm.sh", "e.toml", "out", *more],
        env=slurm | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"},
        text=True,
    )
    assert said == f"run e.toml --out out --workers 8 --shard {shard}\n"


@pytest.mark.parametrize("engine", ["kernel", "xla"])
def test_the_report_names_the_engine_that_ran(invoke, tmp_path, engine):
    def named():
        (cell,) = json.loads((tmp_path / "out" / "settings.json").read_text("utf-8"))["cells"]
        return {learner["engine"] for learner in cell["learners"].values()}

    assert invoke("--engine", engine).exit_code == 0
    assert named() == {engine}
    assert invoke().exit_code == 0  # served from the store
    assert named() == {engine}


def test_an_unknown_engine_is_refused_before_anything_is_written(invoke, tmp_path):
    done = invoke("--engine", "cuda")
    assert done.exit_code == 1
    assert "engine must be one of" in done.stderr
    assert not (tmp_path / "out").exists()


def test_the_command_moves_its_own_cache_and_no_setting_of_jax(invoke, tmp_path):
    variables, settings = dict(os.environ), dict(jax.config.values)
    assert invoke("--cache-dir", "moved").exit_code == 0
    cache.fetched("a1", bytes)
    assert (tmp_path / "moved" / "kernels" / "a1.kernel").exists()
    assert os.environ == variables | {"JAXBANDITS_CACHE": str((tmp_path / "moved").resolve())}
    assert jax.config.values == settings


def test_a_file_can_ask_for_maths_in_its_labels(invoke, tmp_path):
    text = "math = true\n" + FILE.replace("GAPS", "[0.5]").replace("Best =", "'$\\pi^*$ 5%' =")
    (tmp_path / "m.toml").write_text(text.replace('"λ"', "'$\\Delta$'"), "utf-8")
    for whole in (["run", "m.toml", "--out", "out"], ["report", "out"]):
        assert invoke(whole=whole, draws=True).exit_code == 0
        latex = (tmp_path / "out" / "table.tex").read_text("utf-8")
        assert (r"$\pi^*$ 5\% &" in latex, r"& $\Delta$, mean=0.5" in latex) == (True, True)
