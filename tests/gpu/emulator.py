"""A stand-in for NVIDIA's driver, which runs a GPU's LLVM text on the CPU, thread after thread.

It holds its callers to the rules that NVIDIA documents, so that all but the real driver and LLVM's
last step to PTX is tested.
"""

import ctypes
import importlib.machinery
import re
import sys
import threading
import types

import jax
import llvmlite.binding as llvm
import numpy as np

from jaxbandits.engine import devices
from jaxbandits.engine.llvm import cpu, cuda, driver
from jaxbandits.engine.llvm.translation import Translation

H100 = devices.Gpu("Emulated H100", "emulated", 132, 60 * 2**30)
_GUARD, _GARBAGE = 4096, 0xFF  # as floats, NaN

_EACH_THREAD = """
%values = load [6 x i64], ptr %arguments
{values}
br label %turn
turn:
%left = phi i64 [%groups, %0], [%i, %turn]
%i = sub i64 %left, 1
%number = trunc i64 %i to i32
%size = trunc i64 %a5 to i32
%block = udiv i32 %number, %size
%place = urem i32 %number, %size
call void @thread(i32 %block, i32 %size, i32 %place, ptr %p0, ptr %p1, ptr %p2, ptr %p3, i64 %a4)
%more = icmp ugt i64 %i, 0
br i1 %more, label %turn, label %end
end:
""".format(
    values="\n".join(
        f"%a{i} = extractvalue [6 x i64] %values, {i}\n%p{i} = inttoptr i64 %a{i} to ptr"
        for i in range(6)
    )
)


def on_the_cpu(text, arch):
    """In place of `cuda.ptx`: machine code, in hex, that takes the special registers as data."""
    text, found = re.subn(r"%\w+ = call i32 @llvm\.nvvm\.read.*\n", "", text)
    assert found == 3
    head = "define void @thread(i32 %ctaid, i32 %ntid, i32 %tid, "
    text = text.replace("define ptx_kernel void @kernel(", head)
    host = cpu.host()
    with cpu.ONE_AT_A_TIME:
        machine = llvm.Target.from_triple(host.triple).create_target_machine(host.name)
        parsed = llvm.parse_assembly(text, llvm.create_context())
        cuda.optimise(parsed, machine)
        text = re.sub("source_filename = .*", "", str(parsed))
    text = re.sub(r"#(\d+)", r"#1\1", text)  # `cpu.module` has the attributes #0
    whole = cpu.module(Translation([_EACH_THREAD], [text], [], 0), host)
    return cpu.machine_code(whole, host).hex()


class Driver(types.ModuleType):
    """
    Attributes:
        launches: The GPU and the number of lanes of each.
        free_bytes: What one launch may allocate.
        fails: For some calls, the status that they return.
    """

    def __init__(self):
        super().__init__(driver.BINDINGS)
        self.__spec__ = importlib.machinery.ModuleSpec(driver.BINDINGS, None)
        self.launches, self.free_bytes, self.fails = [], 2**31, {}
        self.CUdevice_attribute = types.SimpleNamespace(CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT=17)
        self.has_watchdog = False
        self.blocks, self._thread, self._is_started = {}, threading.local(), False

    def __getattr__(self, name):
        if not name.startswith("cu"):
            raise AttributeError(name)

        def call(*arguments):
            result = self.fails.get(name) or getattr(self, f"_{name[2:]}")(*arguments)
            is_error = isinstance(result, str)
            return types.SimpleNamespace(name=result if is_error else "CUDA_SUCCESS"), result

        return call

    @property
    def _stack(self):
        return vars(self._thread).setdefault("stack", [])

    @property
    def _pending(self):
        return vars(self._thread).setdefault("pending", [])

    def _Init(self, flags):
        assert flags == 0
        self._is_started = True

    def _DriverGetVersion(self):
        return 12090

    def _DeviceGet(self, ordinal):
        assert self._is_started
        return ordinal

    def _DeviceGetAttribute(self, attribute, device):
        assert attribute == 17
        return int(self.has_watchdog)

    def _DevicePrimaryCtxRetain(self, device):
        return (device,)

    def _CtxPushCurrent(self, context):
        self._stack.append(context)

    def _CtxPopCurrent(self):
        return self._stack.pop()

    def _ModuleLoadData(self, image):
        assert image.endswith(b"\0")
        return self._stack[-1], cpu.loaded(bytes.fromhex(image[:-1].decode()))

    def _ModuleGetFunction(self, module, name):
        assert name == b"kernel"
        return module

    def _ModuleUnload(self, module):
        assert module[0] == self._stack[-1]

    def _MemAllocAsync(self, size, stream):
        assert size > 0
        mine = (x for x, owner in list(self.blocks.values()) if owner == threading.get_ident())
        if size + sum(x.nbytes - 2 * _GUARD for x in mine) > self.free_bytes:
            return "CUDA_ERROR_OUT_OF_MEMORY"
        block = np.full(size + 2 * _GUARD, _GARBAGE, np.uint8)
        self.blocks[block.ctypes.data + _GUARD] = block, threading.get_ident()
        return block.ctypes.data + _GUARD

    def _MemFreeAsync(self, place, stream):
        def free():
            block, _ = self.blocks.pop(place)
            assert (block[:_GUARD] == _GARBAGE).all()
            assert (block[-_GUARD:] == _GARBAGE).all()

        self._pending.append(free)

    def _copy(self, to, source, size, place):
        assert size <= self.blocks[place][0].nbytes - 2 * _GUARD
        self._pending.append(lambda: ctypes.memmove(to, source, size))

    def _MemcpyHtoDAsync(self, place, source, size, stream):
        self._copy(place, source, size, place)

    def _MemcpyDtoHAsync(self, to, place, size, stream):
        self._copy(to, place, size, place)

    def _LaunchKernel(self, function, *rest):
        (context, code), (*shape, shared_bytes, _, (values, kinds), extra) = function, rest
        assert context == self._stack[-1]
        assert (shape[1:3], shape[4:], shared_bytes, extra) == ([1, 1], [1, 1], 0, 0)
        assert [ctypes.sizeof(kind) for kind in kinds] == [8] * 5
        assert all(place in self.blocks for place in values[:4])
        words = np.array([*values, shape[3]], np.uint64)
        self.launches.append((context[0], values[4]))
        self._pending.append(lambda: code(words.ctypes.data, None, shape[0] * shape[3]))

    def _StreamSynchronize(self, stream):
        """Nothing that is queued happens before this."""
        while self._pending:
            self._pending.pop(0)()


def install(patch, gpu=H100):
    """JAX's first CPU device stays the CPU. Any others are the GPUs, or else it is the GPU too."""
    first, *others = jax.local_devices(backend="cpu")
    patch.setitem(sys.modules, driver.BINDINGS, emulated := Driver())
    patch.setattr(cuda, "ptx", on_the_cpu)
    patch.setattr(devices, "local", lambda kind: others if kind == "gpu" and others else [first])
    patch.setattr(jax, "default_backend", lambda: "gpu")
    patch.setattr(driver, "fatal", [])
    patch.setattr(devices, "described", lambda device: gpu)
    return emulated
