"""Statistics, grids, tables and plots."""

import io
import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import jaxbandits as jb
from jaxbandits.results.records import Manifest, Record, Run
from tests.helpers import L, cell, finals, run

ENV = cell(3, 1, 3, 1, good=0.1)
AWKWARD = ["_a_b", "50% & $x^{$", "=SUM(A1)", "[a|b]/c"]


@pytest.fixture(scope="module")
def pair():
    return run(ENV, [L.CO2FTRL(), L.Uniform()], 2000, traces=True, final_states=True)


@pytest.fixture(scope="module")
def gridded():
    return run(
        ENV,
        {
            "grid": jb.grid(L.CO2FTRL(), eta=[0.001, 0.03, 10], gamma=[0.01, 0.5]),
            "plain": L.Uniform(),
        },
        2000,
    )


def test_summary_and_paired_differences_match_scipy(pair):
    (ours, uniform), row = finals(pair), pair.summary(confidence=0.9).loc["CO2-FTRL"]
    assert pair.regret.dims == ("learner", "seed", "round")
    assert_allclose([row.ci_low, row.ci_high], stats.ttest_1samp(ours, 0).confidence_interval(0.9))
    assert_allclose(
        [row.q25, row["median"], row["std"]], [*np.percentile(ours, [25, 50]), ours.std(ddof=1)]
    )
    assert_allclose(pair.summary().exponent["Uniform"], 1, atol=0.02)
    assert row.eta == L.CO2FTRL().resolve(ENV.problem(2000)).eta
    paired = pair.compare("Uniform").loc["CO2-FTRL"]
    assert_allclose(
        [paired.ci_low, paired.ci_high], stats.ttest_rel(ours, uniform).confidence_interval()
    )
    assert paired.significant


def test_traces_and_bounds_plot(pair):
    assert_allclose(
        pair.traces.gamma.sel(learner="CO2-FTRL"), pair.runs[0].hyperparameters["gamma"]
    )
    assert [line.get_label() for line in pair.plot("gamma").lines] == ["CO2-FTRL"]
    eta, gamma, t = *(pair.runs[0].hyperparameters[name] for name in ("eta", "gamma")), pair.rounds
    theorem_16 = 2 * (1 + np.log(3)) / eta + 27 * eta * t + 2 * gamma * t + 2 * 3**0.5 * t / 2000
    assert_allclose(pair.plot(bounds=True, log=True).lines[1].get_ydata(), theorem_16)


def test_a_grid_is_further_dimensions_on_shared_draws(gridded):
    assert gridded.regret.dims == ("learner", "eta", "gamma", "seed", "round")
    assert_array_equal(
        gridded.regret.sel(learner="grid", eta=0.03, gamma=0.5),
        run(ENV, L.CO2FTRL(0.03, 0.5), 2000).regret[0],
    )
    assert_array_equal(
        gridded.regret.sel(learner="plain", eta=10, gamma=0.01),
        gridded.regret.sel(learner="plain", eta=0.03, gamma=0.5),
    )
    means = gridded.regret.sel(learner="grid", round=2000).mean("seed")
    assert_allclose(gridded.heatmap().images[0].get_array(), means.T)
    assert_allclose(gridded.sensitivity("eta").lines[0].get_ydata(), means.min("gamma"))


def test_the_best_point_is_reported_on_fresh_seeds(gridded):
    best = gridded.best()
    assert not set(best.seeds) & set(gridded.seeds)
    assert_array_equal(
        best.regret.sel(learner="grid"), run(ENV, L.CO2FTRL(0.03, 0.01), 2000, best.seeds).regret[0]
    )
    with pytest.raises(ValueError, match="must be fresh"):
        gridded.best([3, 99])


def searched(regret, **axes):
    """A result whose two seeds both end at `regret(**point)`, or at the pair that it gives."""
    points = [dict(zip(axes, one, strict=True)) for one in itertools.product(*axes.values())]
    records = [Record(2) for _ in points]
    for point, record in zip(points, records, strict=True):
        record.array("readings/regret", (1,), float)[:, 0] = regret(**point)
        record.reached[:] = 1
    runs = [Run("g", point, point, [], None, None, "") for point in points]
    manifest = Manifest(runs, np.arange(2), np.array([1]), {})
    return jb.Result(manifest, records, lambda chosen, seeds: [points[i] for i in chosen])


