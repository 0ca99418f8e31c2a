"""What the runner asks of an engine, and those that run a program of JAX."""

import abc
import contextlib
import dataclasses
import math
import threading
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from jaxtyping import Int, UInt32

from jaxbandits.engine.base import Lanes, equal_part
from jaxbandits.engine.choice import Request
from jaxbandits.engine.devices import Gpu, Hardware, Kind
from jaxbandits.game import rollout
from jaxbandits.game.play import Carry
from jaxbandits.game.rollout import Chunk
from jaxbandits.kernels import loops
from jaxbandits.kernels.interrupts import interruptible
from jaxbandits.kernels.loops import Style
from jaxbandits.kernels.trees import size_in_bytes
from jaxbandits.runner import executables
from jaxbandits.runner.executables import Executable
from jaxbandits.runner.footprint import Footprint
from jaxbandits.runner.program import Data, Program
from jaxbandits.runner.tracing import ROUND, SEED, Traces

STOPS = 32  # the most metrics in one chunk
SMALLEST_BLOCK, _LARGEST_BLOCK = 16, 128
_MOST_LANES = 256
_LONGEST_ROUND = 0.01  # seconds, for a batch: Ctrl-C waits for whole rounds
_CACHED_ENTRIES = 2**17  # XLA's widest array should take at most half of a core's own cache
_BATCH_BYTES = 2**28
_COPIED_BYTES = 2**26  # to a GPU and back, for one chunk of a batch
_COPIED_BYTES_A_SECOND = 1e8  # of a chunk: a tenth of the host's pace
_TRIAL_SEEDS, _TRIAL_ROUNDS = 8, 5
_LAPACK = threading.Lock()  # batched calls in two threads at once can wait for each other for good

Seeds = UInt32[np.ndarray, " lanes"]


class Playing(NamedTuple):
    """A batch in an engine. Its arrays have the lanes last.

    Attributes:
        advance: Plays from the first of the given rounds to the last, and reads at all but the
            first. Its tables may have rows to spare.
        engine: The name of what runs, and `fallback` why that is not the kernel, as wanted.
        least_seconds: For how long a chunk must play to be worth its copying.
        states: Each lane's state, if the carry does not hold it.
    """

    start: Callable[[], Carry]
    advance: Callable[[Carry, Int[np.ndarray, " stops"]], Chunk]
    engine: str = ""
    fallback: str = ""
    least_seconds: float = 0
    states: Callable[[], list[dict[str, np.ndarray]]] | None = None


class Demand(NamedTuple):
    """So many `lanes` wait for so many `workers`, from runs that each have so many `seeds`."""

    lanes: int
    workers: int
    seeds: int
    lane_seconds: float
    hardware: Hardware


class Engine(abc.ABC):
    """One program, ready to play batches.

    Attributes:
        any_batch: Whether batches may have any size, and hold lanes of several runs.
        resumable: Whether the carry is all that a batch needs to go on.
        fallback: Why the kernel was wanted and could not be used.
    """

    device: ClassVar[Kind] = "cpu"
    any_batch: ClassVar[bool] = False
    resumable: ClassVar[bool] = True
    fallback = ""

    def __init__(self, traces: Traces) -> None:
        self.carry: Carry = traces.start.shapes
        self.footprint: Footprint = traces.footprint
        self._calls_lapack = traces.calls_lapack

    @abc.abstractmethod
    def batch_size(self, demand: Demand) -> int: ...

    @abc.abstractmethod
    def playing(self, data: Data, seeds: Seeds) -> contextlib.AbstractContextManager[Playing]: ...

    def load(self) -> None:  # noqa: B027
        """Do ahead of time what compiling can be done without a batch."""

    def _turn_at_lapack(self) -> contextlib.AbstractContextManager[Any]:
        return _LAPACK if self._calls_lapack else contextlib.nullcontext()


def block_size(seeds: int) -> int:
    """How many of a run's seeds stay together when it is sharded. No machine changes it."""
    return min(max(2 ** (seeds.bit_length() - 3), SMALLEST_BLOCK), _LARGEST_BLOCK, seeds)


@dataclasses.dataclass(frozen=True)
class Chunks:
    """The routine that plays a chunk of rounds, and keeps so many of them as `history`."""

    program: Program
    history: int
    is_brief: ClassVar[bool] = True

    @property
    def lane_bytes(self) -> int:
        traces = self.program.traces()
        return traces.footprint.seed_bytes + _table_bytes(traces, self.history)

    def __call__(self, shared: Any, own: Any) -> Chunk:
        (tables, stops, used), (values, seed, carry), program = shared, own, self.program
        steps = program.traces(loops.style.value).steps(program.joined(Data(tables, values)), seed)
        return rollout.advance(steps, carry, stops, used, self.history)

    def shapes(self, style: Style = Style.KERNEL) -> tuple[Any, Any]:
        program, stops = self.program, jax.ShapeDtypeStruct((STOPS + 1,), np.int32)
        shared, own = program.parted(program.shapes)
        return (shared, stops, ROUND), (own, SEED, program.traces(style).start.shapes)

    def trial(self, sample: Data, lanes: Lanes) -> None:
        own = [np.repeat(one[..., :1], _TRIAL_SEEDS, -1) for one in sample.own]
        seeds = np.arange(_TRIAL_SEEDS, dtype=np.uint32)
        playing = _playing(
            lanes, self.program.traces().start.shapes, Data(sample.shared, own), seeds
        )
        state = playing.start()
        for t in range(_TRIAL_ROUNDS):
            state = playing.advance(state, np.array([t, t + 1])).carry


