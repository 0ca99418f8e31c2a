"""What a hash of Python objects leaves to be looked up, and what it may have missed."""

import contextlib
import dataclasses
import hashlib
from typing import Any

from jaxbandits.identity import modules


@dataclasses.dataclass
class Reach:
    """What lies beyond the objects that were hashed.

    Attributes:
        modules: The names of those that gave any code.
        files: The files that a path or a text among them names.
        imports: The user's modules that a function imports only when it is called.
        generators: The random generators among them.
        caches: A way to clear each `functools.lru_cache` and `jax.jit` of the user's.
        callbacks: A hash of each Python function that a trace calls while it runs.
        doubts: Why the hash may miss a change.
        has_float64: Whether a NumPy array of that type is among them.
    """

    modules: set[str] = dataclasses.field(default_factory=set)
    files: set[str] = dataclasses.field(default_factory=set)
    imports: set[str] = dataclasses.field(default_factory=set)
    generators: list[Any] = dataclasses.field(default_factory=list)
    caches: list[Any] = dataclasses.field(default_factory=list)
    callbacks: list[str] = dataclasses.field(default_factory=list)
    doubts: list[str] = dataclasses.field(default_factory=list)
    has_float64: bool = False

    def stamps(self) -> list[str]:
        """The present state of the callbacks, modules and files."""
        found = {modules.stamp(name) for name in self.modules} - {""}
        return [*self.callbacks, *sorted(found | self.file_stamps())]

    def file_stamps(self) -> set[str]:
        found = set()
        for path in self.files:
            with contextlib.suppress(OSError), open(path, "rb") as file:
                found.add(path + hashlib.file_digest(file, "sha256").hexdigest())
        return found
