"""What each kind of figure draws, and the files that it is saved in."""

import base64
import io
import itertools
import math
import os
import random
import re
import statistics
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from fontTools.ttLib import TTFont
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from PIL import Image
from scipy import stats
from support.figures import Drawn, write_csv, write_runs
from support.lab import require_programs
from support.paper import finished_study
from support.settling import settling
from support.tuning import XS, tuned

import gen_sweep.launcher as gs
from gen_sweep.launcher.metrics.curves import Curve
from gen_sweep.launcher.results import intervals

approx = pytest.approx
MEANS = "method,task,mean,std,n"


@pytest.fixture
def saved(here, monkeypatch):
    """The figures that have been saved so far."""
    figures = []
    savefig = Figure.savefig

    def record(figure, *arguments, **options):
        figures.append(figure)
        savefig(figure, *arguments, **options)

    monkeypatch.setattr(Figure, "savefig", record)
    return figures


@pytest.fixture
def draw(saved):
    def report(*sources, **options):
        gs.report(*sources, output="f.pdf", **options)
        return Drawn(saved[-1], Path("f.caption.tex").read_text().replace("\n", " "))

    return report


def three_seeds():
    """At step 10 the seeds have 1, 2 and 6, and at step 20 ten times that."""
    return write_csv(
        ("A", "t", seed, step, value * factor)
        for seed, value in enumerate([1, 2, 6])
        for step, factor in ((10, 1), (20, 10))
    )


def benchmark(tasks=("a", "b", "c"), methods=("A", "B"), scale=lambda task: 1):
    return write_csv(
        (method, task, seed, step, scale(task) * score_of(m, t, seed, step))
        for m, method in enumerate(methods)
        for t, task in enumerate(tasks)
        for seed in range(4)
        for step in (100_000, 200_000)
    )


def score_of(method, task, seed, step=200_000):
    return step / 200_000 * (10 + 3 * method + task**2 + (seed * 7 + task + method) % 5 + seed / 8)


@pytest.mark.parametrize(
    ("band", "edges", "words"),
    [
        (None, (3 - 7**0.5, 3 + 7**0.5), "standard deviation"),
        ("sem", (3 - (7 / 3) ** 0.5, 3 + (7 / 3) ** 0.5), "standard error"),
        ("ci", stats.t.interval(0.95, 2, 3, (7 / 3) ** 0.5), "Student"),
        ("range", (1, 6), "lowest seed"),
    ],
)
def test_each_band(draw, band, edges, words):
    drawn = draw(three_seeds(), band=band)
    assert drawn.points("A", "t") == ([10, 20], approx([3, 30]))
    first, second = drawn.band("t")  # our quantiles of Student's t have five digits
    assert [*first, *second] == approx([*edges, *(10 * edge for edge in edges)], rel=1e-4)
    assert words in drawn.caption and "3 seeds" in drawn.caption


def test_seeds_and_no_band(draw):
    drawn = draw(three_seeds(), band="none", seeds=True)
    [thin] = drawn.panel("t").collections
    assert [list(line[:, 1]) for line in thin.get_segments()] == [[1, 10], [2, 20], [6, 60]]
    assert "Bands" not in drawn.caption and "single seeds" in drawn.caption


@pytest.mark.parametrize("window", [1, 2, 5, 6, 100])
def test_smoothing_leaves_a_straight_line_where_it_is(window):
    line = Curve(range(9), [3.0 * step + 1 for step in range(9)])
    assert list(line.smoothed(window, 300).values) == approx(line.values)


def test_smoothing_weighs_as_many_values_as_asked():
    spike = Curve(range(9), [0, 0, 0, 0, 12, 0, 0, 0, 0])
    assert list(spike.smoothed(3, 300).values) == [0, 0, 0, 4, 4, 4, 0, 0, 0]
    assert list(spike.smoothed(4, 300).values) == [0, 0, 1.5, 3, 3, 3, 1.5, 0, 0]


