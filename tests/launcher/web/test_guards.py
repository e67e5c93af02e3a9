"""Who may ask the server, and what it will give."""

import json
import os

import psutil
import pytest
from support.web import PNG, SECRET

pytestmark = pytest.mark.slow

ROUTES = ["/", "/static/main.js", "/plotly.min.js", "/api/sources", "/api/curves?source=grid.py"]


def test_it_listens_only_on_loopback_and_says_how_to_forward_it(page):
    sockets = psutil.Process(page.process.pid).net_connections()
    assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]
    assert f"ssh -N -L {page.port}:127.0.0.1:{page.port} " in page.process.stderr.readline()


@pytest.mark.parametrize("route", ROUTES)
def test_every_route_needs_the_token(page, route):
    assert page.request(route).status == 200
    assert page.request(route, cookie=False).status == 403
    assert page.request(route, {"Cookie": f"gen-sweep-{page.port}=wrong"}).status == 403


@pytest.mark.parametrize("token", ["", "wrong", "%C3%A9"])
def test_a_wrong_token_gets_no_cookie(page, token):
    answer = page.request(f"/?token={token}", cookie=False)
    assert (answer.status, answer.headers["Set-Cookie"]) == (403, None)


def test_the_token_becomes_a_cookie_of_the_port_that_the_browser_sees(page):
    forwarded = {"Host": "localhost:9999"}
    answer = page.request(f"/?view=table&token={page.token}", forwarded, cookie=False)
    assert (answer.status, answer.headers["Location"]) == (303, "/?view=table")
    cookie, *flags = answer.headers["Set-Cookie"].split("; ")
    assert cookie == f"gen-sweep-9999={page.token}"
    assert {"HttpOnly", "SameSite=lax"} <= set(flags)
    headers = forwarded | {"Cookie": cookie, "Origin": "http://localhost:9999"}
    assert page.request("/api/sources", headers).status == 200


@pytest.mark.parametrize("host", ["other.example", "localhost.example", "127.0.0.1.example:80", ""])
def test_a_foreign_host_gets_nothing_even_with_the_token(page, host):
    assert page.request(f"/api/sources?token={page.token}", {"Host": host}).status == 403


@pytest.mark.parametrize("origin", [None, "null", "http://other.example", "http://127.0.0.1:1"])
def test_only_the_page_itself_may_ask_for_a_change(page, origin):
    order = json.dumps({"source": "grid.py", "action": "stop", "jobs": [page.job("grid.py")]})
    headers = {"Origin": origin} if origin else {}
    assert page.request("/api/act", headers, "POST", order).status == 403
    assert page.request("/api/sources", headers).status == (403 if origin else 200)


def test_a_change_needs_post_the_cookie_and_named_jobs(page):
    own = {"Origin": page.origin}
    order = {"source": "live.py", "action": "stop", "jobs": []}
    assert page.request("/api/act", own, "GET", json.dumps(order)).status == 405
    assert page.request("/api/act", own, "POST", json.dumps(order), cookie=False).status == 403
    for bad in (order, order | {"jobs": ["live/"]}, order | {"action": "clean"}, []):
        assert page.request("/api/act", own, "POST", json.dumps(bad)).status == 400


def test_only_the_sources_that_were_named_are_loaded(page):
    (page.lab.directory / "other.py").write_text("open('loaded', 'w')")
    assert page.get("overview", source="other.py").status == 400
    assert not (page.lab.directory / "loaded").exists()


def test_no_file_comes_from_outside_a_jobs_folder(page, tmp_path):
    job = page.job("grid.py", "task=hopper lr=0.01 seed=0")
    folder = page.folder(job)
    private = tmp_path / "private.png"
    private.write_text("private")
    (folder / "own.png").write_bytes(PNG)
    (folder / "latest.png").symlink_to("own.png")
    (folder / "link.png").symlink_to(private)
    (folder / "linked").symlink_to(tmp_path)
    os.mkfifo(folder / "pipe.png")
    for path in ("own.png", "latest.png"):
        assert page.get("file", source="grid.py", job=job, path=path).body == PNG
    outside = [str(private), os.path.relpath(private, folder), "link.png", "linked/private.png"]
    for path in (*outside, "pipe.png", "metrics.jsonl", "a\0.png"):
        assert page.get("file", source="grid.py", job=job, path=path).status == 400, path

    (folder / "attempt-1.log").unlink()
    (folder / "attempt-1.log").symlink_to(private)
    shown = page.data("job", source="grid.py", job=job)
    assert shown["log"] == ""
    assert {each["path"] for each in shown["media"]} == {"own.png", "latest.png"}

    folder.rename(tmp_path / "moved")
    folder.symlink_to(tmp_path)
    try:
        assert page.get("file", source="grid.py", job=job, path="private.png").status == 400
    finally:
        folder.unlink()
        (tmp_path / "moved").rename(folder)
    assert page.request("/static/../guard.py").status == 404


def test_a_served_file_is_sandboxed_and_can_be_read_in_ranges(page):
    job = page.job("grid.py", "task=hopper lr=0.01 seed=1")
    (page.folder(job) / "clip.mp4").write_bytes(b"0123456789")
    answer = page.get("file", {"Range": "bytes=2-4"}, source="grid.py", job=job, path="clip.mp4")
    assert (answer.status, answer.body, answer.headers["Content-Type"]) == (
        206,
        b"234",
        "video/mp4",
    )
    assert answer.headers["Content-Security-Policy"].startswith("sandbox;")
    assert answer.headers["X-Content-Type-Options"] == "nosniff"


def test_no_view_or_export_shows_a_secret(page):
    jobs = [page.job("grid.py", "task=walker"), page.job("live.py")]
    source = "All together"
    shown = page.data("job", source=source, job=jobs[0])
    assert all("<secret" in str(shown[part]) for part in ("settings", "command", "log"))
    answers = [page.get("compare", source=source, job=jobs), page.get("jobs", source=source)]
    answers.append(page.get("curves", source="grid.py", where="api_key=x"))
    for format in ("json", "csv", "latex"):
        answers.append(page.get("export", source="live.py", format=format, unfinished=1))
    for text in (str(shown), *(answer.body.decode() for answer in answers)):
        assert "secret" in text and SECRET.partition("_")[0] not in text
