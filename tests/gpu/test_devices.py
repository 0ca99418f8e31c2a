"""`device=`, through the public calls."""

import concurrent.futures
import functools
import json
import math
import sys
import tempfile
import types

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose

import jaxbandits as jb
from benchmarks import device as gpu_report
from benchmarks.gradients import Recurrent, network
from jaxbandits.engine import devices, on_gpu, xla
from jaxbandits.engine.base import DeviceFailure
from jaxbandits.engine.llvm import cuda, driver
from jaxbandits.engine.llvm.rules import GPU_RULES
from jaxbandits.gradients import dispatch
from jaxbandits.runner import forecast, placement
from jaxbandits.runner.study import Study
from tests.gpu import emulator
from tests.helpers import DATA, ROOT, L, cell, command, finals, python, run, with_every_part
from tests.test_engines import CallsBack, Greedy

ENV, CO2 = cell(3, 1, 3, 1), L.CO2FTRL(0.02, 0.05)
GRID = jb.grid(CO2, eta=[0.02, 0.1, 0.3])


def makers(result):
    return [f"{one.engine} on {one.device}" for one in result.runs]


def lanes(launches):
    """Of the launches after the trial, whose 8 lanes are copied past one block."""
    return {count for count in launches if count != cuda.BLOCK + 8 + 1}


def test_one_launch_covers_all_seeds_and_grid_points(launches):
    result = run(ENV, GRID, seeds=37, device="gpu", history=True, final_states=True, workers=None)
    assert makers(result) == ["kernel on gpu"] * 3
    assert lanes(launches) == {111}
    on_cpu = run(ENV, GRID, seeds=37, device="cpu", history=True, final_states=True)
    assert makers(on_cpu) == ["kernel on cpu"] * 3
    assert result.history.equals(on_cpu.history)
    assert_allclose(result.regret, on_cpu.regret, atol=1e-4)


def test_a_store_and_a_file_say_where_runs_were_computed(any_gpu, tmp_path):
    run(ENV, CO2, store=tmp_path, device="gpu").save(tmp_path / "result.npz")
    assert makers(jb.Result.load(tmp_path / "result.npz")) == ["kernel on gpu"]
    more = run(ENV, [CO2, L.Uniform()], seeds=33, store=tmp_path, device="cpu")
    assert makers(more) == makers(jb.Result.load(tmp_path))
    assert makers(more) == ["kernel on cpu+gpu", "kernel on cpu"]
    assert set(makers(jb.Result.load(DATA / "before_corrections"))) == {"xla on cpu"}


@pytest.mark.long
def test_two_passes_and_float64(any_gpu, float64):
    env = jb.instances.switch(60, continuous=True)
    results = [run(env, CO2, 60, 40, device=device).regret for device in ("gpu", "cpu")]
    assert_allclose(*results, atol=1e-9)


@pytest.mark.long
@pytest.mark.parametrize("engine", ["kernel", "xla"])
def test_a_log_and_one_pass_over_a_table_give_the_cpus_intervals(any_gpu, engine, float64):
    rng = np.random.default_rng(0)
    x, offers = rng.normal(size=(3000, 2)), rng.random((3000, 3)) < [1, 1, 0.5]
    log = jb.data.from_log(x, rng.integers(offers.sum(1)), rng.random(3000), available=offers)
    for env in log, jb.data.from_labels(x, x[:, 0] > 0, replace=False):
        results = [run(env, L.LinTS(), 200, 40, device=x, engine=engine) for x in ("gpu", "cpu")]
        assert makers(results[0]) == [f"{engine} on gpu"]
        assert_allclose(*(one.summary()[["mean", "ci_low"]] for one in results), rtol=1e-6)


def test_a_learner_in_python_stays_on_the_cpu(any_gpu):
    class First:
        def __init__(self, problem, rng): ...
        def act(self, x):
            return 0

        def update(self, x, action, loss): ...

    assert makers(run(ENV, L.FromNumPy(First), 3, 2, device="gpu")) == ["numpy on cpu"]


