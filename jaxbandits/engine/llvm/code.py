"""Writes LLVM instructions on single numbers, each either shared by all lanes or a vector of them.

An instruction goes into the outermost loop that has its operands, and is written there only once.
None carries a fast-math flag, and a shared number is computed just as a lane's would be.
"""

import contextlib
import dataclasses
import enum
import functools
import itertools
import operator
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from jaxbandits.engine.base import Unsupported

BOOL, INT32, INT64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.int64)
# It bounds the time to compile, and the stack, on which LLVM keeps what no register holds.
MOST_INSTRUCTIONS = 100_000

FEWEST_ENTRIES = 6  # that are worth a vector of their own

_FOLDS: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
_NAME = re.compile(r"%v\d+")
_ORDERED = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge"}


class Layout(enum.Enum):
    """What the lanes of a vector hold."""

    ACROSS = enum.auto()  # the same entry of several seeds
    WITHIN = enum.auto()  # neighbouring entries of one seed
    IN_ORDER = enum.auto()  # as WITHIN, but sums keep the order of ACROSS, and so its bits


@dataclasses.dataclass(eq=False, slots=True)
class Scope:
    """The body of a function, loop or branch. `opened` and `closed` are readings of a clock."""

    depth: int
    opened: int
    closed: int | None = None
    lines: list[str] = dataclasses.field(default_factory=list)
    known: dict[Any, Any] = dataclasses.field(default_factory=dict)


def _binary(name: str, reflected: bool = False) -> Callable[["Scalar", Any], "Scalar"]:
    def method(self: "Scalar", other: Any) -> "Scalar":
        pair = self, self.like(other)
        return self.code.arithmetic(name, *(pair[::-1] if reflected else pair))

    return method


def _comparison(name: str) -> Callable[["Scalar", Any], "Scalar"]:
    return lambda self, other: self.code.compare(name, self, self.like(other))


@dataclasses.dataclass(eq=False, slots=True)
class Scalar:
    """One number in each lane. `value` is set if it is known now, and `bound` if it is an index."""

    code: "Code"
    text: str
    dtype: np.dtype
    varying: bool
    scope: Scope
    value: Any = None
    bound: int | None = None

    def like(self, number: Any) -> "Scalar":
        return number if type(number) is Scalar else self.code.constant(number, self.dtype)

    __add__, __sub__, __mul__, __truediv__ = map(_binary, ("add", "sub", "mul", "div"))
    __and__, __or__, __xor__ = map(_binary, ("and", "or", "xor"))
    __rsub__, __rtruediv__ = _binary("sub", True), _binary("div", True)
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("lt", "le", "gt", "ge"))
    equals, differs = _comparison("eq"), _comparison("ne")

    def __invert__(self) -> "Scalar":
        return self ^ ~self.dtype.type(0)

    def __neg__(self) -> "Scalar":
        return self.code.unary("fneg", self) if self.dtype.kind == "f" else 0 - self


@dataclasses.dataclass
class Loop:
    """Its `values` are those of this turn, or after the loop the last. Set `following` in each."""

    values: list[Scalar]
    leave_unless: Callable[[Scalar], None]
    following: Sequence[Scalar] = ()


