"""Storage, versions, watches and deletion."""

import asyncio
from contextlib import aclosing

import msgspec

from moksu.api.resources import (
    CONFIG_MAPS,
    LIMIT_RANGES,
    NODE_CLAIMS,
    NODE_POOLS,
    NODES,
    POD_TEMPLATES,
    PODS,
    PRIORITY_CLASSES,
    RUNTIME_CLASSES,
    owner_reference,
)
from moksu.kube.client import decode_metadata
from tests import builders as build
from tests.simulation.contract.both import on_both, status_of

OURS = {"labels": "suite=contract"}


def note(name, labels=None, **metadata):
    labels = {"suite": "contract", **(labels or {})}
    return {
        "metadata": {"name": name, "namespace": "default", "labels": labels, **metadata},
        "data": {"a": "1"},
    }


@on_both
async def test_a_merge_patch_changes_only_what_it_names(api):
    created = await api.create(CONFIG_MAPS, note("one"))
    patched = await api.patch(CONFIG_MAPS, created.key, {"data": {"b": "2"}})
    assert patched.data == {"a": "1", "b": "2"}
    assert int(patched.metadata.resource_version) > int(created.metadata.resource_version)
    assert await api.patch(CONFIG_MAPS, created.key, {"data": {"b": "2"}}) == patched
    assert (await api.patch(CONFIG_MAPS, created.key, {"data": {"a": None}})).data == {"b": "2"}


@on_both
async def test_stale_and_malformed_writes_are_refused(api):
    created = await api.create(CONFIG_MAPS, note("one"))
    await api.patch(CONFIG_MAPS, created.key, {"data": {"a": "2"}})
    stale = {"metadata": {"resourceVersion": created.metadata.resource_version}, "data": {"a": "3"}}
    assert await status_of(api.patch(CONFIG_MAPS, created.key, stale)) == 409
    assert await status_of(api.create(CONFIG_MAPS, note("one"))) == 409
    assert await status_of(api.patch(CONFIG_MAPS, "default/none", {"data": {}})) == 404
    assert await status_of(api.create(CONFIG_MAPS, note("two", namespace="nowhere"))) == 404
    assert await status_of(api.create(CONFIG_MAPS, note("Two"))) == 422
    assert await status_of(api.create(CONFIG_MAPS, note("two", {"app": "a b"}))) == 422
    assert await status_of(api.create(CONFIG_MAPS, note("two", {"app": "a" * 64}))) == 422
    assert await status_of(api.create(CONFIG_MAPS, note("two", annotations={"a": "a" * 300_000}))) == 422


@on_both
async def test_status_is_written_apart_from_spec(api):
    pool = await api.add(build.pool() | {"status": {"nodes": 3}})
    assert (pool.status.nodes, pool.metadata.generation) == (0, 1)
    both = {"metadata": {"labels": {"a": "b"}}, "spec": {"weight": 5}, "status": {"nodes": 2}}
    pool = await api.patch(NODE_POOLS, pool.key, both, "status")
    assert (pool.status.nodes, bool(pool.spec.weight), pool.labels, pool.metadata.generation) == (
        2,
        False,
        {},
        1,
    )
    pool = await api.patch(NODE_POOLS, pool.key, both | {"status": {"nodes": 9}})
    assert (pool.status.nodes, pool.spec.weight, pool.metadata.generation) == (2, 5, 2)


@on_both
async def test_a_pod_templates_generation_follows_its_template(api):
    shape = {"metadata": {"name": "shape", "namespace": "default"}, "template": {"spec": build.pod_spec()}}
    first = await api.create(POD_TEMPLATES, shape)
    relabelled = await api.patch(POD_TEMPLATES, first.key, {"metadata": {"labels": {"a": "b"}}})
    edited = await api.patch(POD_TEMPLATES, first.key, {"template": {"spec": build.pod_spec("2")}})
    await api.delete(edited)
    assert [each.metadata.generation for each in (first, relabelled, edited)] == [1, 1, 2]


