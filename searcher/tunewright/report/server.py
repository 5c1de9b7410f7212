"""Serves one page to this machine alone."""

import errno
import re
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

from tunewright.core.errors import InputError, TunewrightError

_LOOPBACK = "127.0.0.1"
# A web site can point a name of its own at loopback, and then read what is served under that name.
# The port is free, since a tunnel may change it.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)


class Edition(NamedTuple):
    content: bytes
    # It changes with the content.
    tag: str


class PageServer(ThreadingHTTPServer):
    def __init__(
        self, latest: Callable[[], Edition], port: int, course: Callable[[], str] = lambda: "running"
    ) -> None:
        """Port 0 takes a free one. `course` must answer at once, however long `latest` takes."""
        self.latest, self.course = latest, course
        try:
            super().__init__((_LOOPBACK, port), _Handler)
        except OSError as error:
            cause = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be opened ({error.strerror})"
            raise InputError(
                f"port {port} {cause}; give another with --port, or 0 for any free one"
            ) from None

    @property
    def url(self) -> str:
        return f"http://{_LOOPBACK}:{self.server_port}/"


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    timeout = 60

    def handle(self) -> None:
        with suppress(ConnectionError):  # the reader closed the tab
            super().handle()

    def do_GET(self) -> None:
        self._answer(lambda: self._send(self.server.latest()))

    def do_HEAD(self) -> None:
        self._answer(lambda: self._send_course(self.server.course()))

    def _answer(self, send: Callable[[], None]) -> None:
        if not _OWN_HOST.fullmatch(self.headers.get("Host", "")):
            self.send_error(HTTPStatus.FORBIDDEN, explain=f"Open the report as {self.server.url}")
        elif self.path.partition("?")[0] != "/":
            self.send_error(HTTPStatus.NOT_FOUND, explain="Only the report is served")
        else:
            try:
                send()
            except TunewrightError as error:
                self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, explain=str(error))

    def _send_course(self, course: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Run-Course", course)
        self.send_header("Cache-Control", "no-store")
        self.end_headers()

    def _send(self, edition: Edition) -> None:
        unchanged = self.headers.get("If-None-Match") == edition.tag
        self.send_response(HTTPStatus.NOT_MODIFIED if unchanged else HTTPStatus.OK)
        self.send_header("ETag", edition.tag)
        self.send_header("Cache-Control", "no-store")
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(edition.content)))
        self.send_header("X-Frame-Options", "DENY")
        self.end_headers()
        if not unchanged:
            self.wfile.write(edition.content)

    def log_message(self, format: str, *args: Any) -> None:
        """A line for each poll would fill the terminal."""
