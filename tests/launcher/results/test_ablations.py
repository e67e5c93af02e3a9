"""How a report shows the variants of `ablate`, and the values that were replaced."""

from pathlib import Path

from gen_sweep import launcher
from gen_sweep.launcher import Sweep


def test_a_report_names_variants_and_best_gives_their_values(here):
    Path("train.sh").write_text("""echo "{\\"score\\": $2}" > "$GEN_SWEEP_JOB_DIR/log.jsonl" """)
    sweep = Sweep(
        "s",
        "sh train.sh",
        base={"ent": 0.1, "task": "a"},
        good_config={"a": {"ent": 0.55}},
        ablate={"much entropy": {"ent": 5}},
        metric="score",
    )
    assert launcher.run(sweep, tmux=False).ok
    for source in (sweep, "runs/s"):
        report = launcher.report(source, baseline="much entropy")
        assert report.table.columns == ["full", "much entropy"]
        assert "ent=0.1 from base is replaced by good_config with 0.55 for a." in report.notes
        assert [winner.params for winner in launcher.best(source)] == [{"ent": 5}]


def test_a_variant_that_replaces_an_axis_has_a_difference_or_a_note(study):
    def report(ks, name):
        axes = {"k": ks, "seed": [1, 2]}
        sweep = study(lambda job: job["k"], name, exclusive=axes, ablate={"big": {"k": 5}})
        return launcher.report(sweep, difference=True)

    assert "| +4.000" in report([1], "one").text()
    assert any("replaces an axis" in note for note in report([1, 2], "two").notes)
