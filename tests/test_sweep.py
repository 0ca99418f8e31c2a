"""`jb.sweep`: its dimensions, its horizons and its plot."""

import numpy as np
import pytest

import jaxbandits as jb
from tests.helpers import L, plain, run

GAPS, HORIZONS = [0.4, 0.1, 0.2], [300, 100]


def arms(gap):
    return jb.instances.bernoulli_arms([0.3 + gap, 0.3])


def swept(learners, **options):
    return run(jb.sweep(arms, gap=GAPS, horizon=HORIZONS), learners, None, 8, **options)


def test_each_point_gives_the_numbers_of_its_own_run_and_none_compiles(compiles):
    alone = run(arms(0.1), L.Exp3(), 100, 8)
    compiles.clear()
    result = swept(L.Exp3())
    assert "kernel" not in compiles
    assert result.regret.dims == ("gap", "horizon", "learner", "seed", "round")
    assert result.regret.gap.values.tolist() == GAPS
    curve = result.regret.sel(gap=0.1, horizon=100)
    np.testing.assert_array_equal(curve.dropna("round"), alone.regret)
    np.testing.assert_array_equal(result.final().sel(gap=0.1, horizon=100), alone.regret[..., -1])
    assert result.summary().loc[(0.1, 100, "Exp3")].equals(alone.summary().loc["Exp3"])
    assert not result.partial
    assert "at each horizon" in repr(result)


def test_a_sweep_is_saved_stored_and_tuned_at_each_horizon(tmp_path):
    result = swept(jb.search(L.UCB(), 5), store=tmp_path / "store")
    result.save(tmp_path / "result.npz")
    for path in "store", "result.npz":
        assert jb.Result.load(tmp_path / path).regret.identical(result.regret)
    best, one = result.best(), result["gap=0.2, horizon=100"].best()
    assert best.final().shape == (3, 2, 1, 8)
    np.testing.assert_array_equal(one.final(), best.final().sel(gap=0.2, horizon=100))


def test_the_horizon_goes_to_a_function_that_takes_it():
    envs = jb.sweep(jb.instances.switch, horizon=[30, 60])
    result = run(envs, L.BestPolicy(), None, 2)
    np.testing.assert_allclose(result.final("dynamic_regret").mean("seed")[:, 0], [5, 10])


def test_a_swept_name_may_be_that_of_a_hyperparameter():
    envs = jb.sweep(lambda noise: jb.instances.gaussian_arms([0, 1], noise), noise=[1, 2])
    table = run(envs, L.UCB()).summary().reset_index()
    assert table.noise.tolist() == table.noise_.tolist() == [1, 2]


class Worse(L.Wrapper):
    def act(self, problem, state, round):
        return L.Decision(problem.actions.minimise(np.array([0.0, 1.0])))


def test_the_plot_draws_a_metric_against_any_dimension():
    result = swept({"Worse": Worse(L.Uniform()), "Best": L.BestPolicy()})
    figure = result.plot_sweep()
    assert [ax.get_title() for ax in figure.axes] == ["horizon=300", "horizon=100"]
    np.testing.assert_allclose(
        figure.axes[1].lines[0].get_xydata(), [[0.1, 10], [0.2, 20], [0.4, 40]], 1e-5
    )
    ax = result.plot_sweep("horizon", log=True).axes[0]
    assert [line.get_label() for line in ax.lines] == ["Worse (slope 1.00)", "Best"]
    assert ax.get_ylim()[0] <= 0
    assert len(result.plot_sweep("gap", "loss", learners=["Best"]).axes[0].lines) == 1


def test_text_values_keep_their_order_and_stay_text():
    envs = jb.sweep(lambda kind: plain(0.0, len(kind) / 10), kind=["z$_$", "a"])
    ticks = run(envs, L.Uniform()).plot_sweep().get_xticklabels()
    assert [(one.get_text(), one.get_parse_math()) for one in ticks] == [("z$_$", 0), ("a", 0)]


def test_logarithmic_axes_show_regrets_below_zero():
    results = {
        T: run(jb.instances.switch(T), L.DiscountedLinUCB(0.9, 0.05), T) for T in (600, 1200)
    }
    table = jb.Result.scaling(results)
    assert (table["mean"] < 0).all()
    for ax in jb.plots.scaling(table, "T"), results[1200].plot(log=True):
        drawn = ax.transData.transform(ax.lines[0].get_xydata())
        assert all(ax.bbox.contains(*point) for point in drawn)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: jb.sweep(arms), "at least one parameter"),
        (lambda: jb.sweep(arms, gap=0.1), "gap must be a list"),
        (lambda: jb.sweep(arms, gapp=[0.1]), "cannot be called with gapp"),
        (lambda: jb.sweep(arms(0.1), gap=[0.1]), "make must be a function"),
        (lambda: jb.sweep(arms, gap=[0.1, 0.9]), r"env\['gap=0.9'\]"),
        (lambda: jb.sweep(arms, gap=[0.1, 0.1000000001]), "six digits"),
        (lambda: jb.sweep(arms, gap=np.arange(501)), "past the limit of 500"),
        (lambda: run(arms(0.1), L.UCB(), None), "number of rounds once"),
        (lambda: run(jb.sweep(arms(0.1), horizon=[5]), L.UCB(), 5), "number of rounds once"),
        (lambda: run(jb.sweep(lambda seed: arms(0.1), seed=[1]), L.UCB()), "sweep's seed has"),
        (lambda: run(arms(0.1), L.UCB()).plot_sweep(), "needs a sweep"),
        (lambda: swept(L.UCB()).plot_sweep("gaps"), "no dimension 'gaps'"),
        (lambda: swept(jb.search(L.UCB(), 2)).plot_sweep(), r"result.best\(\)"),
    ],
)
def test_bad_sweeps_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_all_that_a_result_keeps_has_the_sweeps_dimensions():
    result = swept(L.EmpiricalBest(L.Exp3()), traces=True, history=True)
    for kept in result.traces, result.history, result.by_run(), result.metrics["error"]:
        assert (kept.sizes["gap"], kept.sizes["horizon"]) == (3, 2)
    assert [ax.lines[0].get_xdata()[0] for ax in jb.plots.errors([result]).axes] == HORIZONS * 3
