"""Chromium, through Playwright."""

from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from scripts.browser import launch
from tests.e2e.harness.waiting import TIMEOUT_SECONDS


@asynccontextmanager
async def chromium():
    expect.set_options(timeout=1000 * TIMEOUT_SECONDS)
    async with async_playwright() as playwright:
        browser = await launch(playwright)
        try:
            yield browser
        finally:
            await browser.close()


@asynccontextmanager
async def tab(browser, **options):
    """Fails on any script error or breach of the content security policy."""
    page = await browser.new_page(**{"viewport": {"width": 1600, "height": 1000}, **options})
    page.set_default_timeout(1000 * TIMEOUT_SECONDS)
    errors = []

    def logged(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            errors.append(message.text)

    page.on("pageerror", errors.append)
    page.on("console", logged)
    try:
        yield page
    finally:
        await page.close()
        assert errors == []