@pytest.mark.skipif("config.getoption('gpu')", reason="This machine has a GPU.")
def test_asking_for_a_gpu_where_there_is_none_says_how_to_install(tmp_path, compiles):
    calls = [
        lambda device: run(ENV, CO2, store=tmp_path / "store", device=device),
        lambda device: jb.expected_regret(ENV, CO2, horizon=9, seeds=2, device=device),
        lambda device: jb.tune(ENV, CO2, ["eta"], horizon=9, device=device),
        lambda device: jb.gradients.estimate(ENV, CO2, ["eta"], horizon=9, seeds=2, device=device),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=r"no GPU.*pip install \"\.\[cuda\]\""):
            call("gpu")
        with pytest.raises(ValueError, match=r"device must be.*gpu.*cuda"):
            call("cuda")
    with (
        concurrent.futures.ThreadPoolExecutor(1) as pool,
        pytest.raises(ValueError, match="no GPU"),
    ):
        run(ENV, CO2, device="gpu", executor=pool)
    assert "kernel" not in compiles
    done = command("run", "quickstart", "--device", "gpu", cwd=tmp_path, check=False)
    assert (done.returncode, "[cuda]" in done.stderr) == (1, True)
    assert not list(tmp_path.iterdir())


def test_a_gpu_is_read_from_jax(monkeypatch):
    def described(capability, vendor="NVIDIA Corporation"):
        about = {"compute_capability": capability, "device_vendor": vendor, "core_count": 82}
        about["local_hardware_id"] = 0
        stats = {"bytes_limit": 2**34}
        return devices.described(
            types.SimpleNamespace(**about, device_kind="A GPU", memory_stats=lambda: stats)
        )

    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", emulated := emulator.Driver())
    assert described("8.6") == ("A GPU", "sm_86", 82, 2**34, False)
    emulated.has_watchdog = True
    assert described("8.6").has_watchdog
    assert [described(one).arch for one in ("8.8", "12.0")] == ["sm_87", "sm_90"]
    assert described("gfx90a", "Advanced Micro Devices, Inc").arch == ""
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    assert described("8.6").arch == ""


def target(env, learner, seeds, horizon, engine="auto"):
    pieces = [one for job in Study(env, learner, horizon, seeds, 1).jobs for one in job.spans()]
    hardware = placement.Placement().hardware()._replace(cores=8, vector=8)
    (found,) = set(placement.targets(pieces, hardware, engine))
    return found[:2]


def test_auto_takes_the_gpu_only_for_many_seeds_and_rounds(gpu, monkeypatch):
    assert target(ENV, CO2, 64, 10**8) == target(ENV, CO2, 10**5, 1000) == ("cpu", "auto")
    assert target(ENV, CO2, 10**5, 10**5) == ("gpu", "auto")
    assert target(ENV, CO2, 150, 10**8) == ("cpu", "auto")
    assert target(ENV, GRID, 150, 10**8) == ("gpu", "auto")
    assert target(ENV, CO2, 10**5, 10**5, "xla") == ("gpu", "xla")
    assert not gpu.launches
    assert makers(run(ENV, CO2)) == ["kernel on cpu"]
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")  # as JAX_PLATFORMS=cpu,cuda has it
    assert target(ENV, CO2, 10**5, 10**5) == ("cpu", "auto")


def test_a_round_too_large_for_a_thread_goes_to_xla(gpu):
    large = cell(12, 3, 8, 3), L.Exp3Tensor(0.01, 0.01), 1000, 10**5
    assert target(*large) == ("gpu", "xla")
    assert target(*large, "kernel") == ("gpu", "kernel")


def test_under_jit_a_networks_slopes_stay_on_the_gpu_and_a_rates_runs_on_the_kernel(
    gpu, monkeypatch
):
    class Chosen(Exception):
        pass

    def stop(target, *_):
        raise Chosen(target.engine)

    def engine(regret, at):
        with pytest.raises(Chosen) as caught:
            jax.jit(jax.grad(regret))(at)
        return caught.value.args[0]

    seen = types.SimpleNamespace(
        **vars(devices) | {"current": lambda: types.SimpleNamespace(platform="gpu")}
    )
    monkeypatch.setattr(dispatch, "devices", seen)
    monkeypatch.setattr(dispatch, "_run_at", stop)
    regret = functools.partial(jb.expected_regret, horizon=200, seeds=8192, device="gpu")
    arms, net = jb.instances.bernoulli_arms([0.3, 0.7]), network(23)
    assert engine(lambda net: regret(arms, Recurrent(net)), net) == "xla"
    assert engine(lambda net: regret(arms, Recurrent(net), seeds=256), net) == "xla"
    assert engine(lambda net: regret(arms, Recurrent(net), engine="kernel"), net) == "kernel"
    assert engine(lambda eta: regret(ENV, L.CO2FTRL(eta, 0.05)), 0.02) == "auto"


