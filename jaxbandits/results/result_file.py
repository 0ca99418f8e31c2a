"""A whole result as one .npz file. See docs/storage.md."""

from pathlib import Path

from jaxbandits.results import archive
from jaxbandits.results.records import Manifest, Record


def write(path: Path, manifest: Manifest, records: list[Record]) -> None:
    arrays = {
        f"{i}/{name}": array
        for i, record in enumerate(records)
        for name, array in {"reached": record.reached, **record.arrays}.items()
    }
    errors = [record.error for record in records]
    archive.write_arrays(path, manifest.to_json() | {"errors": errors}, arrays)


def read(path: Path) -> tuple[Manifest, list[Record]]:
    about, arrays = archive.read_arrays(path)
    if "round" in about:
        raise ValueError(f"{path} is one batch of a store. Load the store's folder.")
    with archive.reading(path):
        manifest = Manifest.from_json(about)
        records = [Record(len(manifest.seeds)) for _ in manifest.runs]
        for name, array in arrays.items():
            number, _, name = name.partition("/")
            records[int(number)].arrays[name] = array
        for record, error in zip(records, about["errors"], strict=True):
            record.reached, record.error = record.arrays.pop("reached"), error
    return manifest, records