def test_smoothing_leaves_no_spike_at_an_end():
    noisy = Curve(range(41), [10, 0] * 20 + [100])
    assert noisy.smoothed(21, 300).values[-1] < 30


def test_seeds_that_end_a_few_steps_apart_leave_no_ragged_end(draw):
    write_runs({"r/0": [0] * 100, "r/1": [10] * 98})
    [line] = draw("r/{seed}", metric="r").panel().lines
    assert set(line.get_ydata()) == {5}


def test_smoothing_sees_the_values_that_thinning_drops_and_changes_no_score(draw):
    # Thinning keeps every third value, and those are all 9.
    source = write_csv(("A", "t", 0, step, 9 * (step % 3 == 0)) for step in range(898))
    _, values = draw(source, smooth=3).points("A", "t")
    assert values[1:-1] == approx([3] * 198)
    assert gs.report(source, smooth=3, last=2, output="g.svg").groups[0].mean == 4.5
    _, values = draw(source, smooth=3, normalize={"t": (0, 6)}).points("A", "t")
    assert values[1] == approx(0.5)


def test_a_line_is_dotted_where_a_seed_has_ended(draw):
    write_runs({"r/0": [1, 2, 3, 4, 5], "r/1": [3, 4, 5, 6]})
    drawn = draw("r/{seed}", metric="r")
    dotted, solid = drawn.panel().lines
    assert list(dotted.get_ydata()) == [2, 3, 4, 5, 5] and math.isnan(solid.get_ydata()[-1])
    assert "dotted" in drawn.caption


def test_final_scores_and_published_means_are_level_lines_or_curves(draw):
    finals = write_csv([("F", "t", 0, 4), ("F", "t", 1, 8)], "f.csv", "method,task,seed,score")
    means = write_csv([("P", "t", 500, 6, 9)], "p.csv", MEANS)
    curve = write_csv([("C", "t", 5, 2, 4, 10), ("C", "t", 9, 4, 4, 20)], "c.csv", f"{MEANS},step")
    drawn = draw(three_seeds(), finals, means, curve, band="sem", smooth=3)
    for name, level in (("F", 6), ("P", 500)):
        line = drawn.line(name, "t")
        assert list(line.get_ydata()) == [level] * 2 and line.is_dashed()
        assert line.get_transform() is drawn.panel("t").get_yaxis_transform(which="grid")
    assert drawn.panel("t").get_ylim()[1] > 502 and drawn.panel("t").get_xlim()[0] > 9
    assert drawn.points("C", "t") == ([10, 20], [5, 9])
    assert drawn.band("t", 1) == [(4, 6), (7, 11)]
    assert "P and C are drawn as published" in drawn.caption


def test_wall_time_runs_along_the_axis(draw):
    rows = [{"r": n, "wall_time": 3600 * n * n} for n in (1, 2, 3)]
    write_runs({"r/fast/0": rows, "r/mute/0": [1, 2]})
    drawn = draw("r/{algo}/{seed}", metric="r", x="time", where="algo=fast")
    assert drawn.points("fast") == ([1, 4, 9], [1, 2, 3]) and "wall time (h)" in drawn.texts
    with pytest.raises(gs.SweepError, match=r"no wall time .* 1 job, such as r/mute/0/ of mute"):
        draw("r/{algo}/{seed}", metric="r", x="time")


def test_a_studys_outputs_do_not_share_a_reading_that_has_no_times(saved):
    write_runs({"r/0": [{"r": n, "wall_time": 7 * n} for n in (1, 2)]})
    outputs = {"a.svg": {"metric": "r"}, "b.svg": {"metric": "r", "x": "time"}}
    assert not gs.report(gs.Study(["r/{seed}"], outputs=outputs), metric="r").failures
    assert [list(f.axes[0].lines[0].get_xdata()) for f in saved] == [[10, 20], [7, 14]]


