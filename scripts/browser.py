"""Finds a Chromium for the dashboard's tests, and installs one if there is none: python -m scripts.browser

One that is on the machine already is preferred, since not every network reaches Playwright's download.
"""

import asyncio
import os
import platform
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from playwright.async_api import Browser, Error, Playwright, async_playwright

# No name resolves, so whatever Chromium might want for itself, it talks to loopback alone.
_FLAGS = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_MAC_APPS = ("Chromium", "Google Chrome")
_PLAYWRIGHT = [sys.executable, "-m", "playwright"]

Command = list[str]


class NoBrowserError(Exception):
    pass


async def launch(playwright: Playwright) -> Browser:
    """The first that starts. On Ubuntu, `chromium-browser` may be only a notice to install a snap."""
    apps = (Path("/Applications", f"{name}.app", "Contents", "MacOS", name) for name in _MAC_APPS)
    installed = [*filter(None, map(shutil.which, _PROGRAMS)), *(str(app) for app in apps if app.exists())]
    failures = []
    for path in (*installed, None):  # None is Playwright's own
        try:
            return await playwright.chromium.launch(executable_path=path, args=_FLAGS)
        except Error as error:
            failures.append(f"{path or 'Playwright'}: {error.message.splitlines()[0]}")
    raise NoBrowserError("\n".join(["No Chromium starts. `make browser` installs one.", *failures]))


def ways_to_install(distribution: str, as_root: Command | None) -> list[list[Command]]:
    """In the order to try them. `as_root` goes before a command that needs root, and is None if nothing can."""
    download = [[*_PLAYWRIGHT, "install", "--only-shell", "chromium"]]
    if as_root is None or distribution not in ("debian", "ubuntu"):
        return [download]
    if distribution == "ubuntu":  # its own Chromium is a snap, so only the libraries come from it
        return [download, [[*as_root, *_PLAYWRIGHT, "install-deps", "chromium"]]]
    apt = [*as_root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    package = [[*apt, "update"], [*apt, "install", "-y", "--no-install-recommends", "chromium"]]
    return [download, package] if as_root else [package, download]


def _distribution() -> str:
    with suppress(OSError):
        return platform.freedesktop_os_release()["ID"]
    return ""


def _as_root() -> Command | None:
    """It never asks for a password."""
    if os.geteuid() == 0:
        return []
    allowed = (
        shutil.which("sudo") and subprocess.run(["sudo", "-n", "true"], capture_output=True).returncode == 0
    )
    return ["sudo", "-n"] if allowed else None


async def _problem() -> str:
    async with async_playwright() as playwright:
        try:
            await (await launch(playwright)).close()
        except NoBrowserError as error:
            return str(error).partition("\n")[2]
    return ""


def main() -> None:
    if not (problem := asyncio.run(_problem())):
        return
    distribution = _distribution()
    for commands in ways_to_install(distribution, _as_root() if distribution else None):
        for command in commands:
            print(f"The dashboard's tests need Chromium. Running: {shlex.join(command)}", file=sys.stderr)
            subprocess.run(command, check=False)
        if not (problem := asyncio.run(_problem())):
            return
    sys.exit(f"{problem}\nInstall Chromium or Google Chrome with your package manager, and run this again.")


if __name__ == "__main__":
    main()
