"""Debian's Chromium, driven by Playwright, on a running installation."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from playwright.sync_api import Page, expect, sync_playwright

from tests.support.processes import find_program

expect.set_options(timeout=30_000)  # As patient as a click, for a busy machine.

# It must look up no name and reach no host but loopback.
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@dataclass
class Tab:
    page: Page
    # Console errors, script errors and broken content security policies.
    errors: list[str]


@contextmanager
def browser_tab(width: int = 1280, scheme: str = "light") -> Iterator[Tab]:
    program = find_program("chromium", install="chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        page = browser.new_page(viewport={"width": width, "height": 800}, color_scheme=scheme)
        tab = Tab(page, [])
        page.on("console", lambda line: line.type == "error" and tab.errors.append(line.text))
        page.on("pageerror", lambda error: tab.errors.append(str(error)))
        try:
            yield tab
        finally:
            browser.close()
