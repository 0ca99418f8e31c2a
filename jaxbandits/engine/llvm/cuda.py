"""Compiles a translation for an NVIDIA GPU, on any machine."""

import functools
import re
from pathlib import Path
from typing import Any

from jaxbandits.engine.base import Unsupported
from jaxbandits.engine.llvm.cpu import ONE_AT_A_TIME
from jaxbandits.engine.llvm.threads import WARP, Records
from jaxbandits.engine.llvm.translation import Translation

BLOCK = WARP  # threads: few, so that a thousand seeds share no multiprocessor's cache
CAPABILITIES = (50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90)
"""A GPU runs the PTX of any capability up to its own."""

_TRIPLE = "nvptx64-nvidia-cuda"
_REGISTERS = ("ctaid", "ntid", "tid")  # the block's number, its size, and the thread's place in it


def module(translation: Translation, layout: Records) -> str:
    """The kernel takes the addresses of the layout's three parts and of scratch, and the lanes."""
    sizes = {
        "own": layout.own.itemsize,
        "results": layout.results.itemsize,
        "scratch": translation.scratch_bytes,
    }
    return "\n".join(
        [
            *(f"declare i32 @llvm.nvvm.read.ptx.sreg.{name}.x()" for name in _REGISTERS),
            *translation.declarations,
            "define ptx_kernel void @kernel(ptr noalias readonly %shared, "
            "ptr noalias readonly %all.own, ptr noalias %all.results, ptr noalias %all.scratch, "
            "i64 %count) #0 {",
            *(line for line in translation.body if " = alloca " in line),  # these must come first
            *(f"%{name} = call i32 @llvm.nvvm.read.ptx.sreg.{name}.x()" for name in _REGISTERS),
            "%before = mul i32 %ctaid, %ntid",
            "%number = add i32 %before, %tid",
            "%thread = zext i32 %number to i64",
            f"%warp = udiv i64 %thread, {WARP}",
            f"%lane = urem i64 %thread, {WARP}",
            *(
                f"%{name} = getelementptr [{size} x i8], ptr %all.{name}, i64 %warp"
                for name, size in sizes.items()
            ),
            "%busy = icmp ult i64 %thread, %count",
            "br i1 %busy, label %work, label %done",
            "work:",
            *(line for line in translation.body if " = alloca " not in line),
            "br label %done\ndone:\nret void\n}",
            # As on the CPU, denormal numbers count as zero. A GPU can do that for float32 alone.
            'attributes #0 = { nounwind "no-builtins" '
            '"denormal-fp-math-f32"="preserve-sign,preserve-sign" }',
        ]
    )


def library_calls(text: str) -> list[str]:
    """The functions of C's maths library that a module calls."""
    return re.findall(r"^declare \w+ @(\w+)\(", text, re.MULTILINE)


def ptx(text: str, arch: str) -> str:
    llvm, calls = _llvm(), library_calls(text)
    library = _libdevice(calls) if calls else None
    with ONE_AT_A_TIME:
        machine = llvm.Target.from_triple(_TRIPLE).create_target_machine(arch, opt=2)
        parsed = llvm.parse_assembly(text, context := llvm.create_context())
        parsed.triple, parsed.data_layout = _TRIPLE, str(machine.target_data)
        if library is not None:
            _link(parsed, calls, llvm.parse_bitcode(library, context))
        parsed.verify()
        optimise(parsed, machine)
        return machine.emit_assembly(parsed)


def optimise(parsed: Any, machine: Any) -> None:
    """LLVM's usual passes, which move arrays into registers. The loops are as they should be."""
    options = _llvm().create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.loop_unrolling = False
    builder = _llvm().create_pass_builder(machine, options)
    builder.getModulePassManager().run(parsed, builder)


@functools.cache
def _llvm() -> Any:
    import llvmlite.binding as llvm  # slow to import

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm


def _libdevice(calls: list[str]) -> bytes:
    try:
        from cuda.pathfinder import find_bitcode_lib

        return Path(find_bitcode_lib("device")).read_bytes()
    except (ImportError, RuntimeError) as error:
        raise Unsupported(
            f"On a GPU, the kernel engine takes {', '.join(calls)} from NVIDIA's libdevice, which "
            'comes with the extra "cuda" or "cuda13".'
        ) from error


def _link(parsed: Any, calls: list[str], library: Any) -> None:
    for name in calls:
        parsed.get_function(name).name = f"__nv_{name}"
    library.triple, library.data_layout = parsed.triple, parsed.data_layout
    parsed.link_in(library)
    for function in parsed.functions:
        if function.name != "kernel" and not function.is_declaration:
            function.linkage = "internal"  # so that those which nothing calls are dropped
