"""The fast engine: a traced function becomes one LLVM function, with a seed in each vector lane."""
