"""Debian's Chromium, driven by Playwright. Import the fixtures that a test module needs:

    from tests.support.browser import browser, chromium

    def test_it(browser, lead):
        page = browser.signed_in(lead, "/insights/")
        assert_accessible(page)

A test fails when any of its pages logs an error, which a broken Content-Security-Policy does.
"""

import os
import shutil
import threading
from contextlib import contextmanager

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from django.conf import settings
from django.core.signals import request_finished, request_started
from django.db import connections
from django.test import Client
from playwright.sync_api import expect, sync_playwright

from tests.support.stack import wait_for

DESKTOP = {"width": 1280, "height": 800}
PHONE = {"width": 390, "height": 800}
EVERY_VIEW = [(scheme, size) for size in (PHONE, DESKTOP) for scheme in ("dark", "light")]
WCAG_21_AA = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"]
# To preload, axe follows each @import with an inline style of its own, which the Content-Security-Policy blocks.
AXE_OPTIONS = {"runOnly": WCAG_21_AA, "resultTypes": ["violations"], "preload": False}
PATIENCE_MS = 30_000


@contextmanager
def started():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("Chromium is not installed.")
    with sync_playwright() as playwright:
        # Chromium can resolve no name but the loopback's, so nothing in it reaches another host.
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"
        program = playwright.chromium.launch(executable_path=program, args=[only_loopback, "--no-proxy-server"])
        yield program
        program.close()


@contextmanager
def launched():
    """As `started`, in a process that also runs Django."""
    expect.set_options(timeout=PATIENCE_MS)
    connection = connections["default"]
    with pytest.MonkeyPatch.context() as patch, started() as program:
        # Playwright keeps an event loop in this thread, which Django takes for asynchronous code: it would refuse
        # queries, and open a second connection.
        patch.setitem(os.environ, "DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        connections["default"] = connection
        yield program


class Browser:
    """Each page has cookies and storage of its own, as if on another person's machine."""

    def __init__(self, chromium, url):
        self.chromium, self.url = chromium, url
        self.contexts, self.errors = [], []

    def new_page(self, **options):
        context = self.chromium.new_context(**{"base_url": self.url, "viewport": DESKTOP} | options)
        context.set_default_timeout(PATIENCE_MS)
        context.on("console", self._note)
        context.on("weberror", lambda event: self.errors.append(str(event.error)))
        self.contexts.append(context)
        return context.new_page()

    def signed_in(self, user, path="/", **options):
        """With a session made in this process. `sign_in` goes through the form."""
        client = Client()
        client.force_login(user)
        name = settings.SESSION_COOKIE_NAME
        page = self.new_page(**options)
        page.context.add_cookies([{"name": name, "value": client.cookies[name].value, "url": self.url}])
        page.goto(path)
        return page

    def _note(self, message):
        # Chromium logs each refusal that a test asks for, too. A missing static file or a crash still counts.
        refusal = "responded with a status of 4" in message.text and "/static/" not in message.location["url"]
        if message.type == "error" and not refusal:
            self.errors.append(f"{message.text} ({message.location['url']})")

    def close(self):
        for context in self.contexts:
            context.close()
        assert self.errors == []


@pytest.fixture(scope="module")
def chromium():
    """One for a module: while Playwright runs, no other test in this thread could start an event loop."""
    with launched() as program:
        yield program


@pytest.fixture
def browser(live_server, transactional_db, chromium):
    serving = set()

    def note(signal, **details):
        (serving.add if signal is request_started else serving.discard)(threading.current_thread())

    request_started.connect(note)
    request_finished.connect(note)
    browser = Browser(chromium, live_server.url)
    yield browser
    browser.close()
    # Pages poll, and a request that is still being answered could deadlock with the emptying of the tables.
    wait_for(lambda: not any(thread.is_alive() for thread in serving.copy() - {threading.current_thread()}))


def sign_in(page, username, password):
    """Fill in the sign-in form that the page shows."""
    page.fill("[name=login]", username)
    page.fill("[name=password]", password)
    with page.expect_navigation():
        page.press("[name=password]", "Enter")


def assert_accessible(page, views=(("dark", PHONE), ("light", DESKTOP))):
    """No WCAG 2.1 AA violation in any of these schemes and sizes, and no sideways scrolling."""
    page.evaluate(AXE_SCRIPT)
    for scheme, viewport in views:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(viewport)
        result = page.evaluate("options => axe.run(options)", AXE_OPTIONS)
        found = [
            f"{rule['id']}: {node['html'][:200]} {node['failureSummary']}"
            for rule in result["violations"]
            for node in rule["nodes"]
        ]
        assert not found, f"{page.url} in {scheme}:\n" + "\n".join(found)
        width = page.evaluate("document.documentElement.scrollWidth")
        assert width <= viewport["width"], f"{page.url} is {width} px wide on a screen of {viewport['width']}"
