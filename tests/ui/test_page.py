"""The page in Chromium, on a cluster that the test sets out."""

import re

import pytest
import pytest_asyncio
from playwright.async_api import expect

from moksu.api import labels as keys
from moksu.api.resources import NODES
from tests import builders as build
from tests.ui.browser import chromium, tab
from tests.ui.rig import HOSTILE, Rig, claimed, event, node, shop

pytestmark = pytest.mark.asyncio(loop_scope="module")


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with chromium() as running:
        yield running


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser):
    async with tab(browser) as opened:
        yield opened


@pytest_asyncio.fixture(loop_scope="module")
async def rig():
    rig = Rig()
    async with rig.running(), rig.served():
        yield rig


def card(page, name):
    return page.locator(f".node[aria-label^='{name},']")


async def test_it_shows_nodes_pods_reasons_and_savings_from_its_own_server_alone(page, rig):
    rig.put(shop())
    asked = []
    page.on("request", lambda request: asked.append(request.url))

    await page.goto(rig.url)

    await expect(page.locator("#cost .big")).to_have_text("$511/month")
    await expect(card(page, "busy")).to_contain_text(re.compile(r"on-demand\$0.100/h.*CPU100%.*Ready2 pods"))
    await expect(page.locator("#namespaces li").first).to_have_text("shop$73")
    await expect(page.locator("#pending")).to_contain_text(re.compile("2 × default/huge.*needs 900 CPUs"))
    await expect(page.locator("#savings")).to_contain_text(
        re.compile(r"Remove 1 node\$146/mo.*default/report")
    )
    await expect(card(page, "pinned")).to_contain_text("blocked")
    large, small = [await each.bounding_box() for each in await card(page, "busy").locator(".pod").all()]
    assert large["width"] * large["height"] == pytest.approx(3 * small["width"] * small["height"], rel=0.05)
    assert all(url.startswith(rig.url) for url in asked)


async def test_search_and_filters_live_in_the_url(page, rig):
    rig.put(shop())
    await page.goto(f"{rig.url}?group=nonsense&layout=constructor")
    await expect(page.locator(".node")).to_have_count(3)

    await page.get_by_label("Group").select_option("zone")
    await expect(page.locator(".group h3")).to_have_text(["test-1a", "test-1b"])
    await page.get_by_role("searchbox").fill("WEB-1")
    await page.reload()

    assert page.url == f"{rig.url}?q=WEB-1&group=zone"
    await expect(page.locator(".node .name")).to_have_text(["busy"])
    await expect(page.locator(".node .pod.dim")).to_have_count(1)
    await page.locator("#namespaces button", has_text="default").click()
    await expect(page.locator(".node .name")).to_have_text(["pinned"])
    await page.get_by_label("Show").select_option("spot")
    await page.get_by_role("button", name="Clear the filters").click()
    await expect(page.locator(".node")).to_have_count(3)


async def test_the_keyboard_reaches_a_node_its_explanation_and_its_pods(page, rig):
    rig.put(shop())
    await page.goto(rig.url)
    await expect(page.locator(".node")).to_have_count(3)

    await page.keyboard.press("/")
    await expect(page.get_by_role("searchbox")).to_be_focused()
    await page.get_by_role("button", name="Explain pool default").focus()
    for key in ("Tab", "ArrowRight", "ArrowRight", "Enter"):
        await page.keyboard.press(key)

    await expect(page.locator("#headline")).to_contain_text("default/report")
    assert "open=nodeclaim%2Fpinned" in page.url
    for key in ("Tab", "Tab", "Enter"):
        await page.keyboard.press(key)
    await expect(page.locator("#drawer-title")).to_have_text("default/report")
    await page.go_back()
    await expect(page.locator("#drawer-title")).to_have_text("pinned")
    await page.keyboard.press("Escape")
    await expect(page.get_by_role("dialog")).to_be_hidden()
    await expect(card(page, "pinned")).to_be_focused()


async def test_hostile_text_stays_text(page, rig):
    own = {keys.INSTANCE_TYPE: HOSTILE, keys.NODE_POOL: HOSTILE, keys.ZONE: "__proto__", "team": HOSTILE}
    rig.put(
        node("odd", labels=own),
        build.pod("placed", owner=("ReplicaSet", HOSTILE), nodeName="odd"),
        build.pod("waiting", owner=("ReplicaSet", HOSTILE)),
        event("Node", "odd", "FailedDraining", HOSTILE, type="Warning"),
    )

    await page.goto(rig.url)
    for place in (".group h3", ".node .type", "#legend", "#pending", "#timeline"):
        await expect(page.locator(place)).to_contain_text(HOSTILE)
    await card(page, "odd").locator(".type").click()

    await expect(page.locator("#why")).to_contain_text("<img src=x")
    await expect(page.locator("#contents")).to_contain_text(f"team={HOSTILE}")
    await page.get_by_label("Group").select_option("zone")
    await expect(page.locator(".group h3")).to_have_text("__proto__")
    await expect(page.locator("img")).to_have_count(1)
    assert await page.evaluate("window.hacked") is None


async def test_empty_loading_unreachable_and_disconnected_each_say_so_and_pass(page):
    first, second = Rig(), Rig()
    async with first.served():
        await page.goto(first.url)
        await expect(page.locator("#no-nodes")).to_contain_text("Reading the cluster")
        async with first.running():
            await expect(page.locator("#no-nodes")).to_contain_text("No nodes yet")
            first.put(node("before"))
            await expect(card(page, "before")).to_be_visible()
            first.down = True
            await expect(page.get_by_role("alert")).to_contain_text("Cannot reach the API server")
            first.down = False
            await expect(page.get_by_role("status")).to_have_text("Live")

    await expect(page.get_by_role("status")).to_have_text("Disconnected")
    await expect(card(page, "before")).to_be_visible()
    second.put(node("after"))
    async with second.running(), second.served(first.port):
        await expect(page.locator(".node .name")).to_have_text(["after"])
        await expect(page.get_by_role("alert")).to_be_hidden()


