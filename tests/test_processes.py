"""Real processes: kills, signals, two runs at once, several devices and Dask."""

import contextlib
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose

import jaxbandits as jb
from jaxbandits.runner import batches
from tests import slow_study
from tests.helpers import ROOT, L, command, finals, python, quick_and_long, run

STUDY = slow_study.__file__


@pytest.fixture(autouse=True)
def processes_share_their_programs(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "jax"))


def undisturbed(horizon):
    return slow_study.study(horizon, workers=1).regret


@contextlib.contextmanager
def started(*arguments):
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stderr=subprocess.PIPE, text=True
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def wait_for_a_save(store):
    def stamps():
        with contextlib.suppress(FileNotFoundError):
            return {path.stat().st_mtime_ns for path in store.rglob("*.npz")}
        return set()

    before = stamps()
    wait_for(lambda: stamps() - before)


def all_gone(processes):
    with contextlib.suppress(psutil.NoSuchProcess):
        return not any(
            one.is_running() and one.status() != psutil.STATUS_ZOMBIE for one in processes
        )
    return False


@pytest.mark.parametrize(
    ("kills", "horizon"), [(1, 3000), pytest.param(20, 40_000, marks=pytest.mark.long)]
)
def test_a_study_killed_at_random_moments_gives_the_same_numbers(tmp_path, kills, horizon):
    for i, delay in enumerate(np.random.default_rng(0).uniform(0, 0.4, kills)):
        with started(STUDY, tmp_path, horizon, 1 + i % 2) as process:
            wait_for_a_save(tmp_path)
            time.sleep(delay)
            children = psutil.Process(process.pid).children(recursive=True)
        assert jb.Result.load(tmp_path).partial
        wait_for(lambda children=children: all_gone(children), 20)
    python(STUDY, tmp_path, horizon, 2)
    assert jb.Result.load(tmp_path).regret.equals(undisturbed(horizon))


@pytest.mark.parametrize(
    ("number", "count"),
    [
        (signal.SIGINT, 2),
        (signal.SIGTERM, 1),
        pytest.param(signal.SIGTERM, 2, marks=pytest.mark.long),
    ],
)
def test_a_signal_stops_it_and_leaves_no_worker(tmp_path, number, count):
    with started(STUDY, tmp_path, 10**9, count) as process:
        wait_for_a_save(tmp_path)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        assert "run the same again to resume" in process.communicate(timeout=20)[1]
    assert process.returncode != 0
    wait_for(lambda: all_gone(children), 20)


@pytest.mark.long
def test_two_runs_on_one_store(tmp_path):
    with (
        started(STUDY, tmp_path, 8000, 2) as first,
        started(STUDY, tmp_path, 8000, 1) as second,
    ):
        complaints = [process.communicate(timeout=300)[1] for process in (first, second)]
    assert (first.returncode, second.returncode) == (0, 0), complaints
    assert jb.Result.load(tmp_path).regret.equals(undisturbed(8000))


IN_NUMPY = """
import os, signal, sys, time, jaxbandits as jb
signal.signal(signal.SIGINT, signal.default_int_handler)
class Slow:
    def __init__(self, problem, rng):
        self.rng = rng
        open(os.path.join(folder, f"{os.getpid()}.pid"), "w").close()
    def act(self, x): return self.rng.integers(3)
    def update(self, x, action, loss): time.sleep(0.001)
folder, horizon = sys.argv[1], int(sys.argv[2])
env = jb.Environment(jb.contexts.MHot(1, 1), jb.actions.Arms(3), jb.losses.Linear([[0, 0.5, 1]]))
result = jb.simulate(env, jb.learners.FromNumPy(Slow), horizon=horizon, seeds=32, workers=2)
sys.exit(int(result.partial))
"""


@pytest.mark.parametrize(
    "ending", quick_and_long(["Ctrl-C", "parent dies", "worker dies"], "Ctrl-C")
)
def test_the_processes_of_a_numpy_learner_end_with_it_and_are_replaced(tmp_path, ending):
    with started("-c", IN_NUMPY, tmp_path, 200 if ending == "worker dies" else 10**6) as process:
        wait_for(lambda: list(tmp_path.glob("*.pid")))
        children = psutil.Process(process.pid).children(recursive=True)
        (busy,) = [one for one in children if (tmp_path / f"{one.pid}.pid").exists()][:1]
        if ending == "worker dies":
            busy.kill()
        else:
            process.send_signal(signal.SIGINT if ending == "Ctrl-C" else signal.SIGKILL)
        complaint = process.communicate(timeout=120)[1]
    assert (process.returncode == 0) == (ending == "worker dies"), complaint
    wait_for(lambda: all_gone(children), 20)


