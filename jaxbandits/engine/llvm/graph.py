"""A jaxpr as a graph: calls inlined, equal work shared, and fixed work moved out of loops."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.extend import core, source_info_util

from jaxbandits.engine.base import Unsupported, hashable
from jaxbandits.engine.llvm.expansions import EXPANSIONS
from jaxbandits.engine.llvm.folding import folded
from jaxbandits.kernels.branches import scan_counts

_IDENTITIES = frozenset(
    {"copy", "device_put", "name", "optimization_barrier", "random_clone", "stop_gradient"}
)
_CALLS = {
    "closed_call": "call_jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
    "custom_vmap_call": "call",
    "jit": "jaxpr",
    "remat2": "jaxpr",
}
_JAX_FOLDER = Path(jax.__file__).parent
_FRY = "key<fry>"
_KEY = np.dtype(np.uint64)  # a threefry key is held as one number, so that it moves like any other


@dataclasses.dataclass(eq=False, slots=True)
class Value:
    """An array of one lane.

    Attributes:
        depth: How many blocks lie around the one that defines it.
        varying: Whether it can differ between lanes.
        fused: Whether its one reader computes its entries, so that it is never kept.
        sparse: Whether so few of its entries are read that only those are computed.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    depth: int
    constant: np.ndarray | None = None
    varying: bool = False
    fused: bool = False
    sparse: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclasses.dataclass(eq=False, slots=True)
class Node:
    """A primitive.

    Attributes:
        obstacle: Why it cannot be translated, should it be needed.
        in_lanes: Whether it is a map whose rows fill the lanes, in a layout within one seed.
        put_back_by: For a slice, the update of that same window, if nothing else reads the array.
    """

    name: str
    inputs: list[Value]
    outputs: list[Value]
    params: dict[str, Any]
    blocks: Sequence["Block"] = ()
    obstacle: str = ""
    has_effects: bool = False
    in_lanes: bool = False
    put_back_by: "Node | None" = None

    def reads(self) -> list[Value]:
        return [*self.inputs, *(value for block in self.blocks for value in block.captured)]


@dataclasses.dataclass(eq=False)
class Block:
    """A function's body. It reads what it has `captured` from the blocks around it."""

    inputs: list[Value]
    nodes: list[Node] = dataclasses.field(default_factory=list)
    outputs: list[Value] = dataclasses.field(default_factory=list)
    captured: list[Value] = dataclasses.field(default_factory=list)
    known: dict[Any, Node] = dataclasses.field(default_factory=dict)

    def close(self, outputs: list[Value]) -> None:
        """Drop the nodes that the outputs do not need."""
        needed, kept = dict.fromkeys(outputs), []
        for node in reversed(self.nodes):
            if node.has_effects or any(value in needed for value in node.outputs):
                kept.append(node)
                needed.update(dict.fromkeys(node.reads()))
        own = {*self.inputs, *(value for node in kept for value in node.outputs)}
        self.nodes, self.outputs = kept[::-1], outputs
        self.captured = [value for value in needed if value not in own]

    def every_node(self) -> Iterator[Node]:
        """Those of the inner blocks too."""
        for node in self.nodes:
            yield node
            for inner in node.blocks:
                yield from inner.every_node()

    def signature(self) -> tuple[Any, ...]:
        """Equal for blocks that compute the same."""
        own = [*self.inputs, *(value for node in self.nodes for value in node.outputs)]
        numbers = {value: i for i, value in enumerate(own)}

        def numbered(piece: Any) -> Any:
            if type(piece) is tuple:
                return tuple(map(numbered, piece))
            is_own = type(piece) is Value and piece in numbers
            return ("own", piece.depth, numbers[piece]) if is_own else piece

        return numbered((*map(_key, self.nodes), tuple(self.outputs)))


def _key(node: Node) -> tuple[Any, ...]:
    blocks = tuple(block.signature() for block in node.blocks)
    return node.name, tuple(node.inputs), hashable(node.params), blocks


