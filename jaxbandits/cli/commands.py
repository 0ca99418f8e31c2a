"""The subcommands and their options."""

import contextlib
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import loky
import typer
from rich.table import Table
from typer.core import TyperGroup

from jaxbandits import experiments, leagues
from jaxbandits.cli import league as league_files
from jaxbandits.cli import terminal
from jaxbandits.cli.terminal import console
from jaxbandits.engine import choice, devices
from jaxbandits.engine.base import Unsupported
from jaxbandits.engine.llvm import cache as kernel_cache
from jaxbandits.experiments import files
from jaxbandits.experiments.cost import cost
from jaxbandits.experiments.outline import Outline
from jaxbandits.experiments.ownership import refuse_others_files
from jaxbandits.leagues.entering import SUITES
from jaxbandits.result import Result
from jaxbandits.results.store import Store
from jaxbandits.runner.placement import Placement
from jaxbandits.support import checks, text

if TYPE_CHECKING:
    from jaxbandits.experiments.report import Report


class _Commands(TyperGroup):
    def main(self, *arguments: Any, **options: Any) -> Any:
        terminal.accept_any_text()  # here, because --help and usage errors precede any callback
        return super().main(*arguments, **options)


app = typer.Typer(
    cls=_Commands, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)

NameOrFile = Annotated[str, typer.Argument(help="A bundled experiment, or a TOML file.")]
Horizon = Annotated[int | None, typer.Option(help="Replaces the file's horizons.")]
Seeds = Annotated[int | None, typer.Option(help="Replaces the file's seeds.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Cores to use.", show_default="all cores")]


@app.callback()
def main() -> None:
    """Simulate linear contextual and combinatorial bandits."""
    warnings.showwarning = lambda message, *_, **__: typer.echo(f"Warning: {message}", err=True)


@app.command()
def run(
    name_or_file: NameOrFile,
    out: Annotated[
        Path | None,
        typer.Option(help="The folder for the report and the store.", show_default="results/NAME"),
    ] = None,
    horizon: Horizon = None,
    seeds: Seeds = None,
    workers: Workers = None,
    dask: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.")
    ] = None,
    shard: Annotated[
        str | None, typer.Option(metavar="I/N", help="Run only share I of N, counted from 0.")
    ] = None,
    cache_dir: Annotated[
        Path | None,
        typer.Option(
            help="Where compiled kernels are kept.",
            show_default=f"${kernel_cache.VARIABLE}, or the user's cache",
        ),
    ] = None,
    cache: Annotated[bool, typer.Option(help="Whether to keep them.")] = True,
    engine: Annotated[
        str, typer.Option(metavar="auto|kernel|xla", help="What computes the runs.")
    ] = "auto",
    device: Annotated[
        str, typer.Option(metavar="auto|cpu|gpu", help="Where they are computed.")
    ] = "auto",
) -> None:
    """Run an experiment, or resume it, and write its tables and figures."""
    with _plain_errors(), contextlib.ExitStack() as stack:
        _keep_kernels(cache, cache_dir)
        store = Store(out or Path("results") / text.for_file_name(Path(name_or_file).stem))
        wanted = choice.checked(engine), devices.checked(device)
        placement = Placement(workers, None, store, _shard(shard), None, *wanted)
        # Dask's workers may have a GPU that this machine lacks.
        (placement if dask is None else placement._replace(device="auto")).check()
        experiment = experiments.load(name_or_file, horizon=horizon, seeds=seeds)
        for about in dict.fromkeys(stages.final.env.about for stages in experiment.stages):
            console.print(about, end="\n" * bool(about))
        _claim_folder(store, experiment.outline)
        if dask is not None:
            placement = placement._replace(executor=stack.enter_context(_dask_client(dask)))
        results = experiment.run(placement)
        for cell, result in zip(experiment.outline.cells, results, strict=True):
            for message in result.failures() + result.cautions():
                console.print(f"{cell.name}, {cell.tuning} tuning, {message}", style="red")
        if shard is not None:
            _end_shard(shard, experiment.outline, results)
        elif _report(store, experiment.outline, experiment.results).partial:
            raise ValueError(
                "Some tasks failed, so the report is partial. Fix the cause and run again."
            )


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(help="The --out folder of a run, finished or not.")],
    file: Annotated[
        str | None,
        typer.Option(help="Take the figures and the baseline from this experiment file."),
    ] = None,
) -> None:
    """Draw a report again from what is stored, running and importing nothing."""
    with _plain_errors():
        store = Store(folder)
        outline = Outline.load(store.folder)
        if file is not None:
            given = files.read(files.located(file))
            taken = {"figures": given.figures, "baseline": given.baseline}
            outline.file = outline.file.model_copy(update=taken)
            outline.check()
            if not store.read_only:
                refuse_others_files(store, outline)
        _report(store, outline, {})


@app.command()
def estimate(
    name_or_file: NameOrFile, horizon: Horizon = None, seeds: Seeds = None, workers: Workers = None
) -> None:
    """Check an experiment, and estimate its time and memory from a few of its rounds."""
    with _plain_errors():
        count = workers or loky.cpu_count()
        found = cost(experiments.load(name_or_file, horizon=horizon, seeds=seeds), count)
    console.print(
        f"{found.runs:,} runs of {found.programs:,} compiled programs; {found.seed_rounds:,} "
        "rounds over all seeds."
    )
    console.print(
        f"On {count} CPU workers: about {text.duration(found.seconds)} and "
        f"{found.bytes / 2**30:.1f} GiB. These may be off by a factor of two."
    )