@pytest.fixture
def gpu_is_free(monkeypatch):
    monkeypatch.setattr(forecast, "on_cpu", lambda *_: 1000)


def test_auto_says_so_if_only_a_missing_package_keeps_it_from_the_gpu(
    gpu, monkeypatch, gpu_is_free
):
    emulator.install(monkeypatch, emulator.H100._replace(arch=""))
    with pytest.warns(jb.RunWarning, match="runs on XLA.*cuda-bindings"):
        assert makers(run(ENV, L.Uniform(), 5)) == ["xla on gpu"]
    monkeypatch.setattr(forecast, "on_gpu_xla", lambda *_: 2000)
    with pytest.warns(jb.RunWarning, match="runs on the CPU.*cuda-bindings"):
        assert makers(run(ENV, L.Uniform(), 5)) == ["kernel on cpu"]


def test_what_the_kernel_lacks_runs_on_the_gpu_with_xla(any_gpu):
    with pytest.warns(jb.RunWarning, match="runs on XLA.*pure_callback"):
        result = run(ENV, CallsBack(), 10, device="gpu")
    assert makers(result) == ["xla on gpu"]
    assert_allclose(finals(result), finals(run(ENV, Greedy(), 10)), atol=1e-5)


@pytest.mark.parametrize(
    ("call", "status"),
    [
        ("cuModuleLoadData", "CUDA_ERROR_UNSUPPORTED_PTX_VERSION"),
        ("cuLaunchKernel", "CUDA_ERROR_OUT_OF_MEMORY"),
    ],
)
def test_a_failure_to_load_or_launch_is_named_and_xla_runs(gpu, call, status):
    run(ENV, L.Uniform(), 5, device="gpu")  # a pass on disk must not hide it
    gpu.fails[call] = status
    with pytest.raises(DeviceFailure, match=f"H100: {call} failed with {status}"):
        run(ENV, L.Uniform(), 5, device="gpu", engine="kernel")
    jb.runner.executables.forget()
    with pytest.warns(jb.RunWarning, match=f"runs on XLA.*{call} failed with {status}"):
        result = run(ENV, L.Uniform(), 5, device="gpu")
    assert makers(result) == ["xla on gpu"]
    assert_allclose(result.regret, run(ENV, L.Uniform(), 5).regret, atol=1e-5)


@pytest.mark.parametrize("most_lanes", [math.inf, 16], ids=["in the trial", "later"])
def test_a_fault_that_ends_the_use_of_gpus_sends_the_work_to_the_cpu(gpu, most_lanes):
    expected, launch = run(ENV, L.Uniform(), 5, device="cpu"), gpu._LaunchKernel

    def faulty(*arguments):
        is_fault = arguments[-2][0][-1] <= most_lanes
        return "CUDA_ERROR_ILLEGAL_ADDRESS" if is_fault else launch(*arguments)

    gpu._LaunchKernel = faulty
    with pytest.warns(jb.RunWarning, match="runs on the CPU.*ILLEGAL_ADDRESS.*restarted"):
        result = run(ENV, L.Uniform(), 5, device="gpu")
    assert makers(result) == ["kernel on cpu"]
    assert result.regret.equals(expected.regret)
    with pytest.warns(jb.RunWarning, match="expected_regret runs on the CPU.*ILLEGAL_ADDRESS"):
        value = jb.expected_regret(ENV, L.Uniform(), horizon=5, seeds=16, device="gpu")
    assert_allclose(value, finals(expected).mean(), rtol=1e-6)


