"""The two engines through `simulate`: the choice, their agreement, shared lanes and threads."""

import gc
import inspect
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import jaxbandits as jb
from jaxbandits.engine import choice, llvm, stepwise
from jaxbandits.engine.base import Unsupported
from jaxbandits.engine.llvm import cpu
from jaxbandits.engine.llvm.rules import RULES
from jaxbandits.runner import executables, schedule, tasks, workers
from jaxbandits.runner.placement import Placement
from jaxbandits.runner.study import Study
from tests import stepping
from tests.helpers import L, cell, finals, plain, quick_and_long, run

ENV, CO2 = cell(3, 1, 3, 1), L.CO2FTRL(0.02, 0.05)
GRID = jb.grid(CO2, eta=[0.02, 0.1, 0.3, 1.0])


@pytest.fixture(autouse=True)
def wanted_engine():
    """These tests name their engines, and "auto" must be itself."""


@pytest.fixture
def batches(monkeypatch):
    """Each task's first round, number of lanes and thread."""
    log, call = [], tasks.Task.__call__

    def logged(task):
        log.append((task.position.t, len(task.seeds), threading.current_thread()))
        return call(task)

    monkeypatch.setattr(tasks.Task, "__call__", logged)
    monkeypatch.setattr(workers, "TASK_SECONDS", np.inf)  # one task a batch, on any machine
    monkeypatch.setattr(workers.here, "seconds", np.inf)
    return log


@pytest.mark.parametrize("case", quick_and_long(stepping.CASES, *stepping.QUICK))
def test_the_engines_agree_step_by_step_from_the_same_state(case):
    assert stepping.ties_flipped(case, "kernel", "cpu", seeds=8, rounds=40) <= 1


def engines_of(result):
    return [one.engine for one in result.runs]


def test_a_run_says_which_engine_computed_it(tmp_path):
    slow = run(ENV, CO2, store=tmp_path, engine="xla")
    assert engines_of(slow) == engines_of(slow.best()) == ["xla"]
    fast = run(ENV, CO2)
    fast.save(tmp_path / "result.npz")
    assert engines_of(fast) == engines_of(jb.Result.load(tmp_path / "result.npz")) == ["kernel"]
    assert engines_of(run(ENV, CO2, store=tmp_path, engine="kernel")) == ["xla"]
    more = run(ENV, [CO2, L.Uniform()], seeds=33, store=tmp_path)
    assert engines_of(more) == engines_of(jb.Result.load(tmp_path)) == ["kernel+xla", "kernel"]


class Greedy(L.Learner):
    noise: float = 0.5
    feedback = "semi"

    def init(self, problem, key):
        return {"totals": jax.random.uniform(key, (problem.actions.K,))}

    def costs(self, totals):
        return totals

    def act(self, problem, state, round):
        noise = self.noise * jax.random.normal(round.key, (problem.actions.K,))
        return L.Decision(problem.actions.minimise(self.costs(state["totals"]) + noise))

    def update(self, problem, state, round, feedback):
        return {"totals": state["totals"] + jnp.sqrt(2 + feedback.loss)}


class CallsBack(Greedy):
    def costs(self, totals):
        return jax.pure_callback(np.abs, totals, totals, vmap_method="expand_dims")


def test_what_the_kernel_lacks_runs_on_xla_with_one_warning_that_names_the_line(batches):
    line = inspect.getsourcelines(CallsBack.costs)[1] + 1
    message = rf"pure_callback.*test_engines\.py\D+{line}\b"
    grid = jb.grid(CallsBack(), noise=[0.5, 1.0])
    with pytest.raises(Unsupported, match=message):
        run(ENV, [CO2, grid], engine="kernel")
    assert not batches
    with pytest.warns(jb.RunWarning, match=message) as caught:
        result = run(ENV, [CO2, grid], 20)
    assert [one.filename for one in caught] == [inspect.getfile(run)]
    assert engines_of(result) == ["kernel", "xla", "xla"]
    assert_array_equal(finals(result)[1], finals(run(ENV, Greedy(), 20))[0])


def test_printing_is_never_dropped(capsys):
    class Talks(Greedy):
        def costs(self, totals):
            jax.debug.print("seen {}", totals[0])
            return totals

    with pytest.warns(jb.RunWarning, match="runs on XLA"):
        run(ENV, Talks(), 3, 1)
    jax.effects_barrier()
    assert capsys.readouterr().out.count("seen") == 3


def test_a_broken_rule_is_caught_and_xla_runs(nothing_compiled, monkeypatch):
    right = run(ENV, Greedy(), 20, final_states=True, engine="xla")
    monkeypatch.setitem(RULES, "sqrt", RULES["abs"])
    message = r"disagrees with JAX.*carry\.learner\.totals"
    with pytest.raises(choice.Mismatch, match=message):
        run(ENV, Greedy(), 20, engine="kernel")
    with pytest.warns(jb.RunWarning, match=f"Greedy runs on XLA.*{message}"):
        result = run(ENV, Greedy(), 20, final_states=True)
    assert engines_of(result) == ["xla"]
    np.testing.assert_equal(result.final_states, right.final_states)


