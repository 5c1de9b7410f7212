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
        servers.append(PageServer(report_live.LiveReport(run.folder).latest, 0))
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
