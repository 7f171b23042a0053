"""Drift of the template, as a dump or a hand-over from Karpenter presents it."""

import pytest

from moksu.api import labels as keys
from moksu.api.hashing import pool_hash
from moksu.planning.model.drift import drift_of
from tests import builders as b
from tests.planning.disruption.clusters import node


def drift(pool, *, on_claim, on_pool, version="v3"):
    claim, *rest = node("a", b.S)
    claim["spec"]["expireAfter"] = "720h0m0s"
    claim["metadata"]["annotations"] = {keys.POOL_HASH: on_claim, keys.POOL_HASH_VERSION: version}
    pool["metadata"]["annotations"] = {keys.POOL_HASH: on_pool, keys.POOL_HASH_VERSION: "v3"}
    snapshot = b.snapshot(pool, claim, rest)
    return drift_of(snapshot.claims["a"], snapshot, b.NOW)


HASH = pool_hash(b.typed(b.pool()))


@pytest.mark.parametrize(
    "hashes",
    [
        {"on_claim": HASH, "on_pool": HASH},
        {"on_claim": HASH, "on_pool": "stale"},
        {"on_claim": "theirs", "on_pool": "theirs"},
        {"on_claim": "older", "on_pool": HASH, "version": "v2"},
    ],
)
def test_taking_over_drifts_no_node(hashes):
    assert drift(b.pool(), **hashes) is None


def test_an_edit_that_no_controller_has_seen_is_drift_and_is_named():
    found = drift(b.pool(template={"expireAfter": "24h"}), on_claim=HASH, on_pool=HASH)
    assert found.message == "expireAfter is 720h on this node and 24h in the pool"
