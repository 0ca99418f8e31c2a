"""Brings the JSON of a file from an earlier release up to date. All of them have format 1."""

from typing import Any

from jaxbandits.identity.description import describe, digest
from jaxbandits.results.archive import CHECKSUM


def study(given: dict[str, Any]) -> dict[str, Any]:
    provenance = given["provenance"]
    runs = [{"engine": "xla", "precision": provenance["precision"], **run} for run in given["runs"]]
    return given | {"runs": [{"device": _device(provenance, x["engine"]), **x} for x in runs]}


def batch(given: dict[str, Any]) -> dict[str, Any]:
    engines = given.get("engines", ["xla"])
    return {"engines": engines, "devices": [_device(given, one) for one in engines], **given}


def _device(about: dict[str, Any], engine: str) -> str:
    """Only XLA could leave the CPU, for the device that the file names."""
    return "gpu" if engine == "xla" and not about.get("device", "cpu").startswith("cpu") else "cpu"


def verify_study(given: dict[str, Any]) -> None:
    """Release 0.1.0 wrote no checksum, but its runs' keys follow from the rest of the file."""
    names = ("environment", "precision", "numerics", "traces", "history", "final_states")
    for run in () if CHECKSUM in given else given["runs"]:
        shared = digest([{name: given["provenance"][name] for name in names}, given["rounds"]])
        if run["key"] != digest([shared, run["settings"], describe(run["hyperparameters"])]):
            raise ValueError("its settings do not give its runs' keys")