class _Compiled(Engine):
    """Those of one executable are equal."""

    def __init__(self, executable: Executable, history: int) -> None:
        super().__init__(executable.traces)
        self.executable, self.fallback = executable, executable.planned.fallback
        self._table_bytes = _table_bytes(executable.traces, history)

    def __eq__(self, other: object) -> bool:
        return self.executable is getattr(other, "executable", None)

    def __hash__(self) -> int:
        return hash(self.executable)

    def load(self) -> None:
        self.executable.load()

    @contextlib.contextmanager
    def playing(self, data: Data, seeds: Seeds) -> Iterator[Playing]:
        if (chosen := self.executable.ready(data, len(seeds))).engine == "kernel":
            may_stall = self.executable.traces.has_users_code
            playing = _playing(_stopped_together(chosen.lanes), self.carry, data, seeds, may_stall)
            yield playing._replace(engine="kernel")
            return
        with self._turn_at_lapack():
            playing = _playing(chosen.lanes, self.carry, *jax.device_put((data, seeds)))
            yield playing._replace(engine="xla", fallback=chosen.fallback)


class _Kernel(_Compiled):
    any_batch = True

    def batch_size(self, demand: Demand) -> int:
        """Whole vectors or single seeds, in equal batches, as many of them for each worker."""
        width = self.executable.width(math.ceil(demand.lanes / demand.workers))
        lane_bytes = 16 * self.footprint.carried + self._table_bytes
        most = min(_MOST_LANES, _BATCH_BYTES / lane_bytes, _LONGEST_ROUND / demand.lane_seconds)
        vectors = math.ceil(demand.lanes / width / demand.workers)
        return width * equal_part(vectors, max(int(most // width), 1))


class _Xla(_Compiled):
    def batch_size(self, demand: Demand) -> int:
        """It depends on neither the workers nor the other learners, so they change no rounding."""
        most = max(_BATCH_BYTES // (self.footprint.seed_bytes + self._table_bytes), 1)
        if demand.hardware.cpus > 1:
            return _equal_shares(demand.seeds, demand.hardware.cpus, most)
        most = min(most, max(_CACHED_ENTRIES // self.footprint.widest, SMALLEST_BLOCK))
        return min(block_size(demand.seeds), 2 ** (most.bit_length() - 1))


class _Gpu(_Compiled):
    """The kernel, on each GPU where it passes its trial; or XLA."""

    device = "gpu"
    any_batch = True

    @property
    def _copied_bytes(self) -> int:
        return 2 * size_in_bytes(self.carry) + self._table_bytes

    def batch_size(self, demand: Demand) -> int:
        most = min(self.executable.on_gpu.most, max(_COPIED_BYTES // self._copied_bytes, 1))  # type: ignore[union-attr]
        return _equal_shares(demand.lanes, demand.hardware.gpus, most)

    @contextlib.contextmanager
    def playing(self, data: Data, seeds: Seeds) -> Iterator[Playing]:
        chosen = self.executable.ready(data, len(seeds), self._turn_at_lapack())
        seconds = len(seeds) * self._copied_bytes / _COPIED_BYTES_A_SECOND
        playing = _playing(_stopped_together(chosen.lanes), self.carry, data, seeds)
        yield Playing(playing.start, playing.advance, chosen.engine, chosen.fallback, seconds)


def of(chunks: Chunks, request: Request, sample: Data, gpu: Gpu | None) -> Engine:
    """On that `gpu`, or else the CPU. A user's code is tried on the first lane of `sample`."""
    found = executables.compiled(chunks, request, sample, gpu)
    on_cpu = _Kernel if found.planned.engine == "kernel" else _Xla
    return (on_cpu if gpu is None else _Gpu)(found, chunks.history)


def _stopped_together(lanes: Lanes) -> Lanes:
    """A vector of seeds plays until the last of them stops, so group those that run on."""

    def taken(tree: Any, order: Int[np.ndarray, " lanes"]) -> Any:
        return jax.tree.map(lambda x: np.take(x, order, -1), tree)

    def call(shared: Any, own: Any) -> Any:
        if (running := own[-1].is_running).all():
            return lanes(shared, own)
        order = np.argsort(~running, kind="stable")
        return taken(lanes(shared, taken(own, order)), np.argsort(order))

    return call


def _equal_shares(lanes: int, devices: int, most: int) -> int:
    return equal_part(math.ceil(lanes / devices), most)


def _playing(
    lanes: Lanes, shapes: Carry, data: Data, seeds: Seeds, may_stall: bool = True
) -> Playing:
    def advance(carry: Carry, stops: Int[np.ndarray, " stops"]) -> Chunk:
        slots = np.zeros(STOPS + 1, np.int32)
        slots[: len(stops)] = stops
        shared = data.shared, slots, np.int32(len(stops) - 1)
        own = data.own, seeds, carry
        # A chunk has several rounds only if they are short. A thread for it would cost 3%.
        is_short = not may_stall and stops[-1] - stops[0] > 1
        return lanes(shared, own) if is_short else interruptible(lanes, shared, own)

    def start() -> Carry:
        blank = jax.tree.map(lambda x: np.zeros((*x.shape, len(seeds)), x.dtype), shapes)
        return advance(blank, np.zeros(1, np.int32)).carry

    return Playing(start, advance)


def _table_bytes(traces: Traces, history: int) -> int:
    a_round, a_reading = size_in_bytes(traces.round.shapes[1]), size_in_bytes(traces.read.shapes)
    return history * a_round + STOPS * a_reading