@on_both
async def test_custom_resources_are_defaulted_pruned_and_validated(api):
    await api.add(build.pool(colour="red"))
    spec = (await api.get_raw(NODE_POOLS, "default"))["spec"]
    assert "colour" not in spec
    assert spec["template"]["spec"]["expireAfter"] == "720h"
    assert spec["disruption"]["budgets"] == [{"nodes": "10%"}]
    assert await status_of(api.add(build.pool("heavy", weight=101))) == 422
    assert await status_of(api.patch(NODE_POOLS, "default", {"spec": {"replicas": 1}})) == 422
    claim = await api.create(
        NODE_CLAIMS, {"metadata": {"generateName": "a-"}, "spec": spec["template"]["spec"]}
    )
    assert len(claim.name) == len("a-") + 5
    assert await status_of(api.patch(NODE_CLAIMS, claim.key, {"spec": {"expireAfter": "1h"}})) == 422


@on_both
async def test_a_finalizer_holds_back_deletion(api):
    manifest = build.pool()
    manifest["metadata"]["finalizers"] = ["test.moksu.sh/a"]
    pool = await api.add(manifest)
    await api.delete(pool)
    held = await api.get(NODE_POOLS, pool.key)
    assert (held.deleting, held.metadata.generation) == (True, 2)
    another = {"metadata": {"finalizers": ["test.moksu.sh/a", "test.moksu.sh/b"]}}
    assert await status_of(api.patch(NODE_POOLS, pool.key, another)) == 422
    last = await api.patch(NODE_POOLS, pool.key, {"metadata": {"finalizers": []}})
    assert last.metadata.resource_version == held.metadata.resource_version
    assert await api.get(NODE_POOLS, pool.key) is None


@on_both
async def test_deletion_spares_a_namesake(api):
    first = await api.create(CONFIG_MAPS, note("one"))
    await api.delete(first)
    second = await api.create(CONFIG_MAPS, note("one"))
    await api.delete(first)
    assert await api.get(CONFIG_MAPS, first.key) == second


@on_both
async def test_an_object_goes_with_its_last_owner(api):
    one, two = [await api.create(CONFIG_MAPS, note(name)) for name in ("one", "two")]
    await api.create(CONFIG_MAPS, note("child", ownerReferences=[owner_reference(one), owner_reference(two)]))
    await api.delete(one)
    await api.until(CONFIG_MAPS, lambda notes: len(notes[0].metadata.owner_references) == 1, **OURS)
    await api.delete(two)
    await api.until(CONFIG_MAPS, lambda notes: not notes, **OURS)


@on_both
async def test_selectors(api):
    for name, labels in (("a", {"tier": "web"}), ("b", {"tier": "db"}), ("c", {})):
        await api.create(CONFIG_MAPS, note(name, labels))
    cases = {"tier=web": "a", "tier!=web": "bc", "tier": "ab", "!tier": "c", "tier in (db, web)": "ab"}
    for selector, names in (cases | {"tier notin (db)": "ac"}).items():
        found = await api.list(CONFIG_MAPS, labels=f"suite=contract,{selector}")
        assert "".join(each.name for each in found) == names
    assert [each.name for each in await api.list(CONFIG_MAPS, fields="metadata.name=b")] == ["b"]
    assert await status_of(api.list(CONFIG_MAPS, fields="data.a=1")) == 400


@on_both
async def test_pages_show_the_moment_of_the_first(api):
    notes = [await api.create(CONFIG_MAPS, note(name)) for name in "abc"]
    query = {"limit": "2", "labelSelector": "suite=contract"}
    first = msgspec.json.decode(await api.request("GET", CONFIG_MAPS.collection_path(), query=query))
    await api.delete(notes[2])
    query["continue"] = first["metadata"]["continue"]
    second = msgspec.json.decode(await api.request("GET", CONFIG_MAPS.collection_path(), query=query))
    assert [item["metadata"]["name"] for item in first["items"] + second["items"]] == ["a", "b", "c"]
    assert second["metadata"]["resourceVersion"] == first["metadata"]["resourceVersion"]


