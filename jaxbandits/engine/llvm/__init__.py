"""The fast engine: a traced function becomes one LLVM function, in vector instructions."""

from jaxbandits.engine.llvm.code import Layout
from jaxbandits.engine.llvm.launch import LANES, Kernel, compiled, tracing

__all__ = ["LANES", "Kernel", "Layout", "compiled", "tracing"]
