"""Several environments in one result."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import jaxbandits as jb
from jaxbandits.results import tables
from tests.helpers import L, cell, run, tabled

# Not in alphabetical order, which xarray and pandas would bring about.
ENVS = {"wide": cell(3, 1, 3, 1, good=0.1), "narrow": cell(3, 1, 3, 1, good=0.4)}
LEARNERS = {"grid": jb.grid(L.CO2FTRL(gamma=0.01), eta=[0.03, 0.001]), "a coin": L.Uniform()}


@pytest.fixture(scope="module")
def both():
    return run(ENVS, LEARNERS)


def test_each_environment_has_what_it_has_alone(both):
    assert both.regret.dims == ("environment", "learner", "eta", "seed", "round")
    assert both.environments == both.regret.environment.values.tolist() == list(ENVS)
    table = pd.read_csv(io.StringIO(both.table("csv")), index_col=0)
    for name, env in ENVS.items():
        alone = run(env, LEARNERS)
        assert both.regret.sel(environment=name, drop=True).identical(alone.regret)
        assert both.by_run("loss").sel(environment=name, drop=True).equals(alone.by_run("loss"))
        assert both.summary().loc[name].equals(summary := alone.summary())
        assert both.compare("a coin").loc[name].equals(alone.compare("a coin"))
        assert list(table[name]) == list(
            map(tables.with_interval, summary["mean"], summary.ci_high)
        )
        assert (both[name].runs, both[name].provenance) == (alone.runs, alone.provenance)
        (panel,) = (ax for ax in both.plot().axes if ax.get_title() == name)
        assert_array_equal(panel.lines[2].get_ydata(), alone.regret[1, 0].mean("seed"))
    assert set(table.Cells) == {
        "Mean regret at T = 200 over 16 seeds, ± half its 95% confidence interval."
    }


def test_paired_differences_stand_below_the_means(both):
    table = pd.read_csv(io.StringIO(both.table("csv", baseline="a coin")))
    assert list(table.Learner[2:5]) == ["a coin", "Difference from a coin:", "grid (eta=0.03)"]
    paired = both.compare("a coin").loc["narrow"].iloc[0]
    assert table.narrow[4].lstrip("'") == tables.with_interval(paired.difference, paired.ci_high)


def test_a_grids_summary_has_each_label_once_and_goes_by_learner(both):
    summary = both["wide"].summary()
    assert (summary.index.is_unique, summary.to_string().count("grid")) == (True, 1)
    assert summary.loc["grid"].eta.tolist() == [0.03, 0.001]
    assert summary.groupby("learner").size().to_dict() == {"grid": 2, "a coin": 1}


def test_each_environment_has_its_own_best_point():
    envs = {"wide": ENVS["wide"], "switch": jb.instances.switch(200)}
    result = run(envs, jb.grid(L.CO2FTRL(gamma=0.01), eta=[0.03, 0.001]))
    result._records[-1].arrays["readings/regret"][:] = -1e6
    assert result.best().summary().eta.tolist() == [0.03, 0.001]
    assert result["switch"].best().summary().eta.tolist() == [0.001]


def test_it_is_stored_and_saved_whole_and_shares_work_with_plain_studies(tmp_path):
    named = {jb.plots.Math(r"$\Delta = 0.4$"): ENVS["wide"], "$5": ENVS["narrow"]}
    learners = {jb.plots.Math("$U$"): L.Uniform()}
    run(ENVS["wide"], learners, store=tmp_path)
    result = run(named, learners, store=tmp_path)
    assert len(list(tmp_path.glob("runs/*"))) == 2
    result.save(tmp_path / "result.npz")
    for loaded in jb.Result.load(tmp_path), jb.Result.load(tmp_path / "result.npz"):
        assert loaded.regret.identical(result.regret)
        assert (loaded.runs, loaded.table()) == (result.runs, result.table())
    assert r"$\Delta = 0.4$ &" in result.table()
    assert r"\$5 &" in result.table()


@pytest.mark.long
def test_environments_of_other_shapes_are_padded():
    log = jb.data.from_log(None, [0, 1] * 100, [0, 1] * 100)
    envs = {"log": log, "features": tabled(jb.actions.Arms(4)), "plain": ENVS["wide"]}
    result = run(envs, L.CombLinUCB(), 20, 2, history=True, traces=True, final_states=True)
    assert result.history.action.notnull().sum("sub_action").max(
        ["learner", "seed", "round"]
    ).values.tolist() == [2, 4, 3]
    assert result.regret.isnull().all(["learner", "seed", "round"]).values.tolist() == [
        True,
        False,
        False,
    ]
    assert list(result.final_states) == [f"{name}: CombLinUCB" for name in envs]
    assert np.isfinite(result.summary()["mean"]).all()


@pytest.mark.parametrize(
    ("envs", "message"),
    [
        ({}, "env must hold 1 to"),
        (list(ENVS.values()), "Name the environments in a dict"),
        ({3: ENVS["wide"]}, "keys of env must be names"),
        ({"a": ENVS["wide"], "b": cell(3, 1, 3, 2)}, r"env\['b'\]: .*Exp3"),
    ],
)
def test_bad_environments_are_named(envs, message, compiles):
    with pytest.raises((TypeError, ValueError), match=message):
        run(envs, L.Exp3())
    assert "kernel" not in compiles