def graph(traced: Any, rules: Mapping[str, Any]) -> Block:
    """Raises `Unsupported` if the results need a primitive with neither rule nor expansion."""
    builder = _Builder(rules)
    block = builder.block(traced, [], [var.aval for var in traced.jaxpr.invars], None)
    for node in block.every_node():
        if node.obstacle:
            raise Unsupported(node.obstacle)
    return block


def _dtype(aval: Any) -> np.dtype | None:
    """None if the kernel has no such numbers."""
    dtype = getattr(aval, "dtype", None)
    if dtype is not None and jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key):
        return _KEY if str(dtype) == _FRY else None
    if isinstance(dtype, np.dtype) and (dtype.kind in "biu" or dtype.char in "fd"):
        return dtype
    return None


class _Builder:
    def __init__(self, rules: Mapping[str, Any]) -> None:
        self.rules = rules
        self.open: list[Block] = []
        self.floor = 0  # work stays inside a branch, which may never be taken
        self.constants: dict[Any, Value] = {}

    def value(self, aval: Any, depth: int) -> Value:
        dtype = _dtype(aval)
        return Value(getattr(aval, "shape", ()), np.dtype(bool) if dtype is None else dtype, depth)

    def constant(self, data: Any, aval: Any) -> Value:
        if isinstance(data, jax.core.Tracer):
            raise Unsupported("The kernel engine cannot close over a value that JAX is tracing.")
        if _dtype(aval) is None or isinstance(data, jax.Ref):
            # A placeholder: whatever reads it is an obstacle.
            return Value(aval.shape, np.dtype(bool), 0, np.zeros(aval.shape, bool))
        if _dtype(aval) != aval.dtype:
            words = np.asarray(jax.random.key_data(data)).astype(_KEY)
            data = words[..., 0] | words[..., 1] << _KEY.type(32)
        array = np.asarray(data).astype(_dtype(aval), copy=False)
        key = array.dtype, array.shape, array.tobytes()
        return self.constants.setdefault(key, Value(array.shape, array.dtype, 0, array))

    def block(self, traced: Any, given: Sequence[Value], avals: Sequence[Any], site: Any) -> Block:
        """The first arguments of `traced` are `given`, and the rest are the block's inputs."""
        block = Block([self.value(aval, len(self.open)) for aval in avals])
        self.open.append(block)
        block.close(self.inline(traced, [*given, *block.inputs], site))
        return self.open.pop()

    def inline(self, traced: Any, arguments: Sequence[Value], site: Any) -> list[Value]:
        """`site` is the equation that called into JAX's own code, if this is such code."""
        jaxpr = getattr(traced, "jaxpr", traced)
        values = dict(zip(jaxpr.invars, arguments, strict=True))
        for var, data in zip(jaxpr.constvars, getattr(traced, "consts", ()), strict=True):
            values[var] = self.constant(data, var.aval)

        def read(atom: Any) -> Value:
            is_literal = isinstance(atom, core.Literal)
            return self.constant(atom.val, atom.aval) if is_literal else values[atom]

        for eqn in jaxpr.eqns:
            results = self.equation(eqn, [read(atom) for atom in eqn.invars], site)
            values.update(zip(eqn.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def equation(self, eqn: Any, inputs: list[Value], site: Any) -> list[Value]:
        name, params = eqn.primitive.name, eqn.params
        if name in _IDENTITIES:
            return inputs
        if name in _CALLS:
            inner = params[_CALLS[name]]
            file = getattr(inner, "jaxpr", inner).debug_info.func_filename or ""
            is_jax = file.startswith(str(_JAX_FOLDER))
            return self.inline(inner, inputs, (site or eqn) if is_jax else None)
        if name == "custom_linear_solve":
            matvec, vecmat, solve, transposed = params["const_lengths"]
            own = inputs[matvec + vecmat :]
            arguments = own[:solve] + own[solve + transposed :]
            return self.inline(params["jaxprs"].solve, arguments, site or eqn)
        if name in ("cond", "scan", "while"):
            return self.add(eqn, getattr(self, f"_{name}")(inputs, site, **params))
        if (data := folded(eqn, [value.constant for value in inputs])) is not None:
            return [self.constant(data, eqn.outvars[0].aval)]
        odd = [var.aval for var in (*eqn.invars, *eqn.outvars) if _dtype(var.aval) is None]
        if name == "bitcast_convert_type" and inputs[0].shape != eqn.outvars[0].aval.shape:
            odd.append("numbers of different widths")
        lacks = f" on {odd[0]}" if odd else ""
        if params.get("fill_value") is not None and str(eqn.outvars[0].aval.dtype) == _FRY:
            params = params | {"fill_value": int(params["fill_value"]) * (2**32 + 1)}  # of a key
        if name in self.rules and not odd and self.rules[name].suits(eqn):
            return self.add(eqn, self._plain(name, inputs, site, params))
        if name in EXPANSIONS and not odd:
            try:
                return self.inline(_expanded(eqn), inputs, site or eqn)
            except Unsupported as error:
                lacks = f" ({error})"
        where = source_info_util.summarize((site or eqn).source_info)
        obstacle = f"The kernel engine lacks the primitive {name}{lacks}, which is used at {where}."
        return self.add(eqn, Node(name, inputs, [], {"eqn": id(eqn)}, obstacle=obstacle))

    def add(self, eqn: Any, node: Node) -> list[Value]:
        """Into the outermost block that has all it reads, unless that has its like already."""
        node.has_effects = bool(eqn.effects)
        depth = max([self.floor, *(value.depth for value in node.reads())])
        if _may_not_end(node):
            depth = len(self.open) - 1
        block = self.open[depth]
        if (known := block.known.setdefault(_key(node), node)) is node:
            node.outputs = [self.value(var.aval, depth) for var in eqn.outvars]
            block.nodes.append(node)
        return known.outputs

    def _plain(self, name: str, inputs: list[Value], site: Any, params: dict[str, Any]) -> Node:
        combine = params.get("jaxpr") or params.get("update_jaxpr")  # of `reduce` and `scatter`
        if combine is None:
            return Node(name, inputs, [], params)
        block = self.block(combine, [], _avals(combine), site)
        plain = {key: one for key, one in params.items() if one is not combine}
        return Node(name, inputs, [], plain, [block])

    def _scan(self, inputs: list[Value], site: Any, *, jaxpr: Any, **params: Any) -> Node:
        fixed, carried = scan_counts(params)
        body = self.block(jaxpr, inputs[:fixed], _avals(jaxpr)[fixed:], site)
        plain = {"length": params["length"], "reverse": params["reverse"], "carried": carried}
        return Node("scan", inputs[fixed:], [], plain, [body])

    def _while(self, inputs: list[Value], site: Any, **params: Any) -> Node:
        first, second = params["cond_nconsts"], params["cond_nconsts"] + params["body_nconsts"]
        avals = _avals(params["cond_jaxpr"])[first:]
        test = self.block(params["cond_jaxpr"], inputs[:first], avals, site)
        body = self.block(params["body_jaxpr"], inputs[first:second], avals, site)
        return Node("while", inputs[second:], [], {}, [test, body])

    def _cond(self, inputs: list[Value], site: Any, *, branches: Any, **_: Any) -> Node:
        outer, self.floor = self.floor, len(self.open)
        blocks = [self.block(branch, inputs[1:], [], site) for branch in branches]
        self.floor = outer
        return Node("cond", inputs[:1], [], {}, blocks)


def _may_not_end(node: Node) -> bool:
    return node.name == "while" or any(_may_not_end(n) for b in node.blocks for n in b.nodes)


def _avals(traced: Any) -> list[Any]:
    return [var.aval for var in getattr(traced, "jaxpr", traced).invars]


def _expanded(eqn: Any) -> Any:
    shapes = tuple(jax.ShapeDtypeStruct(atom.aval.shape, atom.aval.dtype) for atom in eqn.invars)
    return jax.make_jaxpr(_expansion(eqn.primitive.name, hashable(eqn.params)))(*shapes)


@functools.lru_cache(maxsize=1024)
def _expansion(name: str, params: tuple[tuple[str, Any], ...]) -> Any:
    """The same function each time, so that JAX reuses its traces."""
    return lambda *operands: EXPANSIONS[name](*operands, **dict(params))
