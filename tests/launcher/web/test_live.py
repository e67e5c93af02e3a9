"""What the page says agrees with what happens, and with its own table."""

import json

import pytest
from support.web import Page

pytestmark = pytest.mark.slow


def test_a_running_job_is_not_said_to_have_been_launched_again(page):
    running = page.job("live.py", state="running")
    order = json.dumps({"source": "live.py", "action": "rerun", "jobs": [running]})
    answer = page.request("/api/act", {"Origin": page.origin}, "POST", order)
    assert answer.status == 400 and b"Stop it first" in answer.body


def test_a_finished_search_beside_other_methods_is_its_winner(page):
    lab = page.lab
    (lab.directory / "pub.csv").write_text("method,task,mean,std,n\nSAC,hopper,50,1,7\n")
    (lab.directory / "both.yaml").write_text("study: [tuned.py, pub.csv]\n")
    other = Page(lab, "both.yaml")
    try:
        [panel] = other.data("curves", source="both.yaml")["charts"][0]["panels"]
        assert {line["name"]: line["seeds"] for line in panel["lines"]} == {"tuned": 1, "SAC": 7}
        assert panel["axis"] == "step"
    finally:
        other.close()


def test_a_secret_from_the_shell_is_masked_in_a_log(page, monkeypatch):
    job = page.job("tuned.py", state="done")
    with max(page.folder(job).glob("attempt-*.log")).open("a") as log:
        log.write("logging in with 0a1b2c3d4e\n")
    monkeypatch.setitem(page.lab.env, "WANDB_API_KEY", "0a1b2c3d4e")
    other = Page(page.lab, "tuned.py")
    try:
        assert "logging in with <secret1>" in str(other.data("job", source="tuned.py", job=job))
    finally:
        other.close()
