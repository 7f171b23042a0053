"""What `moksu top` prints, and what its keys do."""

import io
import time

import pytest
from rich.console import Console

from moksu.api.errors import MoksuError
from moksu.ui.terminal.choices import Choices
from moksu.ui.terminal.screen import screen_lines
from moksu.ui.terminal.session import print_once
from tests import builders as build
from tests.ui.rig import HOSTILE, Rig, node, shop


@pytest.fixture
async def rig():
    async with Rig().running() as running:
        yield running


async def printed(rig, **choices):
    console = Console(file=io.StringIO(), width=40)
    with rig.board.audience.watching():
        await print_once(rig.board, Choices(**choices), console)
    return console.file.getvalue()


def names(text):
    table = text.split("\n\n")[1].splitlines()
    return [row.split()[0] for row in table[1:]]


async def test_plain_output_has_totals_nodes_reasons_and_savings(rig):
    rig.put(shop())

    text = await printed(rig)

    assert "rig: 3 nodes (0 spot), 3 pods, 2 pending\nCost $511/month ($0.700/h)" in text
    row = next(line for line in text.splitlines() if line.startswith("busy"))
    assert " ".join(row.split()[:11]) == "busy ready default test-1a s on-demand 2 100% 100% 0.1000 0.0000"
    assert "2 × default/huge: needs 900 CPUs" in text
    assert "$146/month now: Remove 1 node" in text
    assert "blocked: pod default/report" in text
    assert "shop/web: all 2 replicas on node busy" in text


async def test_nodes_are_sorted_and_filtered(rig):
    rig.put(shop())

    assert names(await printed(rig)) == ["pinned", "idle", "busy"]
    assert names(await printed(rig, sort="cpu")) == ["busy", "pinned", "idle"]
    assert names(await printed(rig, sort="name", reverse=True)) == ["pinned", "idle", "busy"]
    assert names(await printed(rig, filter="TEST-1A shop/web")) == ["busy"]
    assert "No node matches" in await printed(rig, filter="absent")


async def test_text_from_the_cluster_cannot_drive_the_terminal(rig):
    rig.put(
        node("odd", labels={"eks.amazonaws.com/nodegroup": HOSTILE}), build.pod("p", owner=("Job", HOSTILE))
    )

    text = await printed(rig)

    assert "\x1b" not in text
    assert text.count("\\x1b[2J[bold]") == 3


async def test_an_account_that_cannot_list_nodes_gets_an_error_rather_than_a_wait(rig):
    rig.answers["/nodes"] = (403, {})

    with pytest.raises(MoksuError, match="may not list and watch nodes"):
        await printed(rig)


async def test_the_screen_fits_any_terminal_and_keys_scroll_sort_and_filter(rig):
    rig.put(shop(), [node(f"n-{number:02}") for number in range(40)])
    picture, choices = await rig.seen(), Choices()

    def after(keys, width=80, height=24):
        choices.press(keys)
        lines = [line.plain for line in screen_lines(picture, choices, time.time(), width, height)]
        assert len(lines) == height
        return lines

    for size in ((20, 1), (60, 6), (200, 70)):
        after("", *size)
    heading, first = after("")[4:6]
    assert len(heading) <= 80
    assert first.startswith("pinned")
    assert after("\x1b[B")[5].startswith("idle")
    assert "–43 of 43" in after(" " * 9)[-1]
    assert after("/n-0q\x7f7\r")[5].startswith("n-07")
    assert "of 43 by waste, reversed" in after("\x1bsr")[-1]
    assert not choices.quit
