import pytest

from jaxbandits.engine import devices
from jaxbandits.engine.llvm import driver
from jaxbandits.runner import executables
from tests.gpu import emulator


@pytest.fixture(autouse=True)
def wanted_engine():
    """These tests name their engines, and "auto" must be itself."""


@pytest.fixture
def gpu(request, monkeypatch):
    """The emulated driver of this machine's one GPU, on which nothing is loaded yet."""
    if request.config.getoption("gpu"):
        pytest.skip("It needs the emulator.")
    emulated = emulator.install(monkeypatch)
    yield emulated
    executables.forget()
    assert not emulated.blocks


@pytest.fixture
def any_gpu(request):
    """This machine's GPU under `--gpu`, and otherwise an emulated one."""
    if not request.config.getoption("gpu"):
        request.getfixturevalue("gpu")
    return devices.described(devices.local("gpu")[0])


@pytest.fixture
def launches(any_gpu, monkeypatch):
    """The list to which each launch of a kernel on the `any_gpu` adds its number of lanes."""
    counts, launch = [], driver.Loaded.launch
    monkeypatch.setattr(driver.Loaded, "launch", lambda *a: launch(*a) or counts.append(a[4]))
    return counts
