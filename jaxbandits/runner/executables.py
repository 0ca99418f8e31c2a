"""The one cache of compiled programs, which simulations, searches and gradients share."""

import collections
import contextlib
import functools
import threading
import weakref
from typing import Any, Protocol

import jax

from jaxbandits.engine import choice, llvm, xla
from jaxbandits.engine.base import Lanes
from jaxbandits.engine.choice import Choice, Request
from jaxbandits.engine.devices import Gpu
from jaxbandits.engine.on_gpu import OnGpu
from jaxbandits.kernels.host import on_host
from jaxbandits.kernels.loops import Style
from jaxbandits.runner.program import Data, Program

MOST_KEPT = 64  # besides those of the study in hand


class Routine(Protocol):
    """A function of one seed of a program. Equal routines are compiled once."""

    @property
    def program(self) -> Program: ...

    @property
    def is_brief(self) -> bool:
        """Whether every call ends within a second or so."""

    @property
    def lane_bytes(self) -> int:
        """What one seed needs under XLA."""

    def __call__(self, shared: Any, own: Any) -> Any: ...

    def shapes(self, style: Style) -> tuple[Any, Any]:
        """Those of its two arguments."""

    def trial(self, sample: Data, lanes: Lanes) -> None:
        """Make a few short calls of its compiled form, for the first lane of `sample`."""


class Executable:
    """A routine on the engine that suits it, for the CPU or for one kind of GPU.

    Attributes:
        planned: What should run. A kernel may still fail to load, or fail its trial on a GPU.
        for_gpu: The routine on XLA, in the form that suits a GPU.
        traces: Those of the program, in the style of the planned engine.
        warned: What a caller that calls it many times has already told the user.
    """

    def __init__(self, routine: Routine, request: Request, sample: Data, gpu: Gpu | None) -> None:
        self.routine, self._request, self._lock = routine, request, threading.Lock()
        self.for_gpu, self.on_gpu = xla.for_gpu(self._call), None
        self.warned, self._has_met_few = {""}, False
        is_kernel = gpu is not None or choice.tries_kernel(request)
        shapes = routine.shapes(Style.KERNEL if is_kernel else Style.XLA)
        if gpu is None:
            trial = routine.program.code and functools.partial(routine.trial, sample)
            with on_host():
                self.planned = choice.chosen(request, self._call, *shapes, trial)
        else:
            plain = self.for_gpu, routine.lane_bytes
            self.on_gpu = OnGpu(request, self._call, shapes, gpu, *plain, routine.is_brief)
            self.planned = self.on_gpu.planned
        is_kernel = gpu is not None or self.planned.engine == "kernel"
        self.traces = routine.program.traces(Style.KERNEL if is_kernel else Style.XLA)

    def _call(self, shared: Any, own: Any) -> Any:
        return self.routine(shared, own)

    def width(self, count: int) -> int:
        """How many of so many seeds a CPU's kernel plays at once."""
        kernel = self.planned.lanes
        return kernel.width(count) if isinstance(kernel, llvm.Kernel) else 1

    def load(self) -> None:
        """Make a CPU kernel's machine code. A thread may do so while Python traces the next."""
        with self._lock:
            self.planned = choice.loaded(self._request, self._call, self.planned)

    def _prepare_for(self, count: int, sample: Data) -> None:
        kernel, routine = self.planned.lanes, self.routine
        with self._lock:
            if self._has_met_few or not (isinstance(kernel, llvm.Kernel) and kernel.has_few(count)):
                return
            trial = routine.program.code and functools.partial(routine.trial, sample)
            with jax.core.eval_context(), routine.program.in_its_precision(), on_host():
                choice.add_layout_for_few(kernel, self._call, routine.shapes(Style.KERNEL), trial)
            self._has_met_few = True

    def ready(self, sample: Data, count: int, turn: Any = None) -> Choice:
        """What runs `count` seeds on the default device. A GPU's trial asks the CPU in `turn`."""
        if self.on_gpu is None:
            self.load()
            self._prepare_for(count, sample)
            return self.planned
        trial = functools.partial(self.routine.trial, sample)
        with jax.core.eval_context():  # the trial runs now, even under the caller's jit
            return self.on_gpu.proven(trial, turn or contextlib.nullcontext())


_in_use: weakref.WeakValueDictionary[Any, Executable] = weakref.WeakValueDictionary()
_recent: collections.deque[Executable] = collections.deque()
_choosing = threading.Lock()


def compiled(routine: Routine, request: Request, sample: Data, gpu: Gpu | None) -> Executable:
    """For that `gpu`, or else the CPU. However many threads ask, it is made once."""
    key = routine, request, gpu, jax.config.jax_threefry_partitionable  # type: ignore[attr-defined]
    with _choosing:
        if (found := _in_use.get(key)) is None:
            with jax.core.eval_context(), routine.program.in_its_precision():
                _in_use[key] = found = Executable(routine, request, sample, gpu)
        # XLA traces again for each width, and an earlier routine's Python may have changed.
        found.routine = routine
        if found in _recent:
            _recent.remove(found)
        _recent.append(found)
        while len(_recent) > MOST_KEPT:
            _recent.popleft()
    return found


def forget() -> None:
    """Drop the compiled programs."""
    with _choosing:
        _in_use.clear()
        _recent.clear()
