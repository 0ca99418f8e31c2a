"""Reads a road network in the format of the Transportation Networks collection."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jaxbandits.actions.routes import MOST_EDGES

_COLUMNS = ("init_node", "term_node", "capacity", "length", "free_flow_time", "b", "power")
_TAG = re.compile(r"<([^>]*)>\s*([^\s~]*)")
_LARGEST_FILE = 2**26  # bytes


class Links(NamedTuple):
    """The links, in file order. Nodes below `first_thru_node` may only start or end a route.

    A closed link has an infinite free-flow time.
    """

    edges: list[tuple[int, int]]
    capacity: Float[np.ndarray, " K"]
    free_flow_time: Float[np.ndarray, " K"]
    b: Float[np.ndarray, " K"]
    power: Float[np.ndarray, " K"]
    first_thru_node: int


def read(path: Path) -> Links:
    """Reads the columns by position, as their names vary between files. `~` starts a comment."""
    tags: dict[str, str] = {}
    rows: list[list[float]] = []
    widths: dict[int, int] = {}
    for number, line in enumerate(_lines(path), start=1):
        if tag := _TAG.match(line.strip()):
            tags[" ".join(tag[1].upper().split())] = tag[2]
        elif cells := line.partition("~")[0].replace(";", " ").split():
            if "NUMBER OF LINKS" not in tags:
                break
            rows.append(_link(cells, f"{path}, line {number}"))
            widths.setdefault(len(cells), number)
    if "NUMBER OF LINKS" not in tags:
        raise ValueError(
            f"{path} is not a TNTP network: it has no line <NUMBER OF LINKS> before its links. "
            "Give the file whose name ends in _net.tntp, unzipped, and saved as UTF-8 or ASCII "
            "text."
        )
    count = _whole(path, tags, "NUMBER OF LINKS")
    first_thru_node = _whole(path, tags, "FIRST THRU NODE")
    if count != len(rows):
        raise ValueError(
            f"{path} has {len(rows):,} links, but its <NUMBER OF LINKS> is {count:,}. It may be "
            "cut short. If you changed its links, change that line too."
        )
    if not 0 < count <= MOST_EDGES:
        raise ValueError(
            f"{path} has {count:,} links, and the limit is 1 to {MOST_EDGES:,}. Use a part of "
            "the network."
        )
    if len(widths) > 1:
        (one, first), (other, second) = list(widths.items())[:2]
        raise ValueError(
            f"{path} has {one} columns in line {first} and {other} in line {second}. Columns go by "
            "their place, so give every link all of them, and leave no cell empty."
        )
    tail, head, capacity, _, time, b, power = np.array(rows).T
    edges = [(int(u), int(v)) for u, v in zip(tail, head, strict=True)]
    return Links(edges, capacity, time, b, power, first_thru_node)


def _lines(path: Path) -> list[str]:
    if path.stat().st_size > _LARGEST_FILE:
        raise ValueError(f"{path} is past the limit of {_LARGEST_FILE >> 20} MiB for a network.")
    # Only comments hold more than ASCII, so their encoding does not matter.
    return path.read_text("utf-8-sig", "replace").split("\n")


def _whole(path: Path, tags: dict[str, str], tag: str) -> int:
    if not (value := tags.get(tag, "1")).isdecimal():
        raise ValueError(f"{path}: <{tag}> must be followed by a whole number, got {value!r}.")
    return int(value)


def _link(cells: list[str], where: str) -> list[float]:
    if len(cells) < len(_COLUMNS):
        raise ValueError(
            f"{where} has {len(cells)} columns, and a link needs at least {', '.join(_COLUMNS)}, "
            "separated by tabs or spaces. Start a comment with ~."
        )
    values = []
    for name, cell in zip(_COLUMNS, cells, strict=False):
        try:
            value = float(cell)
        except ValueError:
            value = np.nan
        is_node = name.endswith("node")
        is_closed = name == "free_flow_time" and value == np.inf
        if not (0 <= value < np.inf or is_closed) or (is_node and value % 1):
            raise ValueError(
                f"{where}: {name} must be a {'whole' if is_node else 'finite'} number of at least "
                f"0, got {cell!r}." + " Write decimals with a point." * ("," in cell)
            )
        values.append(value)
    return values