@app.command()
def league(
    learner: Annotated[
        str | None,
        typer.Argument(
            metavar="[FILE.py:NAME]",
            help="Your learner or its class. Without it, the built-in learners alone are shown.",
        ),
    ] = None,
    suite: Annotated[str, typer.Option(help=f"One of {', '.join(SUITES)}.")] = "arms",
    problem: Annotated[
        list[str] | None, typer.Option(help="Play only this problem. It may be given repeatedly.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            help="The folder for the tables and figures.", show_default="results/league-SUITE"
        ),
    ] = None,
    workers: Workers = None,
) -> None:
    """Tune your learner on a suite of problems, and rank it among the built-in learners."""
    with _plain_errors():
        folder = out or Path("results") / f"league-{checks.one_of('--suite', suite, SUITES)}"
        entrant = None if learner is None else league_files.learner_in(learner)
        league_files.claim(folder)
        standings = leagues.league(entrant, suite, problems=problem or None, workers=workers)
        typer.echo(standings)
        league_files.write(standings, folder)
    console.print(f"\nWrote {', '.join(league_files.FILES)} in {folder}")


@app.command("list")
def list_bundled() -> None:
    """List the bundled experiments."""
    table = Table(box=None, show_header=False)
    for name, path in experiments.bundled().items():
        table.add_row(name, files.read(path).title)
    console.print(table)


@app.command()
def new(
    path: Annotated[Path, typer.Argument(help="The file to write.")] = Path("experiment.toml"),
    like: Annotated[str, typer.Option(help="The bundled experiment to start from.")] = "starter",
) -> None:
    """Write an experiment file to edit."""
    with _plain_errors():
        if path.exists():
            raise ValueError(f"{path} exists already. Choose another name.")
        path.write_bytes(files.located(like).read_bytes())
    console.print(f"Wrote {path}. Edit it, then: jaxbandits run {path}")


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, Unsupported) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from None
    except KeyboardInterrupt:
        raise typer.Exit(130) from None


def _keep_kernels(wanted: bool, folder: Path | None) -> None:
    """Through the environment, which worker processes inherit."""
    if not wanted:
        os.environ[kernel_cache.VARIABLE] = kernel_cache.OFF
    elif folder is not None:
        os.environ[kernel_cache.VARIABLE] = str(folder.expanduser().resolve())


def _shard(given: str | None) -> tuple[int, int] | None:
    if given is None:
        return None
    if not (match := re.fullmatch(r"(\d+)/(\d+)", given)):
        raise ValueError(f"--shard must be written I/N, as in 0/8; got {given!r}.")
    return int(match[1]), int(match[2])


def _dask_client(address: str) -> Any:
    try:
        from dask.distributed import Client
    except ImportError:
        raise ValueError('--dask needs the extra "dask": install jaxbandits[dask].') from None
    return Client(address)


def _claim_folder(store: Store, outline: Outline) -> None:
    """Refuse to replace another program's files, and say so before replacing another report."""
    if store.read_only:
        return
    earlier = refuse_others_files(store, outline)
    if earlier is not None and earlier.file != outline.file:
        console.print(
            f"{store.folder} holds a run with other settings. Its report will be replaced; its "
            "results stay in the store, and running those settings again restores it."
        )


def _end_shard(shard: str, outline: Outline, results: list[Result]) -> None:
    if any(result.errors for result in results):
        raise ValueError(f"Some tasks of shard {shard} failed. Fix the cause and run it again.")
    if outline.cells[0].study is None:
        console.print(
            f"Shard {shard} has ended its share of this stage of the search. When all have, run "
            "the shards again for the next stage."
        )
    else:
        console.print(
            f"Shard {shard} has ended. When all have, run once more without --shard for the report."
        )


def _report(store: Store, outline: Outline, at_hand: dict[str | None, Result]) -> "Report":
    from jaxbandits.experiments.report import Report  # loads matplotlib

    drawn = Report(store.folder, outline, at_hand)
    _show(drawn)
    if store.read_only:
        console.print(
            f"{store.folder} is read-only, so nothing was written. Its tables and figures may be "
            "those of other settings."
        )
    else:
        written = ", ".join(path.name for path in drawn.write())
        console.print(f"Wrote {'a partial report: ' * drawn.partial}{written} in {store.folder}")
    return drawn


def _show(drawn: "Report") -> None:
    file = drawn.outline.file
    gridded = (axis for one in drawn.searches if one for run in one.runs for axis in run.point)
    hyperparameters = dict.fromkeys(["eta", "gamma", *gridded])
    for cell, result in zip(drawn.outline.cells, drawn.results, strict=True):
        if result is not None:
            rule = f"; {cell.tuning} tuning" * (file.tunings != ["theory"])
            title = f"{cell.name}{rule}; T = {result.rounds[-1]:,}"
            summary, is_rate = result.summary(file.metric), file.metric in result._parts[None].rates
            terminal.show_regrets(title, summary, hyperparameters, file.metric, is_rate)
    if any(run.notes for result in drawn.results if result for run in result.runs):
        console.print("\n* The problem breaks an assumption of its theorem: see summary.csv.")
    if edges := list(drawn.edges()):
        heading = "\nThese best points are at an end of their grids. A wider grid may do better:"
        console.print("\n  ".join([heading, *edges]))