DEVICES = """
import sys, jax
jax.config.update("jax_num_cpu_devices", 4)
import jaxbandits as jb
from jaxbandits.runner import engines
used, playing = set(), engines._playing
engines._playing = lambda *a: used.add(a[3].device) or playing(*a)
env, learner = jb.instances.stochastic(), jb.learners.CO2FTRL()
result = jb.simulate(env, learner, horizon=300, seeds=10, engine="xla")
result.save(sys.argv[1])
print(len(used))
"""


def test_ten_seeds_on_four_devices(tmp_path):
    assert python("-c", DEVICES, tmp_path / "result.npz").stdout.split() == ["4"]
    assert_allclose(
        jb.Result.load(tmp_path / "result.npz").regret,
        run(jb.instances.stochastic(), L.CO2FTRL(), 300, 10).regret,
        atol=1e-4,
    )


THREADS = """
import faulthandler, os
from concurrent.futures import ThreadPoolExecutor
from tests.helpers import L, cell, finals, jb, run
del os.environ["PJRT_NPROC"]  # the hang needs XLA's own threads
faulthandler.dump_traceback_later(240, exit=True)
env, learners = cell(1, 1, 130, 1), jb.grid(L.ComBand(), eta=[0.01, 0.02])
def regrets(**options): return finals(run(env, learners, 100, 16, engine="xla", **options))
alone = regrets()
with ThreadPoolExecutor(2) as executor:
    print((regrets(executor=executor, workers=None) == alone).all())
print((regrets(workers=2) == alone).all())
"""


@pytest.mark.long
def test_a_thread_pool_survives_batched_cholesky():
    assert python("-c", THREADS, cwd=ROOT).stdout.split() == ["True", "True"]


def test_an_executor_that_is_shut_down_is_named():
    with ThreadPoolExecutor() as pool:
        pass
    with pytest.raises(ValueError, match="executor is closed"):
        run(jb.instances.stochastic(), L.Uniform(), executor=pool)


@pytest.mark.long
def test_dask_finishes_with_a_worker_killed_half_way(tmp_path, monkeypatch):
    from dask.distributed import Client

    expected = undisturbed(8000)
    monkeypatch.setattr(batches.Batch, "task", slow_study.short_task)
    monkeypatch.setattr(batches, "SECONDS_BETWEEN_SAVES", 1)
    dask, file = ("-m", "dask"), tmp_path / "scheduler.json"
    loopback = (
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
        "--scheduler-file",
        file,
    )
    worker = (
        *dask,
        "worker",
        *loopback,
        "--no-nanny",
        "--nthreads",
        1,
        "--local-directory",
        tmp_path,
    )
    with (
        started(*dask, "scheduler", "--port", 0, *loopback),
        started(*worker) as doomed,
        started(*worker),
        Client(scheduler_file=file) as client,
    ):
        client.wait_for_workers(2, timeout=120)
        store = tmp_path / "store"
        killer = threading.Thread(target=lambda: (wait_for_a_save(store), doomed.kill()))
        killer.start()
        result = slow_study.study(8000, executor=client, store=store)
        assert doomed.poll() is not None
        killer.join()
        (tmp_path / "one.toml").write_text(
            "format = 1\nhorizon = 300\nseeds = 10\n"
            '[[environments]]\ninstance.kind = "stochastic"\n'
            '[learners]\nco2.kind = "CO2FTRL"'
        )
        command(
            "run",
            tmp_path / "one.toml",
            "--out",
            tmp_path / "out",
            "--dask",
            client.scheduler.address,
        )
        leaving = Client(scheduler_file=file)
        threading.Timer(3, leaving.close).start()
        for _ in ("while it runs", "before it starts"):
            with pytest.raises(ValueError, match="executor is closed"):
                slow_study.study(10**9, executor=leaving)
    assert result.regret.equals(expected)
    assert (
        pd.read_csv(tmp_path / "out" / "summary.csv")["mean"].item()
        == finals(run(jb.instances.stochastic(), L.CO2FTRL(), 300, 10)).mean()
    )
