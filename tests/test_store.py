"""What is stored is not computed again, and damage ends in a right result or a clear error."""

import dataclasses
import errno
import json
import os
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxbandits as jb
from jaxbandits.runner import engines, tasks, workers
from jaxbandits.runner.study import Study
from tests.helpers import DATA, L, cell, finals, run

ENV, CO2 = cell(3, 1, 3, 1), L.CO2FTRL(0.02, 0.05)


@pytest.fixture
def played(monkeypatch):
    """Each task's first round and seeds. The fourth task raises an exception put in `stop`."""

    class Log(list):
        stop = None

    log, call = Log(), tasks.Task.__call__

    def logged(task):
        if log.stop and len(log) == 3:
            error, log.stop = log.stop, None
            raise error
        log.append((task.position.t, set(task.seeds.tolist())))
        return call(task)

    monkeypatch.setattr(tasks.Task, "__call__", logged)
    monkeypatch.setattr(workers.here, "seconds", np.inf)  # one task a batch, on any machine
    return log


def test_only_what_is_new_is_computed(tmp_path, played):
    first = run(ENV, CO2, store=tmp_path)
    assert (
        run(ENV, {"renamed": CO2}, seeds=[9, 2], store=tmp_path).regret.values.tolist()
        == first.regret.sel(seed=[9, 2]).values.tolist()
    )
    more = run(ENV, [CO2, L.Uniform()], seeds=32, store=tmp_path)
    assert sorted(seed for _, seeds in played for seed in seeds) == sorted(2 * [*range(32)])
    assert more.regret.equals(run(ENV, [CO2, L.Uniform()], seeds=32).regret)
    assert jb.Result.load(tmp_path).regret.equals(more.regret)


def test_a_change_gets_new_numbers_and_keeps_the_old(tmp_path):
    first = run(ENV, CO2, store=tmp_path)
    (name,) = [path.stem for path in (tmp_path / "studies").iterdir()]
    for change in [
        (cell(3, 1, 3, 1, good=0.3), CO2),
        (ENV, L.CO2FTRL(0.02, 0.06)),
        (ENV, L.Exp3Tensor(0.02, 0.05)),
        (ENV, CO2, 100),
    ]:
        assert run(*change, store=tmp_path).regret.equals(run(*change).regret)
    assert len(list((tmp_path / "runs").iterdir())) == 5
    assert jb.Result.load(tmp_path, name).regret.equals(first.regret)


@pytest.mark.parametrize(
    "env", [ENV, jb.instances.switch(100, continuous=True)], ids=["one pass", "two passes"]
)
def test_an_interrupted_study_loads_as_partial_and_resumes(
    env, tmp_path, played, monkeypatch, capsys
):
    monkeypatch.setattr(workers.here, "seconds", 0)
    monkeypatch.setattr(tasks, "HISTORY_CHUNK", 20)
    monkeypatch.setattr("jaxbandits.runner.batches._BYTES_A_SECOND", np.inf)
    played.stop = KeyboardInterrupt()
    options = {"history": True, "final_states": True, "traces": True}
    with pytest.raises(KeyboardInterrupt) as stopped:
        run(env, L.LinUCB(), store=tmp_path, **options)
    assert "run the same again to resume" in capsys.readouterr().err
    half = jb.Result.load(tmp_path)
    assert half.partial
    assert half.regret.equals(stopped.value.result.regret)
    assert (half.failed_seeds, half.summary().unfinished_seeds.item()) == ({}, 16)
    assert half.plot().get_ylabel() == "Regret (partial)"

    resumed = run(env, L.LinUCB(), store=tmp_path, **options)
    assert played[3][0] == 60
    whole = run(env, L.LinUCB(), **options)
    assert (
        resumed.partial,
        resumed.regret.equals(whole.regret),
        resumed.history.equals(whole.history),
    ) == (False, True, True)
    np.testing.assert_equal(resumed.final_states, whole.final_states)


def test_a_failing_task_costs_only_itself(tmp_path, played, monkeypatch):
    played.stop = ZeroDivisionError("planted")
    learners = jb.grid(CO2, eta=[0.1, 0.2, 0.3, 0.4, 0.5])
    monkeypatch.setattr(engines, "_MOST_LANES", 16)
    with pytest.warns(jb.RunWarning, match=r"eta=0.4\) did not finish.*planted"):
        result = run(ENV, learners, store=tmp_path)
    assert list(result.summary().seeds) == [16, 16, 16, 0, 16]
    assert not run(ENV, learners, store=tmp_path).partial
    assert len(played) == 5


def test_a_full_disk_is_named_and_spoils_nothing(tmp_path, monkeypatch):
    first, save = run(ENV, CO2, store=tmp_path), np.savez

    def full(file, **arrays):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(np, "savez", full)
    with pytest.raises(OSError, match="No space left.*intact") as caught:
        run(ENV, CO2, seeds=32, store=tmp_path)
    assert np.isfinite(caught.value.result.regret).all()
    assert not list(tmp_path.rglob("*.draft"))
    assert_array_equal(jb.Result.load(tmp_path).regret[:, :16], first.regret)
    monkeypatch.setattr(np, "savez", save)
    assert not run(ENV, CO2, seeds=32, store=tmp_path).partial


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[: len(data) // 2],
        lambda data: b"",
        lambda data: data[:900] + bytes(5000) + data[5900:],
    ],
)
def test_a_damaged_batch_is_computed_again(tmp_path, damage):
    first = run(ENV, CO2, store=tmp_path)
    for path in [*tmp_path.rglob("*.npz"), *tmp_path.rglob("*.json")]:
        path.write_bytes(damage(path.read_bytes()))
    with pytest.warns(jb.RunWarning, match="is damaged"):
        assert run(ENV, CO2, store=tmp_path).regret.equals(first.regret)
    assert jb.Result.load(tmp_path).regret.equals(first.regret)


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    run(ENV, CO2, store=tmp_path)
    (tmp_path / "store.json").write_text(json.dumps({"format": 2}))
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for attempt in (
        lambda: run(ENV, CO2, seeds=32, store=tmp_path),
        lambda: jb.Result.load(tmp_path),
    ):
        with pytest.raises(ValueError, match="format 2.*Upgrade"):
            attempt()
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_loading_runs_no_pickle(tmp_path):
    np.savez(tmp_path / "result.npz", about=np.array({}, object))
    with pytest.raises(ValueError, match="not written by jaxbandits"):
        jb.Result.load(tmp_path / "result.npz")