def test_the_curve_across_tasks_is_the_iqm_of_all_runs(draw):
    drawn = draw(benchmark(), plot="aggregate", shared_scale=True)
    iqm = stats.trim_mean([score_of(1, t, s) for t in range(3) for s in range(4)], 0.25)
    assert drawn.points("B") == ([100_000, 200_000], approx([iqm / 2, iqm]))
    table = gs.report("scores.csv", shared_scale=True).table.across_tasks.iqms["B"]
    assert drawn.band(number=1)[-1] == approx(table[1:])


@pytest.mark.parametrize("plot", ["aggregate", "intervals", "profile"])
def test_no_figure_across_tasks_depends_on_one_tasks_units(draw, plot):
    def numbers(drawn):
        lines = [line for axes in drawn.figure.axes for line in axes.lines]
        return [number for line in lines for number in line.get_xydata().flat]

    plain = numbers(draw(benchmark(), plot=plot))
    drawn = draw(benchmark(scale=lambda task: 1000 if task == "b" else 1), plot=plot)
    assert plain and numbers(drawn) == approx(plain) and "normalised" in drawn.caption


def test_tasks_of_different_lengths_meet_at_shares_of_their_length(draw):
    ends = {("A", "short"): 4, ("A", "long"): 4, ("B", "short"): 4, ("B", "long"): 2}
    sizes = {"short": 10, "long": 1000}
    source = write_csv(
        (method, task, 0, n * sizes[task], n + (task == "long"))
        for (method, task), end in ends.items()
        for n in range(1, end + 1)
    )
    drawn = draw(source, plot="aggregate", shared_scale=True)
    assert drawn.points("A") == ([25, 50, 75, 100], [1.5, 2.5, 3.5, 4.5])
    assert drawn.points("B") == ([25, 50], [1.5, 2.5])
    assert "% of each task's steps" in drawn.texts and "differ in length" in drawn.caption


def test_interval_plots(draw):
    bounds = dict.fromkeys("abc", (0, 16))
    drawn = draw(benchmark(), plot="intervals", normalize=bounds, baseline="A")
    runs = [[score_of(1, t, s) / 16 for s in range(4)] for t in range(3)]
    pooled = [run for task in runs for run in task]
    wins = [
        stats.mannwhitneyu(runs[t], [score_of(0, t, s) / 16 for s in range(4)]).statistic / 16
        for t in range(3)
    ]
    expected = {
        "Median": statistics.median(map(statistics.mean, runs)),
        "IQM": stats.trim_mean(pooled, 0.25),
        "Mean": statistics.mean(pooled),
        "Optimality gap": 1 - statistics.mean(min(run, 1) for run in pooled),
        "": statistics.mean(wins),
    }
    assert {title: drawn.points("B", title)[0][0] for title in expected} == approx(expected)

    variances = [statistics.variance(task) / 4 for task in runs]
    freedom = sum(variances) ** 2 / sum(variance**2 / 3 for variance in variances)
    interval = stats.t.interval(
        0.95, round(freedom / 2, 1), expected["Mean"], sum(variances) ** 0.5 / 3
    )
    bar = drawn.panel("Mean").patches[1]
    assert (bar.get_x(), bar.get_x() + bar.get_width()) == approx(interval, rel=1e-3)
    lows = [stats.t.interval(0.975, 3, statistics.mean(t), stats.sem(t))[0] for t in runs]
    assert drawn.panel("Median").patches[1].get_x() == approx(statistics.median(lows), rel=1e-4)
    assert not drawn.faults()
    assert "Optimality gap" not in draw("scores.csv", plot="intervals").texts


@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_the_interval_over_tasks_covers_the_truth_with_three_seeds(statistic):
    # Half of the tasks tie at the median, which is the hardest case for its interval.
    means = [0, 0, 0, 0, 50, 60, 70]
    truth = getattr(statistics, statistic)(means)
    rng = random.Random(0)
    covered = 0
    for _ in range(600):
        strata = [[rng.gauss(mean, 1) for _ in range(3)] for mean in means]
        _, low, high = getattr(intervals, statistic)(strata)
        covered += low <= truth <= high
    assert covered / 600 > 0.94


