"""Maths in labels, legends, and the learners' looks."""

import itertools

import numpy as np
import pytest
from matplotlib import pyplot

import jaxbandits as jb
from jaxbandits.plots import Math
from jaxbandits.results.records import Manifest, Record, Run
from tests.helpers import L, cell, quick_and_long, run

ETA = Math(r"50% of $\eta = t^{-1/2}$ & \$5")


def made_up(labels, environments=(None,)):
    """Curves that fan out from the middle, and so leave no corner free if there are many."""
    rounds, parts, records = np.arange(1, 51), {}, []
    for name in environments:
        runs = [Run(label, {}, {}, [], None, None, "") for label in labels]
        provenance = dict.fromkeys(
            ["precision", "traces", "history", "final_states", "versions", "device"]
        )
        parts[name] = Manifest(runs, np.arange(2), rounds, provenance)
        for i in range(len(labels)):
            records.append(record := Record(2))
            record.array("readings/regret", (50,), float)[:] = (i + 1) * rounds**0.5 + [[0], [0.1]]
            record.reached[:] = 50
    return jb.Result(Manifest.joined(parts), records)


def test_maths_is_drawn_and_typeset_only_where_it_is_asked_for():
    result = made_up([ETA, "$x^{$"], [Math(r"$\Delta$"), "$a$"])
    assert r"50\% of $\eta = t^{-1/2}$ \& \$5 &" in result.table()
    assert r"Learner & $\Delta$ & \$a\$ \\" in result.table()
    assert r"| 50% of $\eta = t^{-1/2}$ \& \$5 |" in result.table("markdown")
    figure, one = result.plot(), result["$a$"]
    scaling = jb.plots.scaling(jb.Result.scaling({1: one, 2: one}), "T")
    for texts in (
        figure.legends[0].get_texts(),
        [ax.title for ax in figure.axes],
        one.boxplot().get_xticklabels(),
        jb.plots.curves(one.by_run()).get_legend().get_texts(),
        scaling.get_legend().get_texts(),
    ):
        assert [text.get_parse_math() for text in texts] == [True, False]


@pytest.mark.parametrize(
    ("label", "message"),
    [(r"$\nonsense$", "cannot draw"), ("$5", "unpaired"), ("$\beta$", "raw string")],
)
def test_faulty_maths_is_refused_at_once(label, message):
    with pytest.raises(ValueError, match=message):
        Math(label)


def legends_of(figure):
    return [*figure.legends, *filter(None, (ax.get_legend() for ax in figure.axes))]


CASES = [(count, how) for count in (2, 8, 31) for how in ("alone", "panels", "own axes")]


@pytest.mark.parametrize("case", quick_and_long(CASES, (2, "alone"), (31, "alone")), ids=str)
def test_a_legend_neither_covers_nor_squeezes_the_curves(case, tmp_path):
    count, how = case
    labels = [f"Learner {i}" for i in range(count - 1)] + [Math("A long name, " * 5 + r"$\eta$")]
    result = made_up(labels, ["a", "b", "c"] if how == "panels" else [None])
    figure = result.plot(ax=pyplot.subplots()[1] if how == "own axes" else None).figure
    for _ in range(3):  # as drawn, as saved, and as saved again
        figure.draw_without_rendering()
        (legend,) = legends_of(figure)
        box = legend.get_window_extent()
        assert len(legend.get_texts()) == count
        assert figure.bbox.padded(1).count_contains(box.corners()) == 4
        for ax in figure.axes:
            assert ax.bbox.height / figure.dpi > 1.3
            assert ax.bbox.width * len(figure.axes) > 0.7 * figure.bbox.width
            assert not box.overlaps(ax.xaxis.get_tightbbox())
            for line in ax.lines:
                assert not box.count_contains(ax.transData.transform(line.get_xydata()))
        jb.plots.save(figure, tmp_path / "figure.png")
    assert figure.get_figheight() < 8


def test_a_few_entries_leave_the_size_as_asked(tmp_path):
    jb.plots.save(ax := made_up(["a", "b"]).plot(), tmp_path / "figure.pdf", 4, 3)
    assert ax.figure.get_size_inches().tolist() == [4, 3]


def test_many_boxes_have_room_for_their_labels(tmp_path):
    jb.plots.save(ax := made_up([f"L{i}" for i in range(31)]).boxplot(), tmp_path / "boxes.png")
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert [a.y0 >= b.y1 for a, b in itertools.pairwise(boxes)] == [True] * 30


def test_greek_in_a_plain_label_is_spelt_for_latex():
    assert r"$\varepsilon$-greedy, $\Delta$ $\leq$ 1 &" in made_up(["ε-greedy, Δ ≤ 1"]).table()


def looks(ax):
    return {x.get_label(): (x.get_color(), x.get_linestyle(), x.get_marker()) for x in ax.lines}


def test_a_look_follows_the_place_of_its_label_and_no_two_are_alike_in_grey():
    labels = [f"Learner {i}" for i in range(44)]
    whole, later = looks(made_up(labels).plot()), looks(made_up(labels[6:2:-1]).plot())
    assert len({look[1:] for look in whole.values()}) == 44
    assert list(later.values()) == list(whole.values())[:4]
    assert [len(set(kind)) for kind in zip(*later.values(), strict=True)] == [4, 4, 4]
    ordered = looks(made_up(["y", "x", "z"]).plot(order=["w", "x"]))
    assert ordered["x"] == ("#D55E00", "--", "s")
    assert [ordered[label] for label in "xyz"] == list(whole.values())[1:4]


def test_a_second_plot_on_the_same_axes_takes_further_looks():
    ax = made_up(["b"]).plot(ax=made_up(["a"]).plot())
    assert looks(ax) == looks(made_up(["a", "b"]).plot())


def test_two_plots_side_by_side_each_keep_their_legend():
    figure, axes = pyplot.subplots(1, 2)
    for ax, count in zip(axes, (31, 2), strict=True):
        made_up([f"A learner with a long name, {i}" for i in range(count)]).plot(ax=ax)
    figure.draw_without_rendering()
    left, right = (ax.get_legend().get_window_extent() for ax in axes)
    assert not left.overlaps(right)
    for ax, box in zip(axes, (left, right), strict=True):
        assert figure.bbox.count_contains(box.corners()) == 4
        assert box.y1 <= ax.xaxis.get_tightbbox().y0


def test_a_bound_names_its_theorem_once_for_a_grid():
    result = run(cell(3, 1, 3, 1), {ETA: jb.grid(L.CO2FTRL(), eta=[0.1, 0.2])})
    texts = result.plot(bounds=True).get_legend().get_texts()
    (bound,) = (" ".join(one.get_text().split()) for one in texts if "bound" in one.get_text())
    assert bound == f"{ETA}: bound of Zierahn et al., Theorem 16, for the theorem's own tuning"
    assert all(one.get_parse_math() for one in texts)