def test_three_shards_equal_the_whole(tmp_path, played):
    learners = [CO2, L.Uniform()]
    for i in (2, 0, 1):
        assert run(ENV, learners, seeds=500, store=tmp_path / str(i), shard=(i, 3)).partial
        shutil.copytree(tmp_path / str(i), tmp_path / "merged", dirs_exist_ok=True)
    assert sum(len(seeds) for _, seeds in played) == 1000
    assert jb.Result.load(tmp_path / "merged").regret.equals(run(ENV, learners, seeds=500).regret)


def test_format_1_opens_and_is_found_again(tmp_path, played):
    """Never write these files again: they stand for what users have stored."""
    stored = jb.Result.load(DATA / "format1" / "store")
    saved = jb.Result.load(DATA / "format1" / "result.npz")
    learners = {"CO2": jb.grid(L.CO2FTRL(), eta=[0.1, 0.5]), "FTRL-LC": L.FTRLLC(0.1)}
    options = {
        "horizon": 12,
        "seeds": 2,
        "record": 3,
        "traces": True,
        "history": True,
        "final_states": True,
    }
    run(
        jb.instances.stochastic(),
        learners,
        store=shutil.copytree(DATA / "format1" / "store", tmp_path / "copy"),
        **options,
    )
    assert not played
    fresh = run(jb.instances.stochastic(), learners, **options)
    for old in (stored, saved):
        assert {one.engine for one in old.runs} == {"xla"}
        assert_allclose(finals(old), finals(fresh))
        assert old.history.action.equals(fresh.history.action)
        assert_allclose(old.traces.eta, fresh.traces.eta, rtol=1e-5)
        assert_allclose(
            old.final_states["FTRL-LC"]["estimates"],
            fresh.final_states["FTRL-LC"]["estimates"],
            atol=1e-4,
        )


def test_an_old_store_computes_again_only_what_was_corrected_or_unfinished(tmp_path, played):
    store = shutil.copytree(DATA / "before_corrections", tmp_path / "copy")
    old = jb.Result.load(store).by_run("regret").values
    assert_array_equal(old[:, 0, -1], [7.5, 20.5, 11, np.nan])
    learners = {
        "LinUCB": L.LinUCB(),
        "CombUCB1": L.CombUCB1(),
        "LinTS": L.LinTS(),
        "Exp3": L.Exp3(),
    }
    resumed = run(
        jb.instances.stochastic(), learners, 60, 2, record=3, store=store, engine="kernel"
    )
    assert [one.engine for one in resumed.runs] == ["kernel", "kernel", "xla", "kernel"]
    assert [t for t, _ in played] == [0, 0, 0]  # the unfinished batch starts again
    fresh = run(jb.instances.stochastic(), learners, 60, 2, record=3)
    assert_allclose(resumed.regret, fresh.regret)
    assert_array_equal(resumed.by_run("regret")[2], old[2])


class Short(L.Uniform):
    def init(self, problem, key):
        return {name: np.array([1.5, -2], name) for name in ("bfloat16", "float8_e5m2")}

    def act(self, problem, state, round):
        return super().act(problem, None, round)


def test_a_state_in_one_of_jaxs_short_floats_is_served_again(tmp_path, played):
    for _ in range(2):
        result = run(ENV, Short(), 3, 2, store=tmp_path, final_states=True, engine="xla")
    assert len(played) == 1
    for name, array in result.final_states["Short"].items():
        assert (array.dtype.name, array.tolist()) == (name, [[1.5, -2]] * 2)


KEYS_0_2_0 = [
    "66924428662b9b35fc92",
    "784647f520e0d11442e9",
    "dce1c8dadc7025fc6ce1",
    "4043f00331e0cafbf080",
    "40ed7a987e849a658c45",
    "0569549bdd813b487b44",
]


def test_corrected_runs_have_new_keys_and_the_others_keep_theirs():
    noisy = jb.instances.bernoulli_arms([0.4, 0.5])
    unbounded = dataclasses.replace(noisy, losses=jb.losses.Linear([[0, 1]], jb.losses.Gaussian(1)))
    sphere = jb.instances.stochastic(continuous=True)
    cases = [(noisy, L.Exp3()), (unbounded, L.CombUCB1()), (sphere, L.LinUCB())]
    cases += [(unbounded, L.Exp3()), (unbounded, L.CombTS()), (sphere, L.CO2FTRL())]
    keys = [Study(*case, 100, 1).jobs[0].run.key for case in cases]
    assert [new == old for new, old in zip(keys, KEYS_0_2_0, strict=True)] == [True] * 3 + [
        False
    ] * 3