def test_a_run_that_diverged_is_not_dropped_from_an_aggregate(draw):
    Path(benchmark()).write_text(Path("scores.csv").read_text() + "B,a,9,200000,nan\n")
    drawn = draw("scores.csv", plot="intervals", interval="percentile")
    assert [line.get_label() for line in drawn.panel("Mean").lines] == ["A"]
    assert drawn.line("B", "IQM") and "worst possible" in drawn.caption
    assert "bootstrap" in drawn.caption


def test_with_settle_there_are_no_intervals(here, draw):
    settling(here, [0, 100], seeds=3)
    gs.run("exp.py", tmux=False, parallel=1)
    drawn = draw("exp.py", plot="intervals")
    assert drawn.panel("Mean").lines and not drawn.panel("Mean").patches
    assert "no intervals" in drawn.caption
    with pytest.raises(gs.SweepError, match="does not hold with settle"):
        draw("exp.py", band="ci")


def grid(rates=(0.001, 0.01, 0.1)):
    write_runs(
        {
            f"g/{lr}/{batch}/{seed}": [batch + 10 * n + seed]
            for n, lr in enumerate(rates)
            for batch in (32, 64)
            for seed in (0, 2)
        }
    )
    return "g/{lr}/{batch}/{seed}"


def test_other_settings_are_separate_lines_against_a_parameter(draw):
    published = write_csv([("P", "t", 50, 1, 3)], "p.csv", MEANS)
    source = grid()
    drawn = draw(source, metric="r", plot="parameter", x="lr", labels={"lr": "step size"})
    assert drawn.points("batch=32") == ([0.001, 0.01, 0.1], [33, 43, 53])
    assert drawn.points("batch=64")[1] == [65, 75, 85]
    assert drawn.band()[0] == approx((33 - 2**0.5, 33 + 2**0.5))
    assert drawn.panel().get_xscale() == "log" and "step size" in drawn.texts
    assert not drawn.faults()
    drawn = draw(source, published, metric="r", plot="parameter", x="lr")
    assert drawn.line("P", "t").is_dashed()


@pytest.mark.parametrize(
    ("rates", "places"), [((0.1, 0.2, 0.3), [0.1, 0.2, 0.3]), ((0, 0.0001, 0.1), [0, 1, 2])]
)
def test_the_only_parameter_is_inferred_and_gets_an_axis_that_suits_it(draw, rates, places):
    drawn = draw(grid(rates), metric="r", plot="parameter", where="batch=32")
    assert list(drawn.panel().lines[0].get_xdata()) == places
    assert drawn.panel().get_xscale() == "linear"


def test_a_random_search_is_points_that_are_not_joined(draw):
    write_runs({f"s/{n + 1}/{n * 7 % 12}/{n * 5 % 12}/0": [n] for n in range(12)})
    drawn = draw("s/{a}/{b}/{c}/{seed}", metric="r", plot="parameter", x="a")
    [line] = drawn.panel().lines
    assert list(line.get_ydata()) == list(range(12)) and line.get_linestyle() == "None"
    assert "also differ in b and c" in drawn.caption
    drawn = draw("s/{a}/{b}/{c}/{seed}", metric="r", plot="heatmap", x="a", y="b")
    [points] = drawn.panel().collections
    assert list(points.get_offsets()[2]) == [3, 2] and points.get_array()[2] == 2
    assert not drawn.faults()


def test_a_heat_map(draw):
    drawn = draw(grid(), metric="r", plot="heatmap", y="batch")
    assert drawn.panel().collections[0].get_array().tolist() == [[33, 43, 53], [65, 75, 85]]
    assert [tick.get_text() for tick in drawn.panel().get_yticklabels()] == ["32", "64"]
    assert "75.00" in drawn.texts


