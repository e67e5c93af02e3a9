from pathlib import Path


def test_json_has_the_promised_keys(lab):
    lab.gpus(0)
    lab.experiment(base={"exit": 3})
    lab.run(code=1, env={"GEN_SWEEP_HOST": "node1"})
    (job,) = lab.jobs()
    expected = {"state": "failed", "attempts": 1, "exit_code": 3, "host": "node1", "gpu": "0"}
    assert job.items() >= {"params": {"exit": 3}, **expected}.items()
    assert Path(job["dir"]) == lab.directory / "runs" / "study" / job["id"]


def test_the_table_counts_states_and_points_at_a_failure(lab):
    lab.experiment(exclusive={"exit": [0, 3]})
    lab.run(code=1)
    table = lab.gen_sweep("status", "runs/study").stdout
    (failed,) = lab.jobs("--where", "exit=3")
    assert "study: 2 jobs. 1 done, 1 failed" in table
    assert f"runs/study/{failed['id']}/attempt-1.log" in table
    assert " \n" not in table


def test_a_sweep_that_was_never_launched_is_no_error(lab):
    lab.experiment()
    assert "Nothing has been launched" in lab.gen_sweep("status", "exp.py").stderr
    assert "runs" not in lab.files()


def test_a_folder_of_a_newer_format_is_refused(lab):
    lab.experiment()
    lab.run()
    (lab.directory / "runs/study/gen-sweep.json").write_text('{"format": 99}')
    assert "Upgrade gen-sweep" in lab.gen_sweep("status", "exp.py", code=2).stderr
