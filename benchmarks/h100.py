"""Compiles an XLA program for an H100 on any Linux machine, and counts what it would launch."""

import importlib.util
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax.experimental import topologies

# NVIDIA's figures for the H100 SXM, in XLA's `GpuTargetConfigProto`.
_CARD = """
platform_name: "CUDA"
device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 8 }
gpu_device_info {
  cuda_compute_capability { major: 9 minor: 0 }
  core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
  threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
  block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
  registers_per_core_limit: 65536  registers_per_block_limit: 65536
  shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472  l2_cache_size: 52428800
  device_memory_size: 85000000000  memory_bandwidth: 3350000000000
}
"""
_FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "opt-barrier"}
_INSTRUCTION = re.compile(r"^ +(?:ROOT )?%\S+ = .*?[\]})] ([a-z][a-z-]*)\((.*)", re.MULTILINE)


class Count(NamedTuple):
    """Kernels, library calls and copies; and loops or branches for whose test the host waits."""

    launches: int
    waits: int


def is_installed() -> bool:
    return any(importlib.util.find_spec(f"jax_cuda{version}_plugin") for version in (12, 13))


def compiled_text(function: Callable[..., Any], *arguments: Any) -> str:
    jax.devices()  # loads the plugin
    (gpu,) = topologies.get_topology_desc(
        platform="cuda", target_config=_CARD, topology="1x1x1"
    ).devices
    on_gpu = jax.sharding.SingleDeviceSharding(gpu)
    shapes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=on_gpu), arguments
    )
    return jax.jit(function).lower(*shapes).compile({"xla_gpu_autotune_level": 0}).as_text()


def count(text: str, name: str = "ENTRY") -> Count:
    """Of one computation of a compiled text. A loop of unknown length counts as one turn."""
    start = re.search(rf"^{re.escape(name)} ", text, re.MULTILINE)
    assert start is not None
    launches = waits = 0
    for opcode, rest in _INSTRUCTION.findall(text[start.end() : text.index("\n}", start.end())]):
        if opcode in ("while", "conditional", "call"):
            known = re.search(r'"known_trip_count":\{"n":"(\d+)"', rest)
            waits += opcode != "call" and not known
            parts = "body" if known else "body|condition|to_apply|branch_computations"
            for names in re.findall(rf"(?:{parts})=(\{{.*?\}}|[^\s,]+)", rest):
                for inner in re.findall(r"%[^\s,}]+", names):
                    turns, each = int(known[1]) if known else 1, count(text, inner)
                    launches, waits = launches + turns * each.launches, waits + turns * each.waits
        elif opcode not in _FREE and not opcode.endswith("-done"):
            launches += 1
    return Count(launches, waits)