@pytest.mark.parametrize(
    "code", ["CONTAINED", "MPS_CLIENT_TERMINATED", "EXTERNAL_DEVICE", "ECC_UNCORRECTABLE"]
)
def test_the_codes_after_which_nvidia_asks_for_a_restart_are_fatal(gpu, code):
    gpu.fails["cuDriverGetVersion"] = f"CUDA_ERROR_{code}"
    with pytest.raises(DeviceFailure, match=code):
        driver.version()
    assert driver.fatal


@pytest.mark.parametrize("error", [ValueError("999 is not a valid CUresult"), KeyError(999)])
def test_a_code_that_the_bindings_do_not_know_falls_back(gpu, error):
    def load(image):
        raise error

    gpu._ModuleLoadData = load
    with pytest.warns(jb.RunWarning, match="runs on XLA.*cuModuleLoadData.*unknown.*999"):
        assert makers(run(ENV, L.Uniform(), 5, device="gpu")) == ["xla on gpu"]


def test_a_failure_of_xla_on_the_gpu_sends_the_work_to_the_cpu(gpu, monkeypatch):
    def broken(*_):
        raise jax.errors.JaxRuntimeError("INTERNAL: cuSolver internal error")

    monkeypatch.setattr(xla, "for_gpu", lambda function: broken)
    with pytest.warns(jb.RunWarning, match="runs on the CPU.*cuSolver internal error"):
        result = run(ENV, L.Uniform(), 5, device="gpu", engine="xla")
    assert makers(result) == ["xla on cpu"]
    assert_allclose(result.regret, run(ENV, L.Uniform(), 5).regret, atol=1e-5)
    assert not driver.fatal


def test_a_gpu_with_a_watchdog_is_never_given_a_whole_horizon(gpu, monkeypatch):
    gpu = emulator.install(monkeypatch, emulator.H100._replace(has_watchdog=True))
    with pytest.warns(jb.RunWarning, match="drives a display"):
        value = jb.expected_regret(ENV, L.Uniform(), horizon=6, seeds=16, device="gpu")
    assert not gpu.launches
    result = run(ENV, L.Uniform(), 6, device="gpu")
    assert makers(result) == ["kernel on gpu"]
    assert_allclose(value, finals(result).mean(), rtol=1e-5)


def test_a_built_in_learner_that_the_gpu_gets_wrong_is_caught(gpu, monkeypatch):
    right = run(ENV, CO2, 20, engine="xla")
    monkeypatch.setitem(GPU_RULES, "exp", GPU_RULES["abs"])
    with pytest.warns(jb.RunWarning, match="runs on XLA.*H100.*disagrees with JAX"):
        result = run(ENV, CO2, 20, device="gpu")
    assert makers(result) == ["xla on gpu"]
    assert_allclose(result.regret, right.regret, atol=1e-4)


def test_a_fault_beyond_the_first_block_is_caught(gpu, monkeypatch):
    module = cuda.module
    monkeypatch.setattr(cuda, "module", lambda *a: module(*a).replace("%ctaid, %ntid", "%ctaid, 0"))
    with pytest.warns(jb.RunWarning, match="Threads with equal inputs gave different results"):
        assert makers(run(ENV, L.Uniform(), 5, device="gpu")) == ["xla on gpu"]


def test_running_out_of_memory_halves_the_batch(gpu, launches, monkeypatch):
    expected = run(ENV, CO2, seeds=1001, device="cpu").regret
    gpu.free_bytes = 200_000  # 680 bytes a lane
    assert_allclose(run(ENV, CO2, seeds=1001, device="gpu").regret, expected, atol=1e-4)
    assert lanes(launches) == {251}
    gpu.free_bytes = 1000
    with pytest.raises(DeviceFailure, match="OUT_OF_MEMORY"):
        run(ENV, CO2, seeds=1001, device="gpu")
    gpu.free_bytes = 10**9
    for wait, size in [(300, 251), (0, 1001)]:
        monkeypatch.setattr(on_gpu, "_CRAMPED_SECONDS", wait)
        launches.clear()
        run(ENV, CO2, seeds=1001, device="gpu")
        assert lanes(launches) == {size}


