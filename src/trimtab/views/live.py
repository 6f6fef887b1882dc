"""Serves a report on loopback, and gives its body anew whenever a run's files have changed."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from trimtab.diagnosis import reading
from trimtab.errors import InputError, TrimtabError
from trimtab.views import report

HOST = "127.0.0.1"


class Server(ThreadingHTTPServer):
    def __init__(self, places: Callable[[], list[Path]], port: int) -> None:
        self.places = places
        try:
            super().__init__((HOST, port), _Handler)
        except OSError as error:
            raise InputError(f"Cannot listen on port {port}: {error.strerror}.") from None
        self.url = f"http://{HOST}:{self.server_address[1]}/"

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def _repr_html_(self) -> str:
        return f'<iframe src="{self.url}" {report.FRAME}></iframe>'


def _version(places: list[Path]) -> str:
    stamps = []
    for file in (file for place in places for mask in ("*", "*/*") for file in place.glob(mask)):
        with suppress(OSError):  # a checkpoint that has just been replaced
            stamps.append((file.stat().st_size, file.stat().st_mtime_ns))
    return f'"{hash(tuple(stamps))}"'


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        # A web page elsewhere could point a name of its own at this address, and read the run.
        if self.headers.get("Host", "").rsplit(":", 1)[0] not in (HOST, "localhost"):
            return self.send_error(HTTPStatus.FORBIDDEN)
        if self.path not in ("/", "/body"):
            return self.send_error(HTTPStatus.NOT_FOUND)
        try:
            places = self.server.places()
            if (version := _version(places)) == self.headers.get("If-None-Match"):
                return self._send(HTTPStatus.NOT_MODIFIED, "", version)
            with warnings.catch_warnings(action="ignore"):
                shown = [report.Shown.of(reading.read(place)) for place in places]
        except TrimtabError as error:
            return self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, explain=str(error))
        text = report.page(shown, live=True) if self.path == "/" else report.body(shown)
        return self._send(HTTPStatus.OK, text, version)

    def _send(self, status: HTTPStatus, text: str, version: str) -> None:
        data = text.encode(errors="replace")
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.send_header("Content-Length", str(len(data)))
            self.send_header("Cache-Control", "no-store")
            self.send_header("ETag", version)
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        """The page asks every second."""