@functools.cache
def _element(dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def _listed(numbers: Iterable[int], element: str = "i32") -> str:
    return f"<{', '.join(f'{element} {number}' for number in numbers)}>"


class Code:
    """The text of one function.

    Attributes:
        ramps: The vectors 0, 1, 2, ..., each with the number of its lanes that are in use.
    """

    def __init__(self, lanes: int, layout: Layout = Layout.ACROSS) -> None:
        self.lanes, self.layout = lanes, layout
        self.ramps: dict[Scalar, int] = {}
        self.clock = itertools.count()
        self.scopes = [Scope(0, next(self.clock))]
        self.floor = self.scopes[0]  # nothing leaves a branch, which may never be taken
        self.declarations: dict[str, None] = {}
        self.blends: set[str] = set()
        self._constants: dict[Any, Scalar] = {}

    @property
    def scope(self) -> Scope:
        return self.scopes[-1]

    def is_open(self, scope: Scope) -> bool:
        """Whether what was written there can be used here."""
        return scope.depth < len(self.scopes) and self.scopes[scope.depth] is scope

    def fills(self, entries: int) -> bool:
        """Whether so many entries of one seed may be put in vectors."""
        return self.layout is not Layout.ACROSS and entries >= FEWEST_ENTRIES

    def type(self, dtype: np.dtype, varying: bool) -> str:
        return f"<{self.lanes} x {_element(dtype)}>" if varying else _element(dtype)

    def typed(self, x: Scalar, varying: bool) -> str:
        return f"{self.type(x.dtype, varying)} {self.name(x, varying)}"

    def name(self, x: Scalar, varying: bool) -> str:
        """The text of `x`, copied into every lane if it has to be `varying`."""
        if x.varying or not varying:
            return x.text
        one, vector = self.typed(x, False), self.type(x.dtype, True)
        if x.value is not None:
            return f"splat ({one})"
        first = self.write(f"insertelement {vector} poison, {one}, i32 0", x.scope)
        mask = f"{self.type(INT32, True)} zeroinitializer"
        return self.write(f"shufflevector {vector} {first}, {vector} poison, {mask}", x.scope)

    def innermost(self, *scopes: Scope) -> Scope:
        return max(self.floor, *scopes, key=operator.attrgetter("depth"))

    def write(self, instruction: str, scope: Scope, once: Any = True) -> str:
        """The name of its result. It is shared with an earlier one that had an equal `once`."""
        if once and (name := scope.known.get((instruction, once))):
            return name
        if (number := next(self.clock)) > MOST_INSTRUCTIONS:
            raise Unsupported(
                f"The program is past the limit of {MOST_INSTRUCTIONS:,} instructions."
            )
        name = scope.known[instruction, once] = f"%v{number}"
        scope.lines.append(f"{name} = {instruction}")
        return name

    def pure(self, instruction: str, dtype: np.dtype, varying: bool, *operands: Scalar) -> Scalar:
        scope = self.floor
        for x in operands:
            if x.scope.depth > scope.depth:
                scope = x.scope
        if (known := scope.known.get((instruction, dtype))) is None:
            known = Scalar(self, self.write(instruction, scope), dtype, varying, scope)
            scope.known[instruction, dtype] = known
        return known

    def constant(self, number: Any, dtype: np.dtype) -> Scalar:
        if type(number) is int and dtype.kind != "f":
            number = np.uint64(number % 2**64)
        value = np.asarray(number).astype(dtype)[()]
        if (known := self._constants.get(key := (dtype, value.tobytes()))) is None:
            text = "0x" + struct.pack(">d", value).hex() if dtype.kind == "f" else str(int(value))
            known = self._constants[key] = Scalar(self, text, dtype, False, self.scopes[0], value)
        return known

    def vector(self, numbers: Iterable[int]) -> Scalar:
        """A constant that differs between the lanes."""
        return Scalar(self, _listed(numbers), INT32, True, self.scopes[0])

    def ramp(self, used: int) -> Scalar:
        """The number of each lane. Those past the `used` ones repeat the last."""
        if (known := self._constants.get(used)) is None:
            known = self._constants[used] = self.vector(min(i, used - 1) for i in range(self.lanes))
            self.ramps[known] = used
        return known

    def first_lanes(self, count: int) -> Scalar:
        """True in so many lanes."""
        if count == self.lanes:
            return self.constant(True, BOOL)
        text = _listed((int(i < count) for i in range(self.lanes)), "i1")
        return Scalar(self, text, BOOL, True, self.scopes[0])

    def shuffle(self, kind: str, name: str, sources: Sequence[int]) -> str:
        """The instruction for a vector whose lanes come from those `sources` of another."""
        return (
            f"shufflevector {kind} {name}, {kind} poison, <{len(sources)} x i32> {_listed(sources)}"
        )

    def shuffled(self, x: Scalar, sources: Sequence[int]) -> Scalar:
        if not x.varying:
            return x
        return self.pure(self.shuffle(self.type(x.dtype, True), x.text, sources), x.dtype, True, x)

    def lane(self, x: Scalar, number: int) -> Scalar:
        if not x.varying:
            return x
        return self.pure(f"extractelement {self.typed(x, True)}, i32 {number}", x.dtype, False, x)

    def unary(self, opcode: str, x: Scalar) -> Scalar:
        return self.pure(f"{opcode} {self.typed(x, x.varying)}", x.dtype, x.varying, x)

    def binary(self, opcode: str, x: Scalar, y: Any, dtype: np.dtype | None = None) -> Scalar:
        y = x.like(y)
        varying = x.varying or y.varying
        text = f"{opcode} {self.typed(x, varying)}, {self.name(y, varying)}"
        return self.pure(text, x.dtype if dtype is None else dtype, varying, x, y)

    def arithmetic(self, name: str, x: Scalar, y: Scalar) -> Scalar:
        if x.value is not None and y.value is not None and name in _FOLDS:
            with np.errstate(all="ignore"):
                return self.constant(_FOLDS[name](x.value, y.value), x.dtype)
        is_float = x.dtype.kind == "f"
        for known, other in ((y, x), (x, y)):
            if known.value is None:
                continue
            if name == "mul" and known.value == 1:
                return other
            if name in ("add", "or", "xor") and not is_float and known.value == 0:
                return other
            if x.dtype == BOOL and name in ("and", "or"):
                return other if known.value == (name == "and") else known
        return self.binary("f" * is_float + name, x, y)

    def compare(self, name: str, x: Scalar, y: Scalar) -> Scalar:
        if x.value is not None and y.value is not None:
            return self.constant(getattr(operator, name)(x.value, y.value), BOOL)
        if x.dtype.kind == "f":
            return self.binary(f"fcmp {_ORDERED[name]}", x, y, BOOL)
        sign = "" if name in ("eq", "ne") else "s" if x.dtype.kind == "i" else "u"
        return self.binary(f"icmp {sign}{name}", x, y, BOOL)

    def select(self, test: Scalar, yes: Any, no: Any) -> Scalar:
        yes, no = (yes, yes.like(no)) if type(yes) is Scalar else (no.like(yes), no)
        if test.value is not None or yes is no:
            return yes if test.value else no
        varying = test.varying or yes.varying or no.varying
        text = ", ".join(self.typed(x, varying) for x in (test, yes, no))
        blend = self.pure(f"select {text}", yes.dtype, varying, test, yes, no)
        self.blends.add(blend.text)
        return blend

    def cast(self, opcode: str, x: Scalar, dtype: np.dtype) -> Scalar:
        text = f"{opcode} {self.typed(x, x.varying)} to {self.type(dtype, x.varying)}"
        return self.pure(text, dtype, x.varying, x)

    def intrinsic(self, name: str, *operands: Scalar, flag: str = "") -> Scalar:
        """An LLVM intrinsic on numbers of one type. `flag` is a last, i1 operand."""
        dtype, varying = operands[0].dtype, any(x.varying for x in operands)
        kind, is_float = self.type(dtype, varying), dtype.kind == "f"
        suffix = f"v{self.lanes}" * varying + f"{'f' if is_float else 'i'}{8 * dtype.itemsize}"
        arguments = [self.typed(x, varying) for x in operands] + [f"i1 {flag}"] * bool(flag)
        text = self.call(kind, f"llvm.{name}.{suffix}", *arguments)
        return self.pure(text, dtype, varying, *operands)

    def call(self, result: str, function: str, *arguments: str) -> str:
        """The instruction that calls a function, which this declares."""
        kinds = [a[: a.index(">") + 1] if a[0] == "<" else a.split()[0] for a in arguments]
        self.declarations[f"declare {result} @{function}({', '.join(kinds)})"] = None
        return f"call {result} @{function}({', '.join(arguments)})"

    def multiply_add(self, x: Scalar, y: Any, z: Any) -> Scalar:
        y, z = x.like(y), x.like(z)
        if x.dtype.kind != "f" or 1 in (x.value, y.value):
            return x * y + z
        return self.intrinsic("fmuladd", x, y, z)

    def any_lane(self, test: Scalar) -> Scalar:
        if not test.varying:
            return test
        text = self.call("i1", f"llvm.vector.reduce.or.v{self.lanes}i1", self.typed(test, True))
        return self.pure(text, BOOL, False, test)

    @contextlib.contextmanager
    def interleaved(self) -> Iterator[None]:
        """Chains written inside advance side by side, so that none waits for its own last step."""
        lines = self.scope.lines
        start = len(lines)
        yield
        if all(line[0] == "%" for line in lines[start:]):  # no store, which would fix an order
            levels: dict[str, int] = {}

            def level(line: str) -> int:
                name, *operands = _NAME.findall(line)
                levels[name] = 1 + max([levels.get(one, 0) for one in operands], default=0)
                return levels[name]

            lines[start:] = sorted(lines[start:], key=level)

    @contextlib.contextmanager
    def _inner(self) -> Iterator[Scope]:
        self.scopes.append(scope := Scope(len(self.scopes), next(self.clock)))
        yield scope
        self.scopes.pop().closed = next(self.clock)

    @contextlib.contextmanager
    def back_in(self, scope: Scope) -> Iterator[None]:
        """What is written inside runs in that outer scope, before the loop that is open there."""
        scopes, floor = self.scopes, self.floor
        self.scopes = scopes[: scope.depth + 1]
        self.floor = min(floor, scope, key=operator.attrgetter("depth"))
        yield
        self.scopes, self.floor = scopes, floor

    @contextlib.contextmanager
    def across(self) -> Iterator[None]:
        """Inside, the lanes are taken, and no array is spread over them."""
        outer, self.layout = self.layout, Layout.ACROSS
        yield
        self.layout = outer

    @contextlib.contextmanager
    def when(self, test: Scalar) -> Iterator[None]:
        """What is written inside runs if `test` holds in any lane."""
        taken, outer = self.any_lane(test), self.floor
        with self._inner() as scope:
            self.floor = scope
            yield
            self.floor = outer
        n = scope.opened
        self.scope.lines += [f"br i1 {taken.text}, label %then{n}, label %end{n}", f"then{n}:"]
        self.scope.lines += [*scope.lines, f"br label %end{n}", f"end{n}:"]

    @contextlib.contextmanager
    def loop(self, first: Sequence[Scalar], varying: Sequence[bool]) -> Iterator[Loop]:
        """A loop that carries numbers from turn to turn."""
        entering = [self.name(x, flag) for x, flag in zip(first, varying, strict=True)]
        with self._inner() as scope:
            n = scope.opened

            def leave_unless(test: Scalar) -> None:
                going = self.any_lane(test).text
                scope.lines += [f"br i1 {going}, label %body{n}, label %end{n}", f"body{n}:"]

            phis = [
                Scalar(self, f"%p{n}.{i}", x.dtype, varying[i], scope) for i, x in enumerate(first)
            ]
            yield (loop := Loop(phis, leave_unless))
            again = [self.name(x, flag) for x, flag in zip(loop.following, varying, strict=True)]
        lines = self.scope.lines
        lines += [f"br label %enter{n}", f"enter{n}:", f"br label %head{n}", f"head{n}:"]
        for phi, a, b in zip(phis, entering, again, strict=True):
            kind = self.type(phi.dtype, phi.varying)
            lines.append(f"{phi.text} = phi {kind} [{a}, %enter{n}], [{b}, %again{n}]")
        lines += [*scope.lines, f"br label %again{n}", f"again{n}:"]
        lines += [f"br label %head{n}", f"end{n}:"]
        loop.values = [dataclasses.replace(phi, scope=self.scope) for phi in phis]
