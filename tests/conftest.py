import functools
import hashlib
import os
import sys
import time

import jax
import pytest

from jaxbandits.engine import choice, llvm
from jaxbandits.runner import executables

os.environ["MPLBACKEND"] = "Agg"
# The test processes already fill the cores.
os.environ["PJRT_NPROC"] = os.environ["LOKY_MAX_CPU_COUNT"] = "1"


def pytest_addoption(parser):
    parser.addoption(
        "--engine",
        choices=("auto", "kernel", "xla"),
        default="auto",
        help="What engine='auto' means in this process.",
    )
    parser.addoption("--gpu", action="store_true", help="Let JAX see this machine's GPU.")
    parser.addoption("--slice", help="A text, such as a commit's hash, that orders the tests.")
    parser.addoption("--slice-seconds", type=float, help="Skip the tests that would begin later.")


def pytest_configure(config):
    """Many tests hold JAX to the CPU's rounding, and each process would claim most of a GPU."""
    if config.getoption("gpu"):
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    else:
        os.environ["JAX_PLATFORMS"] = "cpu"
        jax.config.update("jax_platforms", "cpu")


STARTED = time.monotonic()


def pytest_collection_modifyitems(config, items):
    if (text := config.getoption("slice")) is not None:
        items.sort(key=lambda item: hashlib.sha256(f"{text} {item.nodeid}".encode()).digest())


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    seconds = item.config.getoption("slice_seconds")
    if seconds is not None and time.monotonic() - STARTED > seconds:
        pytest.skip("It is outside this slice.")


def _preferred(translate, *arguments):
    translated = translate(*arguments)
    translated.beats_xla = True
    return translated


@pytest.fixture(autouse=True)
def wanted_engine(request, monkeypatch):
    """Under "kernel", what the kernel cannot translate still falls back, with its warning."""
    if (wanted := request.config.getoption("engine")) == "kernel":
        monkeypatch.setattr(llvm, "compiled", functools.partial(_preferred, llvm.compiled))
    elif wanted == "xla":
        monkeypatch.setattr(choice, "tries_kernel", lambda engine: engine == "kernel")


@pytest.fixture(autouse=True)
def folders(tmp_path_factory, monkeypatch):
    """Kernels are known by their code, so tests can share them."""
    monkeypatch.setenv("JAXBANDITS_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def nothing_compiled(folders, tmp_path, monkeypatch):
    """No kernel is in memory or on disk."""
    monkeypatch.setenv("JAXBANDITS_CACHE", str(tmp_path / "cache"))
    executables.forget()
    yield
    executables.forget()


@pytest.fixture(autouse=True, scope="module")
def few_live_programs():
    """Each compiled program holds memory maps, of which a process may have only so many."""
    yield
    jax.clear_caches()
    executables.forget()


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def compiles(monkeypatch):
    """The list to which each XLA compilation, and each translation into a kernel, is added."""
    seen, translate = [], llvm.compiled
    monkeypatch.setattr(llvm, "compiled", lambda *a: seen.append("kernel") or translate(*a))

    def listen(event, seconds, **_):
        if event.endswith("backend_compile_duration"):
            seen.append("xla")

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)