@pytest.mark.parametrize(
    ("values", "best", "is_edge"),
    [
        ([1, 2, 3], 1, True),
        ([0.1, 0.3, 0.2], 0.3, True),
        ([0, 1, 2], 2, True),
        ([-2, -1, 0], 0, True),
        ([2, 1, 3], 2, False),
        ([0, 1, 2], 0, False),
        ([1, 2, np.inf], np.inf, False),
        ([1, 2], 1, False),
        (["a", "b", "c"], "a", False),
        ([1, 2, 3], "all tie", False),
    ],
)
def test_best_warns_where_a_grid_could_be_wider(values, best, is_edge, recwarn):
    searched(lambda a, b: (a != best) + abs(b - 5), a=values, b=[4, 5, 6]).best()
    said = [str(one.message) for one in recwarn if one.category is jb.RunWarning]
    assert [one.partition(":")[0] for one in said] == [f"g, a = {best}"] * is_edge
    assert all("edge" in one and "widen" in one for one in said)


def test_each_mean_is_in_its_own_cell_of_a_heat_map():
    result = searched(lambda a, b, c: 100 * a + 10 * b + c, a=[3, 1, 2], b=[5, 4], c=[2, 1])
    ax = result.heatmap()
    assert ax.images[0].get_array().tolist() == [[141, 241, 341], [151, 251, 351]]
    labels = [label.get_text() for label in ax.get_xticklabels() + ax.get_yticklabels()]
    assert (ax.get_xlabel(), ax.get_ylabel(), labels) == ("a", "b", list("12345"))
    assert result.sensitivity("a").lines[0].get_xydata().tolist() == [[1, 141], [2, 241], [3, 341]]


def test_the_star_is_the_point_that_best_takes():
    result = searched(lambda a, b: [0, np.nan] if a == 1 else a + b, a=[1, 2], b=[1, 2])
    assert result.best() == [{"a": 2, "b": 1}]
    assert result.heatmap().lines[0].get_xydata().tolist() == [[1, 0]]
    assert not searched(lambda a, b: np.nan, a=[1, 2], b=[1, 2]).heatmap().lines


def test_nested_hyperparameters_share_one_program(compiles):
    learner = L.OnePerContext(L.NCFTRL(estimator=jb.estimators.MGR()))
    run(ENV, learner, 50)
    compiles.clear()
    result = run(ENV, jb.grid(learner, base__eta=[0.1, 0.2], steps=[1, 100]), 50)
    assert not compiles
    assert result.summary()[["eta", "steps"]].values.tolist() == [
        [0.1, 1],
        [0.1, 100],
        [0.2, 1],
        [0.2, 100],
    ]


def test_scaling_finds_the_exponent_of_uniform_play():
    table = jb.Result.scaling({T: run(ENV, L.Uniform(), T) for T in (500, 2000, 8000)})
    assert_allclose(table.exponent, 1, atol=0.02)
    assert jb.plots.scaling(table, "T").lines[0].get_label().startswith("Uniform (slope ")


def test_labels_stay_text(tmp_path):
    result = run(ENV, dict.fromkeys(AWKWARD, L.Uniform()))
    latex = result.table("latex", baseline="_a_b")
    assert all(
        part in latex
        for part in [
            r"\_a\_b &",
            r"50\% \& \$x\textasciicircum{}\{\$",
            r"{[}a\textbar{}b]/c",
            r"$\pm$",
        ]
    )
    assert r"| \[a\|b\]/c |" in result.table("markdown")
    assert list(pd.read_csv(io.StringIO(result.table("csv"))).Learner) == [
        *AWKWARD[:2],
        "'=SUM(A1)",
        AWKWARD[3],
    ]
    for ax in (result.boxplot(), result.plot(band="quantiles")):
        jb.plots.save(ax, tmp_path / "figure.pdf")
    assert [entry.get_text() for entry in ax.get_legend().get_texts()] == AWKWARD
    pdf = (tmp_path / "figure.pdf").read_bytes()
    assert b"/MediaBox [ 0 0 234 " in pdf
    assert b"/Type3" not in pdf


def test_a_result_saves_and_loads_whole(tmp_path):
    learners = {"a/b": jb.grid(L.FTRLLC(), scale=[0.1, 1]), "c": L.CO2FTRL()}
    result = run(ENV, learners, 30, 4, traces=True, history=True, final_states=True)
    result.save(tmp_path / "result.npz")
    loaded = jb.Result.load(tmp_path / "result.npz")
    for name in ("regret", "hindsight_regret", "loss", "traces", "history"):
        assert getattr(loaded, name).identical(getattr(result, name))
    assert loaded.summary().equals(result.summary())
    assert (loaded.runs, loaded.provenance) == (result.runs, result.provenance)
    np.testing.assert_equal(loaded.final_states, result.final_states)
    assert loaded.final_states["a/b (scale=0.1)"]["estimates"].shape == (4, 3, 3)
