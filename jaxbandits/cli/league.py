"""What `jaxbandits league` reads and writes."""

import importlib.util
import inspect
import io
import sys
from pathlib import Path

from jaxbandits.experiments.ownership import refuse_unmarked
from jaxbandits.leagues.standings import MARK, League
from jaxbandits.learners import FromNumPy, Learner
from jaxbandits.results import tables
from jaxbandits.support import disk, text

FILES = "league.md", "league.tex", "league.csv", "league.png", "league.pdf"
_FORMATS = {".md": "markdown", ".tex": "latex"}


def learner_in(given: str) -> dict[str, Learner]:
    """By its name. "file.py:Name" may be a learner, its class, or a plain Python class."""
    file, _, name = given.rpartition(":")
    if not (file.endswith(".py") and name):
        raise ValueError(f"The learner must be written as my_learner.py:MyLearner; got {given!r}.")
    if not (path := Path(file).expanduser().resolve()).is_file():
        raise ValueError(f"There is no file {file}.")
    sys.path.append(str(path.parent))  # for its own imports; last, so that it shadows nothing
    spec = importlib.util.spec_from_file_location("league_entrant", path)
    assert spec is not None and spec.loader is not None  # noqa: PT018
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if (found := getattr(module, name, None)) is None:
        known = [key for key, one in vars(module).items() if hasattr(one, "act")]
        raise ValueError(f"{file} defines no {name}. {text.nearest(name, known)}")
    if not hasattr(found, "act"):
        raise ValueError(f"{name} is no learner: it has no method act.")
    if not isinstance(found, type):
        return {name: found}
    is_plain = not issubclass(found, Learner)
    try:
        inspect.signature(found).bind(*[None] * 2 * is_plain)
    except TypeError as error:
        made = f"jb.learners.FromNumPy({name}, ...)" if is_plain else f"{name}(...)"
        raise ValueError(
            f"{name} cannot be made: {error}. Give that a default, or add the line mine = {made} "
            f"to the file, and enter {file}:mine."
        ) from None
    return {name: FromNumPy(found) if is_plain else found()}


def claim(folder: Path) -> None:
    """Before any work is done, refuse a folder that cannot take the files."""
    folder.mkdir(parents=True, exist_ok=True)
    if disk.is_read_only(folder):
        raise ValueError(f"{folder} is read-only. Choose another folder with --out.")
    refuse_unmarked({folder / name: MARK.encode() for name in FILES})


def write(league: League, folder: Path) -> None:
    import matplotlib

    matplotlib.use("agg")
    from jaxbandits.plots import style

    with matplotlib.rc_context(style.PAPER_LOOK):
        figure = league.plot()
        for path in map(folder.joinpath, FILES):
            if path.suffix in _FORMATS:
                disk.write_bytes(path, league.table(_FORMATS[path.suffix]).encode())  # type: ignore[arg-type]
            elif path.suffix == ".csv":
                rows = league.details().reset_index().assign(source=league.title)
                disk.write_bytes(path, tables.render(rows, "csv").encode())
            else:
                figure.savefig(
                    image := io.BytesIO(), format=path.suffix[1:], metadata={"Creator": MARK}
                )
                disk.write_bytes(path, image.getvalue())