@on_both
async def test_a_watch_replays_changes_to_its_selection_in_order(api):
    start = await api.create(CONFIG_MAPS, note("start"))
    one = await api.create(CONFIG_MAPS, note("one"))
    for suite in ("other", "contract"):
        await api.patch(CONFIG_MAPS, one.key, {"metadata": {"labels": {"suite": suite}}})
    await api.patch(CONFIG_MAPS, one.key, {"data": {"a": "2"}})
    await api.delete(one)
    seen = []
    async with aclosing(api.watch(CONFIG_MAPS, start.metadata.resource_version, **OURS)) as events:
        async for event in events:
            if event.type != "BOOKMARK":
                seen.append((event.type, int(decode_metadata(event.object).metadata.resource_version)))
            if len(seen) == 5:
                break
    types, versions = zip(*seen, strict=True)
    assert types == ("ADDED", "DELETED", "ADDED", "MODIFIED", "DELETED")
    assert list(versions) == sorted(set(versions))


@on_both
async def test_a_node_is_tainted_while_unready_or_cordoned(api):
    node = await api.create(NODES, {"metadata": {"name": "new"}, "spec": {"providerID": "a"}})
    assert [str(taint) for taint in node.spec.taints] == ["node.kubernetes.io/not-ready:NoSchedule"]
    assert await status_of(api.patch(NODES, "new", {"spec": {"providerID": "b"}})) == 422
    twice = [{"key": "a", "effect": "NoSchedule"}] * 2
    assert await status_of(api.patch(NODES, "new", {"spec": {"taints": twice}})) == 422
    await api.delete(node)
    await api.add_node("held", unschedulable=True)
    cordon = ["node.kubernetes.io/unschedulable:NoSchedule"]
    await api.until(NODES, lambda nodes: [str(taint) for taint in nodes[0].spec.taints] == cordon)
    await api.patch(NODES, "held", {"spec": {"unschedulable": None}})
    await api.until(NODES, lambda nodes: not nodes[0].spec.taints)


@on_both
async def test_a_pod_is_bound_once(api):
    pod = await api.add(build.pod("one", schedulerName="nobody"))
    assert (pod.phase, pod.unschedulable, len(pod.spec.tolerations)) == ("Pending", False, 2)
    assert await status_of(api.patch(PODS, pod.key, {"spec": {"nodeName": "a"}})) == 422
    await api.bind(pod, "a")
    assert await status_of(api.bind(pod, "b")) == 409
    assert (await api.get(PODS, pod.key)).node_name == "a"
    gated = await api.add(build.pod("gated", schedulingGates=[{"name": "wait"}]))
    assert await status_of(api.bind(gated, "a")) == 409


@on_both
async def test_a_new_pod_takes_its_defaults_overhead_and_priority(api):
    limits = [{"type": "Container", "defaultRequest": {"cpu": "300m", "memory": "1Gi"}}]
    await api.create(
        LIMIT_RANGES, {"metadata": {"name": "defaults", "namespace": "default"}, "spec": {"limits": limits}}
    )
    sandboxed = {"handler": "kata", "overhead": {"podFixed": {"cpu": "50m"}}}
    await api.create(RUNTIME_CLASSES, {"metadata": {"name": "kata"}, **sandboxed})
    await api.create(PRIORITY_CLASSES, {"metadata": {"name": "high"}, "value": 7})
    await asyncio.sleep(0.5)  # admission reads caches, and nothing shows when they have caught up
    manifest = build.pod("one", runtimeClassName="kata", priorityClassName="high")
    del manifest["spec"]["containers"][0]["resources"]["requests"]["cpu"]
    pod = await api.add(manifest)
    assert (pod.requests, pod.spec.priority) == ({"cpu": 350, "memory": 128 * 2**20, "pods": 1}, 7)
    assert await status_of(api.add(build.pod("two", priorityClassName="unknown"))) == 403


@on_both
async def test_a_running_pod_is_deleted_gracefully(api):
    await api.add_node("a")
    running = await api.add(build.pod("running", nodeName="a", terminationGracePeriodSeconds=600))
    await api.delete(running)
    deadline = (await api.get(PODS, running.key)).deleted_at
    assert 600 <= deadline - running.created_at < 660
    await api.delete(running, grace_seconds=900)
    assert (await api.get(PODS, running.key)).deleted_at == deadline
    await api.delete(running, grace_seconds=500)
    assert (await api.get(PODS, running.key)).deleted_at == deadline - 100
    await api.delete(running, grace_seconds=0)
    await api.delete(await api.add(build.pod("unplaced", schedulerName="nobody")))
    assert await api.list(PODS) == []
