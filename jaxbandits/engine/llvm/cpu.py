"""Compiles a translation for this processor, and loads it into this process."""

import ctypes
import functools
import itertools
import threading
from typing import Any, NamedTuple

from jaxbandits.engine.llvm.translation import Translation

_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
_LIBRARY_NUMBERS = itertools.count()
ONE_AT_A_TIME = threading.RLock()  # for all calls into LLVM

# Like XLA, the kernel takes denormal numbers for zero: they are a hundred times slower.
# For each kind of processor: its declarations, how to switch that on, and how to switch back.
_FLUSHING = {
    "x86_64": (
        ["declare void @llvm.x86.sse.stmxcsr(ptr)", "declare void @llvm.x86.sse.ldmxcsr(ptr)"],
        [
            "%register = alloca i32",
            "call void @llvm.x86.sse.stmxcsr(ptr %register)",
            "%mode = load i32, ptr %register",
            "%flushing = or i32 %mode, 32832",
            "store i32 %flushing, ptr %register",
            "call void @llvm.x86.sse.ldmxcsr(ptr %register)",
        ],
        ["store i32 %mode, ptr %register", "call void @llvm.x86.sse.ldmxcsr(ptr %register)"],
    ),
    "aarch64": (
        ["declare i64 @llvm.aarch64.get.fpcr()", "declare void @llvm.aarch64.set.fpcr(i64)"],
        [
            "%mode = call i64 @llvm.aarch64.get.fpcr()",
            "%flushing = or i64 %mode, 16777216",
            "call void @llvm.aarch64.set.fpcr(i64 %flushing)",
        ],
        ["call void @llvm.aarch64.set.fpcr(i64 %mode)"],
    ),
}


class Processor(NamedTuple):
    """All that decides which machine code a text becomes."""

    triple: str
    name: str
    features: str
    compiler: str

    @property
    def family(self) -> str:
        return self.triple.partition("-")[0].replace("arm64", "aarch64")

    @property
    def has_jit_link(self) -> bool:
        """LLVM's older linker, the only one on Windows, may put a kernel's constants out of the
        reach of a 32-bit offset, and then aborts the process. There, addresses take 64 bits.
        """
        return "windows" not in self.triple

    @property
    def lanes(self) -> int:
        """Floats in a vector register."""
        features = self.features.split(",")
        return 16 if "+avx512f" in features else 8 if "+avx" in features else 4


@functools.cache
def _llvm() -> Any:
    import llvmlite.binding as llvm  # slow to import

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm


@functools.cache
def host() -> Processor:
    import llvmlite

    llvm = _llvm()
    features = llvm.get_host_cpu_features().flatten()
    if "+avx2" in features:  # or LLVM writes out each gather, which is no faster
        features += ",+fast-gather"
    triple, name = llvm.get_process_triple(), llvm.get_host_cpu_name()
    return Processor(triple, name, features, llvmlite.__version__)


def module(translation: Translation, processor: Processor) -> str:
    declarations, flush, restore = _FLUSHING.get(processor.family, ([], [], []))
    parameters, width = "ptr %arguments, ptr %scratch, i64 %groups", 32 * processor.lanes
    return "\n".join(
        [
            *declarations,
            *translation.declarations,
            f"define internal void @body({parameters}) noinline #0 {{",
            *translation.body,
            "ret void\n}",
            f"define void @kernel({parameters}) #0 {{",
            *flush,
            f"call void @body({parameters})",
            *restore,
            "ret void\n}",
            'attributes #0 = { nounwind "no-builtins" '
            f'"prefer-vector-width"="{width}" "min-legal-vector-width"="{width}" }}',
        ]
    )


def machine_code(text: str, processor: Processor) -> bytes:
    """An object file. The text has had its loops and common terms seen to, so few passes remain."""
    llvm = _llvm()
    reloc, model = ("pic", "small") if processor.has_jit_link else ("static", "large")
    with ONE_AT_A_TIME:
        machine = llvm.Target.from_triple(processor.triple).create_target_machine(
            processor.name, processor.features, opt=2, reloc=reloc, codemodel=model, jit=True
        )
        parsed = llvm.parse_assembly(text, llvm.create_context())
        parsed.triple, parsed.data_layout = processor.triple, str(machine.target_data)
        parsed.verify()
        passes = llvm.create_new_module_pass_manager()
        passes.add_aggressive_dce_pass()
        passes.add_simplify_cfg_pass()
        passes.add_loop_rotate_pass()
        passes.add_simplify_cfg_pass()
        passes.run(parsed, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        return machine.emit_object(parsed)


@functools.cache
def _linker(uses_jit_link: bool) -> Any:
    return _llvm().create_lljit_compiler(use_jit_link=uses_jit_link)


def loaded(code: bytes) -> Any:
    """The kernel as a function that holds no GIL. Its code is freed with it."""
    with ONE_AT_A_TIME:
        builder = _llvm().JITLibraryBuilder().add_object_img(code).add_current_process()
        linker = _linker(host().has_jit_link)
        library = builder.export_symbol("kernel").link(linker, str(next(_LIBRARY_NUMBERS)))
    function = _SIGNATURE(library["kernel"])
    function.library = library  # type: ignore[attr-defined]
    return function