def test_so_it_does_for_xla(gpu, monkeypatch):
    sizes, for_gpu = [], xla.for_gpu

    def cramped(call, shared, own):
        sizes.append(len(own[1]))
        if sizes[-1] > 3:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return call(shared, own)

    monkeypatch.setattr(xla, "for_gpu", lambda one: functools.partial(cramped, for_gpu(one)))
    result = run(ENV, L.Uniform(), 9, 11, device="gpu", engine="xla", history=True)
    assert sizes[:3] == [11, 6, 3]
    assert result.history.equals(run(ENV, L.Uniform(), 9, 11, history=True).history)


def test_batches_fit_the_gpu_that_runs_them(gpu, launches, monkeypatch):
    emulator.install(monkeypatch, emulator.H100._replace(memory=20 * 728 * 100))
    run(ENV, CO2, seeds=300, device="gpu")
    assert lanes(launches) == {100}


def test_gradients_run_on_the_gpu_also_under_jit(launches):
    def slope(device):
        def regret(eta):
            learner = L.CO2FTRL(eta, 0.05)
            options = {"horizon": 40, "seeds": 37, "rule": "tangent", "device": device}
            return jb.expected_regret(ENV, learner, **options)

        return jax.value_and_grad(regret)

    expected = slope("cpu")(0.1)
    assert not launches
    assert_allclose(slope("gpu")(0.1), expected, rtol=1e-4)
    assert lanes(launches) == {37}
    launches.clear()
    assert_allclose(jax.jit(slope("gpu"))(0.1), expected, rtol=1e-4)
    assert lanes(launches) == {37}


@pytest.mark.long
@pytest.mark.parametrize("engine", ["kernel", "xla"])
@pytest.mark.parametrize("rule", ["score", "directions"])
def test_a_networks_gradient_on_the_gpu_is_the_cpus(any_gpu, rule, engine):
    def regret(net, **where):
        env, options = jb.instances.bernoulli_arms([0.3, 0.7]), {"horizon": 12, "seeds": 5}
        return jb.expected_regret(env, Recurrent(net), rule=rule, **options, **where)

    gradient = jax.grad(functools.partial(regret, device="gpu", engine=engine))
    expected = ravel_pytree(jax.grad(regret)(net := network(4), device="cpu"))[0]
    assert expected.any()
    for one in (gradient, jax.jit(gradient)):
        assert_allclose(ravel_pytree(one(net))[0], expected, rtol=1e-3, atol=1e-4)


@pytest.mark.long
@pytest.mark.parametrize("rule", ["tangent", "differences"])
@pytest.mark.parametrize("engine", ["kernel", "xla"])
def test_tuning_on_the_gpu_takes_the_same_steps(launches, engine, rule, float64):
    options = {"horizon": 50, "steps": 2, "seeds": 9, "test_seeds": 9, "rule": rule}
    expected = jb.tune(ENV, CO2, ["eta"], **options)
    tuned = jb.tune(ENV, CO2, ["eta"], **options, engine=engine, device="gpu")
    assert_allclose(tuned.learner.eta, expected.learner.eta, rtol=1e-8)
    assert bool(launches) == (engine == "kernel")
    compiled = jax.jit(
        lambda eta: jb.expected_regret(
            ENV, L.CO2FTRL(eta, 0.05), horizon=50, seeds=9, engine=engine, device="gpu"
        )
    )
    assert_allclose(compiled(0.02), finals(run(ENV, CO2, 50, 9)).mean(), rtol=1e-8)


