"""The fast engine: a traced function becomes one LLVM function, with a seed in each vector lane."""

from jaxbandits.engine.llvm.launch import LANES, Kernel, compiled, tracing

__all__ = ["LANES", "Kernel", "compiled", "tracing"]