def test_a_figure_shows_which_settings_have_diverged(draw):
    for a, b, seed in itertools.product((1, 2), (1, 2), (1, 2, 3)):
        last = math.nan if (a, b, seed) == (2, 2, 3) else 10 * a + b
        write_runs({f"s/{a}/{b}/{seed}": [seed, last]})
    drawn = draw("s/{a}/{b}/{seed}", metric="r", plot="heatmap")
    assert [text for text in drawn.texts if "†" in text] == ["22.00†"]
    assert "Some seeds diverged, and are in no mean, for a=2 b=2." in drawn.caption
    drawn = draw("s/{task}/{method}/{seed}", metric="r", plot="aggregate", where="seed=3")
    assert [line.get_label() for line in drawn.panel().lines] == ["1"]
    assert "There is no line for 2," in drawn.caption


def test_a_tuned_search_has_its_own_panels_and_a_parameter_plot(here, draw):
    tuned(here)
    gs.run("exp.py", tmux=False, parallel=1)
    [search] = gs.report("exp.py").searches
    expected = sorted((each.settings["x"], each.first_score) for each in search.candidates)
    drawn = draw("exp.py")
    assert {"runs spent", "best so far", "x"} <= set(drawn.texts) and not drawn.faults()
    assert sorted(map(tuple, drawn.figure.axes[-1].lines[0].get_xydata())) == expected
    in_study = draw(gs.Study(["exp.py", write_csv([("P", "t", 5, 1, 3)], "p.csv", MEANS)]))
    assert "runs spent" not in in_study.texts
    drawn = draw("exp.py", plot="parameter")
    assert list(map(tuple, drawn.panel().lines[0].get_xydata())) == expected
    assert {x for x, _ in expected} <= set(XS) and "flatter" in drawn.caption


def test_a_method_has_its_label_and_one_colour_in_every_output(saved):
    outputs = {
        "all.svg": {},
        "one.svg": {"where": "method=drq"},
        "across.svg": {"plot": "aggregate", "order": ["drq"]},
    }
    assert not gs.report(finished_study(outputs)).failures
    colours = [
        {line.get_label(): to_hex(line.get_color()) for line in figure.axes[0].lines}
        for figure in saved
    ]
    assert [each["DrQ-v2"] for each in colours] == ["#d55e00"] * 3
    assert len(set(colours[0].values())) == 3
    assert {"DrQ-v2", "Cheetah", "return"} <= set(Drawn(saved[1], "").texts)


def test_a_lone_setting_is_named_after_its_sweep_and_not_its_metric(draw):
    write_runs({f"ours/{seed}": [1, seed] for seed in range(2)})
    drawn = draw("ours/{seed}", metric="r", plot="profile")
    assert drawn.line("ours") and drawn.texts.count("r") == 1


@pytest.mark.parametrize(
    ("tasks", "width", "inches"),
    [(1, None, 3.25), (2, "2.5", 2.5), (6, None, 3.25), (20, None, 6.75), (20, "column", 3.25)],
)
def test_long_names_fit_at_the_exact_width(draw, tasks, width, inches):
    stem = "walker_walk" if width == "column" else "AdroitHandRelocateSparse-medium-expert"
    names = [f"{stem}-v{n}" for n in range(tasks)]
    methods = ["Ours with a learned world model and no entropy bonus at all (ablation)", "B", "C"]
    labels = {"score": "charts/episodic_return of the evaluation policy"}
    drawn = draw(benchmark(names, methods), width=width, labels=labels)
    assert not drawn.faults()
    box = re.search(rb"/MediaBox \[ 0 0 (\S+) (\S+)", Path("f.pdf").read_bytes())
    assert float(box[1]) == 72 * inches and float(box[2]) < 72 * 9


