"""The page in headless Chromium, against a running sweep."""

import json
from urllib.parse import parse_qs, urlencode, urlsplit

import pytest
from selenium.webdriver import ActionChains, Keys
from support.lab import require_programs, wait_until
from support.web import MARKUP, PNG, open_browser

pytestmark = pytest.mark.slow


class Tab:
    def __init__(self, browser):
        self.browser = browser
        self.run = browser.execute_script

    def show(self, view, **query):
        """Go to a view as a link does, so that the chart library is loaded only once."""
        address = "?" + urlencode({"view": view, **query}, doseq=True)
        self.run(
            "history.pushState(null, '', arguments[0]); dispatchEvent(new Event('popstate'))",
            address,
        )
        self.settle()

    def settle(self):
        wait_until(lambda: self.all("[aria-busy=false]") and not self.all("[aria-busy=true]"))

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def one(self, selector):
        return wait_until(lambda: self.all(selector))[0]

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.run(script, selector)

    def wait_for(self, text, selector="main"):
        wait_until(lambda: text in "".join(self.texts(selector)))

    @property
    def query(self):
        return parse_qs(urlsplit(self.browser.current_url).query)


@pytest.fixture(scope="module")
def tab(page, tmp_path_factory):
    require_programs("chromium", "chromedriver")
    with open_browser(tmp_path_factory.mktemp("profile")) as browser:
        browser.get(page.address)
        tab = Tab(browser)
        tab.settle()
        yield tab


@pytest.fixture(autouse=True)
def no_script_fails(tab):
    yield
    assert [each for each in tab.browser.get_log("browser") if each["source"] != "network"] == []


def test_the_overview_has_failures_waits_and_gpus_and_no_token_is_in_reach(tab, page):
    assert page.token not in tab.browser.current_url + tab.run("return document.cookie")
    tab.show("overview")
    for text in ("11 done", "1 failedRuntimeError: out of <i>memory</i>", "GPU 0", "free worker"):
        tab.wait_for(text)


def test_a_running_jobs_points_and_log_arrive_by_themselves(tab, page):
    job = page.job("live.py", state="running")
    tab.show("curves", source="live.py")
    tab.wait_for("1 running", ".legend")
    with (page.folder(job) / "metrics.jsonl").open("a") as file:
        print(json.dumps({"step": 410, "return": 777}), file=file)
    has_point = "return document.querySelector('.plot').data?.some(trace => trace.y.includes(777))"
    wait_until(lambda: tab.run(has_point))

    tab.show("job", source="live.py", job=job)
    assert tab.texts("#log") == ["started <b>bold</b> None\n"]
    (page.folder(job) / "frame.png").write_bytes(PNG)
    with next(page.folder(job).glob("attempt-*.log")).open("a") as file:
        file.write("10%\r99%\n")
    tab.wait_for("None\n99%", "#log")
    tab.run("arguments[0].scrollIntoView()", tab.one("figure img"))
    wait_until(lambda: tab.one("figure img").get_property("naturalWidth") == 1)


def test_the_filter_and_the_zoom_are_in_the_address(tab):
    tab.show("curves", source="grid.py")
    assert tab.texts("main h2") == ["hopper · return", "walker · return"]
    tab.one("[name=where]").send_keys("task=walker", Keys.ENTER)
    wait_until(lambda: tab.texts("main h2") == ["walker · return"])
    tab.settle()
    drag = ActionChains(tab.browser, duration=0).click_and_hold(tab.one(".nsewdrag"))
    drag.move_by_offset(50, 0).move_by_offset(150, 0).release().perform()
    wait_until(lambda: "from" in tab.query)
    tab.browser.refresh()
    tab.one(".js-line")
    zoom = [float(tab.query[end][0]) for end in ("from", "to")]
    assert tab.run("return document.querySelector('.plot').layout.xaxis.range") == zoom
    assert tab.texts("main h2") == ["walker · return"]
    assert 100 < zoom[0] < zoom[1] < 400


def test_a_bad_filter_hides_the_curves_and_says_what_there_is(tab):
    tab.show("curves", source="grid.py")
    tab.show("curves", source="grid.py", where="lr=5")
    tab.wait_for("Choose from: 0.01, 0.1", ".error")
    assert not tab.one(".plot").is_displayed()


