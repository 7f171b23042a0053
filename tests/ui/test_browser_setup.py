"""`make browser` on a machine without one."""

import pytest

from scripts import browser


@pytest.mark.parametrize(
    ("distribution", "as_root", "last_words"),
    [
        ("", None, ["--only-shell"]),
        ("debian", None, ["--only-shell"]),
        ("debian", [], ["--no-install-recommends", "--only-shell"]),
        ("debian", ["sudo"], ["--only-shell", "--no-install-recommends"]),
        ("ubuntu", ["sudo"], ["--only-shell", "install-deps"]),
    ],
)
def test_sudo_is_the_last_resort(distribution, as_root, last_words):
    ways = browser.ways_to_install(distribution, as_root)
    assert [commands[-1][-2] for commands in ways] == last_words
    assert not any("sudo" in command for command in ways[0])


def test_ways_are_tried_until_a_browser_starts(monkeypatch, tmp_path):
    installed, too_many = tmp_path / "installed", tmp_path / "too-many"

    async def problem():
        return "" if installed.exists() else "none starts"

    ways = [[["false"]]]
    monkeypatch.setattr(browser, "_problem", problem)
    monkeypatch.setattr(browser, "_as_root", lambda: None)
    monkeypatch.setattr(browser, "ways_to_install", lambda *_: ways)
    with pytest.raises(SystemExit, match="none starts"):
        browser.main()
    ways += [[["touch", str(installed)]], [["touch", str(too_many)]]]
    browser.main()
    assert (installed.exists(), too_many.exists()) == (True, False)
