"""One build of the book for all these tests, and a browser that may ask nobody else for a file."""

import os
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from filelock import FileLock

from cutecamp.core.content import ROOT

OFFLINE_BUILD = """
import runpy, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise SystemExit(f"The build used the network: {event} {arguments}")

sys.addaudithook(refuse)
runpy.run_module("book", run_name="__main__")
"""


@pytest.fixture(scope="session")
def html(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    folder = shared / "book"
    with FileLock(shared / "book.lock"):
        if not (folder / "whole").exists():
            done = subprocess.run(
                [sys.executable, "-c", OFFLINE_BUILD, "--folder", folder],
                env=os.environ | {"PYTHONPATH": str(ROOT / "site")},
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, done.stdout + done.stderr
            (folder / "whole").touch()
    return folder / "html"


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def address(html):
    """Below the root, as a project's site is on GitHub Pages."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=html.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/html/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser(chromium):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def visit(browser, address):
    """Opens a page. An outside request, a missing file or a script's error fails the test."""
    faults, pages = [], []

    def refuse(route):
        faults.append(f"asked for {route.request.url}")
        route.abort()

    def visit(name, phone=False, **options):
        size = {"width": 375, "height": 740} if phone else {"width": 1280, "height": 800}
        page = browser.new_page(
            viewport=size, has_touch=phone, reduced_motion="reduce", base_url=address, **options
        )
        pages.append(page)
        page.set_default_timeout(60_000)
        page.route(lambda url: not url.startswith(address), refuse)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda said: said.type == "error" and faults.append(said.text))
        page.goto(name)
        return page

    yield visit
    for page in pages:
        page.close()
    assert faults[:5] == []