def test_fonts_are_embedded_and_notes_stay_out_of_the_image(here):
    Path(benchmark()).write_text(Path("scores.csv").read_text() + "B,a,9,200000,nan\n")
    written = gs.report("scores.csv", output=["f.pdf", "f.svg", "f.png"]).written
    assert set(written) == {"f.pdf", "f.svg", "f.png", "f.caption.tex", "f.caption.txt"}
    pdf = Path("f.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    assert Image.open("f.png").width == 975
    svg = ElementTree.parse("f.svg").getroot()
    texts = "".join(text.text for text in svg.findall(".//{*}text"))
    woff = re.search(r"font/woff;base64,([^)]+)", svg.find(".//{*}style").text)[1]
    characters = set(map(chr, TTFont(io.BytesIO(base64.b64decode(woff))).getBestCmap()))
    assert set(texts) <= characters and "Z" not in characters and svg.get("width") == "234pt"
    assert "score" in texts and "diverged" not in texts
    assert "Not counted: 1 diverged." in Path("f.caption.txt").read_text()


@pytest.mark.slow
def test_a_caption_compiles_and_stays_text(here):
    require_programs("pdflatex", "pdftotext")
    name = r"50% \bad{x} #1 & $y^2$"
    gs.report(three_seeds(), labels={"score": name}, band="ci", output="f.pdf")
    Path("paper.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{graphicx,hyperref}"
        r"\setlength{\textwidth}{6.75in}\setlength{\columnsep}{0.25in}\begin{document}"
        r"\listoffigures\begin{figure}\includegraphics{f.pdf}"
        r"\caption[Curves]{Ours wins. \input{f.caption.tex}}\label{f}\end{figure}\end{document}"
    )
    for _ in range(2):
        log = here.call("pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper").stdout
    text = " ".join(here.call("pdftotext", "paper.pdf", "-").stdout.split())
    assert "Overfull" not in log and r"mean of 50% \bad{x} #1 & $y" in text and "95%" in text


@pytest.mark.slow
def test_the_files_are_the_same_in_another_process_with_other_settings(here):
    script = (
        "import sys, gen_sweep.launcher as gs\n"
        "gs.report('scores.csv', output=[f'{sys.argv[1]}/f.{e}' for e in ('pdf', 'svg', 'png')])"
    )
    benchmark(tasks="ab")
    Path("theirs.rc").write_text("font.family: serif\nsavefig.bbox: tight\naxes.facecolor: red\n")
    other = {"PYTHONHASHSEED": "2", "MATPLOTLIBRC": "theirs.rc", "SOURCE_DATE_EPOCH": "86400"}
    for folder, env in (("one", {"PYTHONHASHSEED": "1"}), ("two", other)):
        subprocess.run([sys.executable, "-c", script, folder], env=os.environ | env, check=True)
    one, two = ({p.name: p.read_bytes() for p in Path(f).iterdir()} for f in ("one", "two"))
    assert len(one) == 5 and [name for name in one if one[name] != two[name]] == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"plot": "curve"}, "Did you mean 'curves'"),
        ({"smooth": 5, "output": "t.tex"}, "--smooth shapes a figure, and none is written"),
        ({"width": 3, "output": None, "profile": "p.csv"}, "--width shapes a figure"),
        ({"seeds": True, "output": None, "profile": "p.pdf"}, "--seeds shapes a figure"),
        ({"plot": "heatmap", "smooth": 3}, "--smooth does not apply to --plot heatmap"),
        ({"plot": "aggregate", "band": "std"}, "ci or none"),
        ({"x": "lr"}, "add --plot parameter"),
        ({"smooth": 0}, "1 or more"),
        ({"band": "iqr"}, "no --band iqr"),
        ({"width": "wide"}, "column, page"),
        ({"width": "nan"}, "column, page"),
        ({"plot": "parameter"}, "needs --x. Choose from: lr, batch"),
        ({"plot": "parameter", "x": "seed"}, "do not differ in that"),
        ({"plot": "heatmap", "where": "batch=32"}, "only lr does"),
        ({"output": "f.png", "profile": "f.svg"}, "both captions would go to f.caption.txt"),
    ],
)
def test_options_that_cannot_be_heeded_are_refused(here, options, message):
    with pytest.raises(gs.SweepError, match=message):
        gs.report(grid(), metric="r", **{"output": "f.pdf"} | options)
    assert not list(Path().glob("f.*"))


def test_a_studys_figures_may_not_share_a_caption(here):
    study = gs.Study([three_seeds()], outputs={"f.png": {}, "f.svg": {"band": "ci"}})
    with pytest.raises(gs.SweepError, match="both captions"):
        gs.report(study)
