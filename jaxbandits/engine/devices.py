"""Which devices a machine has, and which of them a piece of work takes."""

import collections
import contextlib
import functools
import importlib.util
import itertools
import os
import re
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, get_args

import jax
import jax.extend.backend
import loky

from jaxbandits.engine.base import DeviceFailure, XlaFailure
from jaxbandits.engine.llvm import LANES, cuda, driver
from jaxbandits.support import checks

Kind = Literal["cpu", "gpu"]
Request = Literal["auto", "cpu", "gpu"]

INSTALL = 'pip install ".[cuda]" (for CUDA 13, ".[cuda13]")'
_USUAL_MULTIPROCESSORS, _USUAL_BYTES = 64, 2**33  # of an accelerator that does not say


class Gpu(NamedTuple):
    """A kind of GPU.

    Attributes:
        arch: The PTX to give it, or "" if the kernel engine cannot be launched on it.
        memory: The bytes to which JAX's pool on it may grow.
        has_watchdog: Whether a launch that takes over a few seconds is ended.
    """

    name: str
    arch: str
    multiprocessors: int
    memory: int
    has_watchdog: bool = False


class DeviceRequest(NamedTuple):
    """The user's `device`, with `jax.default_device` taken in, and the process that asks.

    Attributes:
        number: The one device to use, by its place among those of its kind.
    """

    device: Request
    number: int | None
    process: tuple[str, int]


class Hardware(NamedTuple):
    """What a machine offers for a `DeviceRequest`.

    Attributes:
        vector: The lanes of its CPU's kernels.
        cpus: How many of JAX's CPU devices may be used, and `gpus` likewise.
    """

    wanted: DeviceRequest
    cores: int
    vector: int
    cpus: int
    gpus: int
    gpu: Gpu | None


def checked(device: Any) -> Request:
    return checks.one_of("device", device, get_args(Request))


def requested(device: Request) -> DeviceRequest:
    """It depends on this thread's default device."""
    if (default := jax.config.jax_default_device) is not None:  # type: ignore[attr-defined]
        kind: Kind = "gpu" if current() in local("gpu") else "cpu"
        if device in ("auto", kind):
            number = None if isinstance(default, str) else local(kind).index(default)
            return DeviceRequest(kind, number, _process())
    return DeviceRequest(device, None, _process())


def survey(wanted: DeviceRequest) -> Hardware:
    """Raises a `ValueError` if this machine lacks what is asked for."""
    cpus, gpus = _allowed(wanted, "cpu"), _allowed(wanted, "gpu")
    if wanted.device == "gpu" and not gpus:
        raise ValueError(
            f'device is "gpu", but JAX finds no GPU on {socket.gethostname()}. For an NVIDIA GPU '
            f"on Linux, run {INSTALL} in jaxbandits' folder, and see that neither "
            'CUDA_VISIBLE_DEVICES nor JAX_PLATFORMS hides it. Or use device="auto".'
        )
    if wanted.device == "cpu" and not cpus:
        raise ValueError('device is "cpu", but JAX_PLATFORMS leaves the CPU out. Add ",cpu" to it.')
    first = described(gpus[0]) if gpus else None
    return Hardware(wanted, loky.cpu_count(), LANES(), len(cpus), len(gpus), first)


def local(kind: Kind) -> list[Any]:
    """JAX's devices, which leave out what `CUDA_VISIBLE_DEVICES` hides. A TPU counts as a GPU."""
    backends = jax.extend.backend.backends().items()
    names = [name for name, _ in backends if (name == "cpu") == (kind == "cpu")]
    return jax.local_devices(backend=names[0]) if names else []


def current() -> Any:
    """Where JAX computes in this thread."""
    default = jax.config.jax_default_device  # type: ignore[attr-defined]
    is_platform = default is None or isinstance(default, str)
    return jax.local_devices(backend=default)[0] if is_platform else default


def described(device: Any) -> Gpu:
    arch, has_watchdog = "", False
    if "NVIDIA" in getattr(device, "device_vendor", "") and _has_bindings():
        own = int(device.compute_capability.replace(".", ""))
        arch = f"sm_{max(one for one in cuda.CAPABILITIES if one <= own)}"
        with contextlib.suppress(DeviceFailure):  # the first launch will fail too, and say why
            has_watchdog = driver.has_watchdog(device.local_hardware_id)
    memory = (device.memory_stats() or {}).get("bytes_limit", _USUAL_BYTES)
    count = getattr(device, "core_count", _USUAL_MULTIPROCESSORS)
    return Gpu(device.device_kind, arch, count, memory, has_watchdog)


def _has_bindings() -> bool:
    try:
        return importlib.util.find_spec(driver.BINDINGS) is not None
    except ImportError:
        return False


def _allowed(wanted: DeviceRequest, kind: Kind) -> list[Any]:
    is_shunned = kind == "gpu" and wanted.device == "auto" and jax.default_backend() == "cpu"
    found = local(kind) if wanted.device in ("auto", kind) and not is_shunned else []
    is_pinned = wanted.number is not None and wanted.process == _process()
    return [found[wanted.number]] if is_pinned and found else found  # type: ignore[index]


_busy: collections.Counter[Any] = collections.Counter()
_lending = threading.Lock()


@contextlib.contextmanager
def borrowed(wanted: DeviceRequest, kind: Kind) -> Iterator[Gpu | None]:
    """Makes the least busy device of that kind the default, and describes it if it is a GPU.

    A process that works for another keeps to one GPU, and if it has none it takes the CPU, unless
    the GPU was asked for.
    """
    if not (gpus := _allowed(wanted, "gpu") if kind == "gpu" else []) and kind == "gpu":
        survey(wanted)
    with _lending:
        if gpus and wanted.process != _process():
            gpus = [_claimed(os.getpid())]
        choices = gpus or _allowed(wanted, "cpu") or local("cpu") or [current()]
        device = min(choices, key=_busy.__getitem__)
        _busy[device] += 1
    try:
        with jax.default_device(device):
            yield described(device) if gpus else None
    finally:
        with _lending:
            _busy[device] -= 1


def _lost() -> str:
    """Why this process can use no GPU any more, if a fault has ended that."""
    advice = "After that, no GPU works until Python is restarted. Please report it."
    return f"{driver.fatal[0]} {advice}" if driver.fatal else ""


def surviving(kind: Kind, work: Callable[[Kind, str], Any]) -> Any:
    """`work(kind, "")`. If a GPU fails with no engine left on it, `work("cpu", the reason)`."""
    if kind == "cpu":
        return work(kind, "")
    if not (reason := _lost()):
        try:
            return work(kind, "")
        except Exception as error:
            if not (_lost() or isinstance(error, XlaFailure)):
                raise
            reason = _lost() or str(error)
    return work("cpu", reason)


def _process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


@functools.cache
def _claimed(process: int) -> Any:
    """The first GPU that the fewest other workers on this machine hold. It is held for life."""
    import fcntl  # JAX has GPUs only where this exists

    # Each worker may be shown the GPUs in an order of its own.
    shown = dict(enumerate(re.findall(r"[\w-]+", os.environ.get("CUDA_VISIBLE_DEVICES", ""))))
    for sharers, device in ((n, one) for n in itertools.count() for one in local("gpu")):
        gpu = shown.get(device.local_hardware_id, device.local_hardware_id)
        name = f"jaxbandits-{os.getuid()}-gpu-{gpu}-{sharers}.lock"
        flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
        lock = os.open(os.path.join(tempfile.gettempdir(), name), flags, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return device
        except BlockingIOError:
            os.close(lock)