def test_a_passed_check_is_remembered_on_disk(nothing_compiled, monkeypatch):
    samples, evaluated = [], stepwise.evaluated
    monkeypatch.setattr(stepwise, "evaluated", lambda *a: samples.append(1) or evaluated(*a))
    run(ENV, L.Uniform(), 5)
    assert not samples
    for _ in range(2):
        assert engines_of(run(ENV, Greedy(), 5)) == ["kernel"]
        assert len(samples) == 6
        executables.forget()


def test_the_check_of_an_edit_compiles_only_the_edited_method(nothing_compiled, compiles):
    def edition(factor):
        class Edited(Greedy):
            def costs(self, totals):
                return factor * totals

        return Edited()

    run(ENV, edition(2), 5)
    compiles.clear()
    assert engines_of(run(ENV, edition(3), 5)) == ["kernel"]
    assert compiles == ["kernel", "xla"]


def checked(wrong):
    """The choice for a sum whose kernel errs in the calls and lanes that `wrong` picks."""

    class Faulty:
        beats_xla, digest = True, "0"

        def __call__(self, call, x):
            return {"sum": x + call + wrong(call, np.arange(8))}

    def trial(lanes):
        for call in range(6):
            lanes(np.float32(call), np.arange(8, dtype=np.float32))

    shape = jax.ShapeDtypeStruct((), np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAXBANDITS_CACHE", "off")
        patch.setattr(llvm, "compiled", lambda *_: Faulty())
        return choice.chosen("auto", lambda call, x: {"sum": x + call}, shape, shape, trial)


def test_the_check_forgives_rounding_and_a_tie_and_nothing_more():
    assert checked(lambda call, lane: 1e-6).engine == "kernel"
    assert checked(lambda call, lane: (call == 2) & (lane == 2)).engine == "kernel"
    for wrong in [
        lambda call, lane: call == 0,
        lambda call, lane: call == 5,
        lambda call, lane: lane == 3,
        lambda call, lane: np.where(lane % 2, np.nan, 0),
    ]:
        assert "first in sum" in checked(wrong).fallback


def test_each_step_is_traced_once():
    traced = []

    class Counted(Greedy):
        def trace(self, problem, state, t):
            traced.append("read")
            return {}

        def update(self, problem, state, round, feedback):
            traced.append("round")
            return super().update(problem, state, round, feedback)

    run(ENV, Counted(), 5, traces=True)  # the first time, more traces look for frozen draws
    traced.clear()
    executables.forget()
    run(ENV, jb.grid(Counted(), noise=[0.1, 0.2]), 5, traces=True, history=True, workers=2)
    assert traced == ["round", "read"]


@pytest.mark.parametrize(
    "env",
    [ENV, pytest.param(jb.instances.switch(100, continuous=True), marks=pytest.mark.long)],
    ids=["one pass", "two passes"],
)
def test_grid_points_fill_lanes_together_and_are_stored_apart(env, tmp_path, batches):
    result = run(env, GRID, seeds=10, store=tmp_path)
    assert [lanes for _, lanes, _ in batches] == [40]
    last = L.CO2FTRL(1.0, 0.05)
    assert_array_equal(run(env, last, seeds=10, store=tmp_path).regret[0], result.regret[0, 3])
    assert len(batches) == 1
    assert_array_equal(run(env, last, seeds=10).regret[0], result.regret[0, 3])


def test_studies_share_lanes_only_if_all_their_tables_are_equal(batches):
    cases = [(ENV, 0.1, 50), (ENV, 0.2, 50), (cell(3, 1, 3, 1, good=0.3), 0.1, 50), (ENV, 0.1, 60)]
    studies = [Study(env, L.CO2FTRL(eta, 0.05), horizon, 3) for env, eta, horizon in cases]
    placement = Placement(workers=1)
    schedule.run([study.jobs[0] for study in studies], placement)
    assert sorted(lanes for _, lanes, _ in batches) == [3, 3, 6]
    for study, (env, eta, horizon) in zip(studies, cases, strict=True):
        alone = run(env, L.CO2FTRL(eta, 0.05), horizon, 3)
        assert study.result().regret.equals(alone.regret)


def test_threads_share_the_lanes_and_one_translation(batches, compiles, nothing_compiled):
    count, before = 2 * llvm.LANES(), threading.active_count()
    with ThreadPoolExecutor(2) as executor:
        lent = run(ENV, L.Uniform(), seeds=count, workers=2, executor=executor)
    batches.clear()
    assert run(ENV, L.Uniform(), seeds=count, workers=2).regret.equals(lent.regret)
    assert [lanes for _, lanes, _ in batches] == [count // 2] * 2
    assert len({thread for *_, thread in batches} - {threading.current_thread()}) == 2
    assert compiles == ["kernel"]
    assert threading.active_count() <= before


def test_threads_begin_with_the_longest_batches(monkeypatch):
    order, task = [], jb.runner.batches.Batch.task
    monkeypatch.setattr(
        jb.runner.batches.Batch,
        "task",
        lambda one, *a: order.append(one.job.run.name) or task(one, *a),
    )
    run(ENV, [L.Uniform(), CO2], 5, 2 * llvm.LANES(), workers=2)
    assert order[:2] == ["CO2-FTRL"] * 2


def test_xla_compiles_once_for_all_its_threads_and_chunks(compiles, nothing_compiled):
    run(ENV, L.Uniform(), seeds=40, workers=2, engine="xla")
    assert compiles == ["xla"]


def test_ctrl_c_stops_the_threads_and_keeps_their_last_chunks(tmp_path, monkeypatch, batches):
    both_play, chunks = threading.Barrier(3), tasks.Task._chunks

    def interrupted(*_):
        both_play.wait(60)
        raise KeyboardInterrupt

    def one_chunk(task, playing, carry, t, chunk, *rest):
        both_play.wait(60)
        assert task.stop.wait(60)
        return chunks(task, playing, carry, t, 70, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(schedule, "wait", interrupted)
        patch.setattr(tasks.Task, "_chunks", one_chunk)
        with pytest.raises(KeyboardInterrupt) as stopped:
            run(ENV, GRID, seeds=9, record=4, workers=2, store=tmp_path)
    assert not any(thread.is_alive() for *_, thread in batches)
    assert np.isfinite(stopped.value.result.regret.sel(round=50)).all()
    batches.clear()
    resumed = run(ENV, GRID, seeds=9, record=4, store=tmp_path)
    assert [one[:2] for one in batches] == [(70, 36)]
    assert resumed.regret.equals(run(ENV, GRID, seeds=9, record=4).regret)
    assert not list(tmp_path.rglob("*.part.npz"))


@pytest.mark.parametrize("engine", ["kernel", "xla"])
def test_a_shard_is_the_same_whatever_its_workers(engine, tmp_path):
    def share(count):
        options = {"store": tmp_path / str(count), "workers": count, "engine": engine}
        return finals(run(ENV, jb.grid(CO2, eta=[0.1, 1]), seeds=40, shard=(1, 2), **options))

    blocks = np.isfinite(share(1))[:, ::16]
    assert blocks.tolist() == [[False, True, False], [True, False, True]]
    assert_array_equal(share(1), share(3))


def test_only_so_many_programs_stay_in_memory(monkeypatch, nothing_compiled):
    monkeypatch.setattr(executables, "MOST_KEPT", 2)
    setup = Study(ENV, L.Uniform(), 5, 1).jobs[0].setup
    kept = [weakref.ref(setup.engine("kernel", history).executable) for history in (1, 2, 1, 3)]
    gc.collect()
    assert [one() is not None for one in kept] == [True, False, True, True]


def refusing(*_):
    raise OSError("mprotect: permission denied")


@pytest.mark.parametrize("step", ["host", "machine_code", "loaded"])
def test_a_kernel_that_cannot_be_built_or_loaded_falls_back(step, monkeypatch, nothing_compiled):
    right = run(ENV, L.Uniform(), 7, engine="xla")
    monkeypatch.setattr(cpu, step, refusing)
    with pytest.warns(jb.RunWarning, match="Uniform runs on XLA.*OSError: mprotect"):
        result = run(ENV, L.Uniform(), 7, workers=2)
    assert engines_of(result) == ["xla"]
    assert result.regret.equals(right.regret)
    with pytest.raises(OSError, match="mprotect"):
        run(ENV, L.Uniform(), 7, engine="kernel")


def test_so_does_the_kernel_of_expected_regret(monkeypatch, nothing_compiled):
    monkeypatch.setattr(cpu, "machine_code", refusing)
    with pytest.warns(jb.RunWarning, match="expected_regret runs on XLA.*mprotect"):
        value = jb.expected_regret(plain(0.0, 0.0, 1.0, 1.0), L.Uniform(), horizon=400, seeds=16)
    assert value == pytest.approx(200, abs=10)


def test_the_kernel_follows_a_change_of_jaxs_generator():
    for flag in (True, False):
        with jax.threefry_partitionable(flag):
            fast, right = (run(ENV, Greedy(), 20, 4, engine=one) for one in ("kernel", "xla"))
        assert fast.regret.equals(right.regret)


def test_built_in_parts_run_where_jax_forbids_promotion():
    env = jb.instances.stochastic(d=2, K=4, continuous=True)
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion("strict"):
        strict = run(env, L.LinUCB(), 9, 3)
    assert strict.regret.equals(run(env, L.LinUCB(), 9, 3).regret)