def test_the_table_sorts_by_keyboard(tab):
    tab.show("table", source="grid.py")
    tab.all("th button")[1].send_keys(Keys.ENTER)
    wait_until(lambda: tab.texts("td:first-child") == ["lr=0.1", "lr=0.01"])
    tab.browser.switch_to.active_element.send_keys(Keys.ENTER)  # the focus has stayed there
    wait_until(lambda: tab.texts("td:first-child") == ["lr=0.01", "lr=0.1"])


def test_markup_stays_text_in_labels_and_hovers(tab):
    tab.show("search", source="tuned.py")
    assert "100%" in tab.texts("td")
    assert MARKUP in tab.texts(".annotation-text")
    assert not tab.all("main a, main img")
    tab.run("Plotly.Fx.hover(document.querySelector('.plot'), [{curveNumber: 0, pointNumber: 1}])")
    tab.wait_for("note: ", ".hovertext")
    tab.show("curves", source="old/{algo}/seed{seed}")
    tab.one(".js-line")
    hover = """const chart = document.querySelector('.plot');
        const curveNumber = chart.data.findIndex(trace => trace.text?.[0].includes('href'));
        Plotly.Fx.hover(chart, [{curveNumber, pointNumber: 1}]);"""
    tab.run(hover)
    tab.wait_for('<a href="x">b<br>%{x}', ".hovertext")


def test_a_jobs_picture_runs_no_script(tab, page):
    job = page.job("grid.py", "task=hopper lr=0.1 seed=0")
    script = "<script>document.documentElement.id = 'ran'</script>"
    (page.folder(job) / "a.svg").write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg">{script}</svg>'
    )
    query = urlencode({"source": "grid.py", "job": job, "path": "a.svg"})
    tab.browser.get(f"{page.origin}/api/file?{query}")
    root = tab.run("return [document.documentElement.tagName, document.documentElement.id]")
    tab.browser.get_log("browser")  # which has the refusal
    tab.browser.get(page.origin)
    tab.settle()
    assert root == ["svg", ""]


def test_two_jobs_show_their_settings_and_code(tab, page):
    tab.show("jobs", source="All together")
    for job in (page.job("grid.py", "task=hopper"), page.job("live.py", state="running")):
        tab.one(f"input[value='{job}']").click()
    tab.one("[name=compare]").click()
    tab.wait_for("+edited = True", ".added")
    tab.wait_for("taskhopperendless", "tr")


def test_each_action_waits_for_its_confirmation(tab, page):
    def running():
        return [
            job["address"] for job in page.data("jobs", source="live.py", state="running")["jobs"]
        ]

    def press(action, job, answer):
        tab.show("job", source="live.py", job=job)
        tab.one(f"[name={action}]").click()
        tab.one(f"dialog [name={answer}]").click()

    [first] = running()
    queue = page.lab.gen_sweep("live.py", "--dry-run", "--json").stdout.splitlines()
    last = f"live/{json.loads(queue[-1])['id']}"
    press("stop", first, "cancel")
    press("first", last, "confirm")
    tab.wait_for("Moved 1 job to the front.", "#message")
    assert running() == [first]
    press("stop", first, "confirm")
    tab.wait_for("Stopped 1 job.", "#message")
    wait_until(lambda: running() == [last])
    press("rerun", first, "confirm")
    tab.wait_for("Launched 1 job again.", "#message")
    assert page.data("job", source="live.py", job=first)["state"] == "pending"
    wait_until(lambda: page.data("job", source="live.py", job=last)["log"])


def test_every_view_fits_a_phone_and_the_colours_can_be_dark(tab, page):
    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    tab.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    jobs = [page.job("tuned.py"), page.job("grid.py")]
    try:
        for view in ("overview", "curves", "table", "search", "jobs", "job", "compare"):
            tab.show(view, source="All together", job=jobs)
            assert not tab.all(".error"), view
            assert tab.run("return document.documentElement.scrollWidth") <= 360, view
    finally:
        tab.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    background = "return getComputedStyle(document.body).backgroundColor"
    assert tab.run(background) == "rgb(245, 246, 248)"
    tab.one("#theme").send_keys("Dark")
    assert tab.run(background) == "rgb(20, 23, 28)"
