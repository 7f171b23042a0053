"""The dashboard beside a running controller."""

import time

import pytest

from moksu.api.settings import parse_settings
from moksu.api.timestamps import format_timestamp
from moksu.controllers.published import NAME, pack_offerings
from moksu.ui.board import Board
from tests import builders as build
from tests.ui.rig import Rig, claimed, pool


async def test_it_shows_the_controllers_prices_and_plans_with_its_settings():
    rig = Rig()
    rig.board = Board(rig, parse_settings({}), None)
    data = {
        "renewedAt": format_timestamp(time.time()),
        "settings": '{"cluster-limits": "cpu=4"}',
        "offerings": pack_offerings({"default": (build.instance_type("m", 4, "16Gi", 0.33),)}, {}),
    }
    metadata = {"name": NAME, "namespace": "kube-system"}
    rig.put({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    rig.put(
        build.node_class(), pool(), claimed("full"), build.pod("a", 4, nodeName="full"), build.pod("b", 1)
    )

    async with rig.running():
        picture = await rig.seen(
            lambda seen: seen.pending and seen.pending[0].state == "blocked" and seen.totals.cost
        )

    assert (picture.totals.cost, picture.status.estimated_prices) == (pytest.approx(0.33), False)
    assert "cluster" in picture.pending[0].reason
