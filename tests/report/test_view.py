"""`tunewright view`: the server, and the page that follows a run."""

import signal
import socket
import threading
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from tunewright.api import view as report_live
from tunewright.ledger import Ledger
from tunewright.report.server import PageServer


def get(url, path="/", **headers):
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request(
            "GET", path, headers={name.replace("_", "-"): text for name, text in headers.items()}
        )
        response = connection.getresponse()
        return response.status, response.getheader("ETag"), response.read().decode()


@pytest.fixture
def serve(monkeypatch):
    monkeypatch.setattr(report_live, "_REST_FACTOR", 0)
    servers = []

    def start(run):
        live = report_live.LiveReport(run.folder)
        servers.append(PageServer(live.latest, 0, live.course))
        threading.Thread(target=servers[-1].serve_forever, args=(0.01,), daemon=True).start()
        return servers[-1]

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_only_the_report_is_served_and_only_under_loopback_names(recorded, serve):
    server = serve(recorded([]))
    assert server.socket.getsockname()[0] == "127.0.0.1"
    assert [get(server.url, Host=host)[0] for host in ("localhost:9000", "127.0.0.1", "[::1]:1")] == [200] * 3
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example:80", ""):
        status, _, text = get(server.url, Host=host)
        assert status == 403 and "No trial" not in text
    assert [get(server.url, path)[0] for path in ("/ledger.sqlite", "/../run0/ledger.sqlite")] == [404, 404]


def test_the_page_is_rebuilt_only_when_the_run_changes(recorded, trial, serve):
    run = recorded([])
    url = serve(run).url
    with Ledger.open(run.folder, write=True) as ledger:
        _, tag, text = get(url)
        assert "The search is running" in text
        assert get(url, If_None_Match=tag) == (304, tag, "")
        ledger.add(trial(0, {"x": 1}, 0.125))
        status, newer, text = get(url, If_None_Match=tag)
        assert status == 200 and newer != tag and "0.125" in text
    assert ">running<" not in get(url)[2]
    assert sorted(path.name for path in run.folder.iterdir()) == ["driver.lock", "ledger.sqlite"]


def test_a_run_that_disappears_is_reported_until_it_is_back(recorded, serve):
    run = recorded([])
    url = serve(run).url
    moved = run.folder.rename(run.folder.with_name("moved"))
    status, _, text = get(url)
    assert status == 503 and "holds no run" in text
    moved.rename(run.folder)
    assert get(url)[0] == 200