SEVERAL = """
import json, os, sys, threading, time, jax, loky, pytest
import jaxbandits as jb
from tests.gpu import emulator

def equip():
    jax.config.update("jax_num_cpu_devices", 4)
    sys.gpu = emulator.install(pytest.MonkeyPatch())

def used(**options):
    sys.gpu.launches.clear()
    result = jb.simulate(env, jb.learners.Uniform(), horizon=5, seeds=300, **options)
    assert (result.regret.values == expected).all()
    return result.runs[0].device, sorted({one for one in sys.gpu.launches if one[1] >= 100})

def gpu_taken(wanted, folder):
    from jaxbandits.engine import devices
    open(os.path.join(folder, str(os.getpid())), "w").close()
    while len(os.listdir(folder)) < 3:
        time.sleep(0.1)
    with devices.borrowed(wanted, "gpu"):
        return devices.current().id

env = jb.instances.stochastic()
expected = jb.simulate(env, jb.learners.Uniform(), horizon=5, seeds=300).regret.values
"""
IN_ONE_PROCESS = """
together, launch = threading.Barrier(3), sys.gpu._LaunchKernel
def meeting(*arguments):
    if arguments[-2][0][4] == 100:
        together.wait(120)
    launch(*arguments)
sys.gpu._LaunchKernel = meeting
found = [used(device="gpu")]
with jax.default_device(jax.devices()[2]):
    found += [used(), used(device="gpu"), used(device="cpu")]
with jax.default_device(jax.devices()[0]):
    jb.runner.forecast.on_cpu = lambda *_: 1e9
    found += [used()]
load = sys.gpu._ModuleLoadData
sys.gpu._ModuleLoadData = lambda image: (
    "CUDA_ERROR_INVALID_PTX" if sys.gpu._stack[-1] == (3,) else load(image)
)
jb.runner.executables.forget()
for device in jax.devices()[2:]:
    with jax.default_device(device):
        found += [jb.simulate(env, jb.learners.Uniform(), horizon=5, seeds=3).runs[0].engine]
print(json.dumps(found))
"""


@pytest.mark.long
def test_several_gpus_share_the_seeds_unless_one_is_the_default():
    script = SEVERAL.replace("\nenv =", "\nequip()\nenv =") + IN_ONE_PROCESS
    done = python("-c", script, cwd=ROOT)
    shared, default, asked, on_cpu, kept_off, *engines = json.loads(done.stdout)
    assert (engines, "INVALID_PTX" in done.stderr) == (["kernel", "xla"], True)
    assert shared == ["gpu", [[1, 100], [2, 100], [3, 100]]]
    assert default == asked == ["gpu", [[2, 300]]]
    assert on_cpu == kept_off == ["cpu", []]


def test_workers_claim_other_gpus_though_each_is_shown_its_own_order(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    gpus = [types.SimpleNamespace(local_hardware_id=i) for i in range(3)]
    monkeypatch.setattr(devices, "local", lambda kind: gpus)
    taken = []
    for shown in ("567", "567", "675", "756", "756", "567"):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", ",".join(shown))
        taken.append(shown[devices._claimed.__wrapped__(0).local_hardware_id])
    assert "".join(taken) == "567756"


IN_WORKERS = """
with loky.ProcessPoolExecutor(3, initializer=equip) as pool:
    wanted = jb.engine.devices.requested("gpu")
    print(*sorted(pool.map(gpu_taken, [wanted] * 3, [sys.argv[1]] * 3)))
    options = {"horizon": 5, "seeds": 300, "device": "gpu", "executor": pool}
    result = jb.simulate(env, jb.learners.Uniform(), **options)
    print(result.runs[0].engine, result.runs[0].device, (result.regret.values == expected).all())
"""


@pytest.mark.long
def test_workers_take_a_gpu_each_though_their_parent_has_none(tmp_path):
    (folder := tmp_path / "ready").mkdir()
    done = python("-c", SEVERAL + IN_WORKERS, folder, cwd=ROOT, env={"TMPDIR": str(tmp_path)})
    assert done.stdout.split() == ["1", "2", "3", "kernel", "gpu", "True"]


@pytest.mark.parametrize("device", ["gpu", pytest.param("cpu", marks=pytest.mark.long)])
def test_the_gpu_report_passes_and_writes_its_tables(device, gpu, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gpu_report.main(["--small", "--device", device])
    tables = (tmp_path / "results" / "benchmarks" / "device.md").read_text("utf-8")
    assert all(word in tables for word in (f"{device} xla", "auto over best", "largest gap"))
    assert bool(gpu.launches) == (device == "gpu")


@pytest.mark.parametrize("engine", ["kernel", "xla"])
def test_every_part_of_the_game_runs_on_the_gpu(any_gpu, engine):
    here, there = (
        run(*with_every_part(), 500, 37, device=x, engine=engine) for x in ("cpu", "gpu")
    )
    assert (there.runs[0].device, there.runs[0].engine) == ("gpu", engine)
    for name, values in here.metrics.items():
        assert_allclose(there.metrics[name], values, atol=1e-4)
