"""What looks like a secret is masked in all that is shared, and nothing else is."""

import base64
import re
from pathlib import Path

import pytest
from support.paper import log_rows

import gen_sweep.launcher as gs
from gen_sweep.launcher.parameters.secrets import Secrets, is_secret_name


@pytest.mark.parametrize(
    "name",
    ["api_key", "token", "password", "wandb-key", "hfToken", "logger.api-key", "client_secret"],
)
def test_these_names_are_secrets(name):
    assert is_secret_name(name) and is_secret_name(f"--{name}")


@pytest.mark.parametrize(
    "name",
    ["max_tokens", "tokenizer", "sort_key", "key", "eos_token", "secret_room", "password_file"],
)
def test_these_are_settings(name):
    assert not is_secret_name(name)


@pytest.mark.parametrize(
    ("text", "masked"),
    [
        ("redis://me:p@ss@db:6379/0", "redis://<secret1>@db:6379/0"),
        ("https://x.org/a?token=abc&n=1", "https://x.org/a?token=<secret1>&n=1"),
        ("run --password 'a b' --lr 1", "run --password '<secret1>' --lr 1"),
        (
            "API_KEY=a run api_key=b api_key=a",
            "API_KEY=<secret1> run api_key=<secret2> api_key=<secret1>",
        ),
        ("use ghp_" + "a1" * 18, "use <secret1>"),
        ("sk-" + "Ab1" * 9, "<secret1>"),
        ("run --token --fast", None),
        ("run --use-token true --start_token 0 --token $HF_TOKEN", None),
        ("the token is task-with-a-very-long-name-1", None),
        ("http://localhost:8080/a@b", None),
    ],
)
def test_a_text_loses_its_secrets_and_nothing_else(text, masked):
    assert Secrets().text(text) == (masked or text)


def test_values_within_lists_and_dicts_are_masked_and_numbers_stay():
    params = {"log": {"credentials": {"pass": "a"}}, "token": ["b", "a"], "use_token": 1}
    assert Secrets().rewritten(params) == {
        "log": {"credentials": {"pass": "<secret1>"}},
        "token": ["<secret2>", "<secret1>"],
        "use_token": 1,
    }


def test_python_keeps_the_code_that_only_handles_a_secret():
    kept = 'token = os.environ["HF_TOKEN"]\nnames = ["password", "username"]\nlogin(token=token)\n'
    assert Secrets().python(kept) == kept
    source = f'add("--api-key", type=str, default="abc123")\nwandb.login(key="{"0f" * 20}")'
    masked = 'add("--api-key", type=str, default="<secret1>")\nwandb.login(key="<secret2>")'
    assert Secrets().python(source) == masked


def test_the_html_report_has_no_secret_in_its_commands_columns_notes_or_figure(here):
    sweep = gs.Sweep(
        "one",
        "true --password swordfish --db=redis://me:opensesame@db",
        base={"token": "hush", "sort_key": "length"},
        exclusive={"task": ["hop"], "api_key": ["mum", "schtum"], "seed": [1]},
        good_config={"hop": {"token": "shh"}},
        metric="score",
        parallel=1,
    )
    gs.run(sweep, tmux=False)
    for job in gs.status(sweep):
        log_rows(job.dir, [{"step": s, "score": len(job.params["api_key"])} for s in (1, 2)])
    report = gs.report(sweep, baseline="api_key=mum", output="a.html")
    assert "token=hush from base" in " ".join(report.notes)
    page = Path("a.html").read_text()
    [figure] = re.findall(r"base64,([^\"]+)", page)
    drawn = base64.b64decode(figure).decode()
    shown = page.replace(figure, drawn)
    assert not re.findall("swordfish|opensesame|hush|shh|mum|schtum", shown)
    assert len(set(re.findall(r"api_key=&lt;secret\d", drawn))) == 2
    assert "--sort_key length" in page and "6.000" in page