async def test_the_theme_follows_the_system_unless_chosen(page, rig):
    light, dark = "rgb(241, 242, 245)", "rgb(11, 14, 20)"
    await page.goto(rig.url)
    await expect(page.locator("body")).to_have_css("background-color", light)

    await page.emulate_media(color_scheme="dark")
    await expect(page.locator("body")).to_have_css("background-color", dark)
    await page.get_by_label("Theme").select_option("light")
    await expect(page.locator("body")).to_have_css("background-color", light)


async def test_a_large_fleet_becomes_tiles_and_cards_are_painted_only_near_the_screen(page, rig):
    rig.put([node(f"n-{number:03}") for number in range(200)])
    await page.goto(rig.url)
    await expect(page.locator(".tile")).to_have_count(200)

    rig.api.delete(NODES, "n-000")
    await expect(page.locator(".tile")).to_have_count(199)
    await page.get_by_label("View").select_option("cards")

    await expect(card(page, "n-001")).to_contain_text("Ready")
    await expect(card(page, "n-199")).to_be_empty()
    await card(page, "n-199").scroll_into_view_if_needed()
    await expect(card(page, "n-199")).to_contain_text("Ready")


async def test_search_finds_what_the_page_prints(page, rig):
    spot = {keys.NODE_POOL: "spot", keys.NODE_CLASS: "default"}
    rig.put(shop(), node("cheap", labels=spot), build.pod("cron", nodeName="cheap"))
    await page.goto(rig.url)
    for query, names in {
        "karpenter.sh/nodepool=spot": ["cheap"],
        "shop/web-1": ["busy"],
        "default": ["busy", "idle", "pinned"],
        "default/huge-1": [],
    }.items():
        await page.get_by_role("searchbox").fill(query)
        await expect(page.locator(".node .name")).to_have_text(names)

    await page.locator("#pending button", has_text="1 of 2 × default/huge").click()
    await expect(page.locator("#drawer-title")).to_have_text("default/huge-1")


async def test_every_namespace_exposed_service_and_decision_has_its_row(page, rig):
    decided = [
        event(
            "NodePool",
            name,
            "DisruptionDecided",
            f"Empty: remove 1 node, moving 0 pods and saving $0.100/h ({name})",
        )
        for name in ("old-a", "old-b")
    ]
    decided[1] |= {key: decided[0][key] for key in ("involvedObject", "lastTimestamp")}
    rig.put(shop(), decided, [build.pod("p", "10m", namespace=f"n{n}", nodeName="pinned") for n in range(60)])
    await page.goto(rig.url)

    await expect(page.locator("#namespaces li")).to_have_count(62)
    await expect(page.locator("#legend")).to_contain_text("shop/web")
    await expect(page.locator("#savings")).to_contain_text("keeps 1 node of pool default")
    await page.locator("#exposure button", has_text="All 2 replicas on busy").click()
    await expect(page.locator(".node .name")).to_have_text(["busy"])
    await expect(page.locator("#timeline button", has_text="Decided")).to_have_count(2)
    await page.locator("#timeline button", has_text="Decided").last.click()
    await expect(page.locator("#drawer-title")).to_have_text("Decision to remove 1 node")
    await expect(page.locator("#why")).to_contain_text("old-b")


async def test_a_pending_row_leads_with_its_own_pool_and_names_the_clouds_error(page, rig):
    tainted = build.pool("aaa", template={"taints": [{"key": "other", "effect": "NoSchedule"}]})
    claim, _ = claimed("asked-x", annotations={"moksu.sh/bought-for": '{"default/big": 1}'})
    rig.put(build.node_class(), tainted, build.pool("abc"), build.pool("asked"), claim | {"status": {}})
    rig.put(build.replicas("big", 1, cpu="900", nodeSelector={keys.NODE_POOL: "asked"}))
    await rig.seen()
    rig.put(event("NodeClaim", "asked-x", "InsufficientCapacityError", "none left", type="Warning"))
    await page.goto(rig.url)

    await expect(page.locator("#pending .detail")).to_have_text(
        re.compile("^asked: needs 900 CPUs.*none left$")
    )
    await page.locator("#pending button").click()
    await expect(page.locator("#why")).to_contain_text("none left")


async def test_on_a_phone_trouble_is_in_sight_and_explanations_scroll_only_down(browser):
    rig = Rig()
    rig.put(shop(), [node(f"n-{number}") for number in range(30)])
    async with tab(browser, viewport={"width": 360, "height": 640}) as page, rig.running():
        async with rig.served():
            await page.goto(rig.url)
            await expect(page.locator("#pending button")).to_be_in_viewport()
            await page.locator("#pending button").click()
            await expect(page.locator("#why")).to_contain_text("Pool by pool")
            assert await page.locator("#drawer").evaluate("it => it.scrollWidth <= it.clientWidth")
            await page.keyboard.press("End")
            await expect(page.locator("#why tr").last).to_be_in_viewport()
            await page.keyboard.press("Escape")
            await card(page, "n-9").scroll_into_view_if_needed()
            assert await page.evaluate("document.documentElement.scrollWidth") <= 360
        await expect(page.locator(".notice")).to_be_in_viewport()