def test_a_busy_port_and_a_missing_folder_are_explained(project, recorded):
    assert "nowhere: holds no run" in project.cli("view", "nowhere", status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = project.cli("view", recorded([]).folder, "--port", port, status=2)
    assert f"port {port} is in use" in result.stderr


@pytest.mark.slow
def test_the_command_prints_its_address_and_stops_quietly(project, recorded):
    with project.spawn("view", recorded([]).folder, "--port", 0) as view:
        try:
            assert "No trial has finished yet" in get(view.stdout.readline().strip())[2]
        finally:
            view.send_signal(signal.SIGTERM)
        assert "Traceback" not in view.communicate()[1]
    assert view.returncode == 130


@pytest.mark.slow
def test_updates_keep_the_readers_place(recorded, trial, serve, visit):
    run = recorded([])
    page = visit(serve(run).url)
    with Ledger.open(run.folder, write=True) as ledger:
        for number in range(12):
            ledger.add(trial(number, {"x": number}, 20.0 - number))
        ledger.add(trial(12, {"x": 12}, error="boom"))
        page.wait_for_selector(".trials output:has-text('of 13')")
        page.click(".cause summary")
        page.get_by_title("Sort by x").click()
        page.get_by_label("Filter the trials").fill("x>8 ok")
        page.evaluate("scrollBy(0, -100)")
        place = page.locator(".trials input").bounding_box()["y"]

        # Its epochs add a whole section above the reader.
        ledger.add(trial(13, {"x": 8.5}, 0.25, epochs=[{"loss": 1.0}, {"loss": 0.25}]))
        page.wait_for_selector(".trials output:has-text('of 4')")
    assert page.locator(".trials td.parameter").all_text_contents() == ["8.5", "9", "10", "11"]
    assert page.inner_text(".best-section .big").strip() == "0.25"
    assert page.locator(".curves-section polyline.best").count() == page.locator(".cause[open]").count() == 1
    assert page.evaluate("document.activeElement.value") == "x>8 ok"
    assert page.locator(".trials input").bounding_box()["y"] == pytest.approx(place, abs=2)


@pytest.mark.parametrize(
    ("facts", "count", "label"),
    [
        ({"ending": "finished"}, 1, "Finished"),
        ({"ending": "interrupted"}, 1, "Interrupted"),
        ({"ending": None}, 1, "Killed"),
        ({"ending": None, "workers": ["local-0"]}, 0, "Killed"),
        ({"ending": "the head is gone"}, 1, "Failed"),
        ({"ending": "no such module"}, 0, "Never started"),
        ({}, 0, "Never started"),
        ({}, 1, "Stopped"),
    ],
)
def test_the_page_says_how_the_search_ended_from_the_start_and_as_it_ends(
    recorded, trial, serve, visit, facts, count, label
):
    run = recorded([trial(0, {"x": 1}, 1.0)][:count], **facts)
    url = serve(run).url
    assert f">{label}</span>" in get(url)[2]
    with Ledger.open(run.folder, write=True):
        page = visit(url)
        assert page.inner_text("#connection") == "Live"
    page.wait_for_selector(f"#connection:text-is('{label}')")
    page.wait_for_selector(f"h1 .badge:text-is('{label.lower()}')")
    if label in ("Failed", "Never started"):
        assert facts.get("ending", "tunewright resume") in page.inner_text("header .notice")


def test_a_stalled_server_is_told_from_a_slow_build(recorded, serve, browser):
    run, released = recorded([], ending="finished"), threading.Event()
    server, page = serve(run), browser.new_page()
    page.goto(server.url)
    latest, course = server.latest, server.course
    try:
        server.latest = lambda: released.wait() and latest()
        with Ledger.open(run.folder, write=True):
            page.wait_for_selector("#connection:text-is('Live')")
        server.course = lambda: released.wait() and course()
        page.wait_for_selector("#connection:text-is('The server is not answering')")
    finally:
        released.set()
    page.wait_for_selector("#connection:text-is('Finished')")
    page.close()


def test_open_logs_the_focus_and_a_slow_click_outlast_updates(recorded, trial, serve, visit):
    run = recorded([trial(n, {"x": n}, 100.0 + n) for n in range(18)])
    with Ledger.open(run.folder, write=True) as ledger:
        for number in range(20, 24):
            ledger.add(trial(number, {"x": number}, error="boom", log=f"log of {number}"))
        page = visit(serve(run).url)
        page.click(".cause summary")
        logs = page.locator(".cause[open] pre").all_text_contents()
        page.focus(".trials tr[data-trial='17'] button")

        # They push the row off the page, bring a column, and outnumber the open cause.
        for number in range(30, 40):
            ledger.add(trial(number, {"x": number, "y": 1}, 1.0))
            ledger.add(trial(number + 10, {"x": number}, error="another"))
        ledger.add(trial(19, {"x": 19}, error="boom", log="a late one", finished_at=2000.0))
        page.wait_for_selector(".trials output:has-text('of 43')")
        assert page.locator(".cause[open] pre").all_text_contents() == logs
        assert page.evaluate("document.activeElement.closest('tr').dataset.trial") == "17"

        page.hover(".trials tr[data-trial='16'] button")
        page.mouse.down()
        ledger.add(trial(50, {"x": 50}, 0.5))
        with page.expect_response(lambda response: response.request.method == "GET" and response.ok):
            pass
        page.wait_for_timeout(300)
        page.mouse.up()
        page.wait_for_selector(".trials output:has-text('of 44')")
        assert page.inner_text("dialog[open] h2") == "Trial 16"
        page.keyboard.press("Escape")
        assert page.evaluate("document.activeElement.closest('tr').dataset.trial") == "16"
