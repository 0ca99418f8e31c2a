import pytest

from jaxbandits.engine import devices
from jaxbandits.gradients import programs
from jaxbandits.runner import engines
from tests.gpu import emulator


@pytest.fixture(autouse=True)
def wanted_engine():
    """These tests name their engines, and "auto" must be itself."""


@pytest.fixture
def gpu(monkeypatch):
    """The emulated driver of this machine's one GPU, on which nothing is loaded yet."""
    emulated = emulator.install(monkeypatch)
    yield emulated
    engines.forget()
    programs._compiled.cache_clear()
    assert not emulated.blocks


@pytest.fixture
def card(request):
    """This machine's GPU, or an emulated one if it has none."""
    if not devices.local("gpu"):
        request.getfixturevalue("gpu")
    return devices.card(devices.local("gpu")[0])
