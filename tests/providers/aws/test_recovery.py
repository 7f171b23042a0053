"""A launch is cut short at each of its steps, and every claim still gets exactly one instance."""

import asyncio

import pytest

from moksu.api.resources import NODE_CLAIMS
from moksu.providers.base import CloudError
from tests.awsbed import Refusal
from tests.e2e.harness import eventually
from tests.providers.aws.rig import ON_DEMAND, types

ATTEMPT = "moksu.sh/launch-attempt"
LARGE = types("m5.large")


@pytest.fixture(autouse=True)
def no_retries(monkeypatch):
    monkeypatch.setattr("moksu.providers.aws.gateway.MAX_ATTEMPTS", 1)


def drop(parameters):
    raise Refusal("InternalError", status=500)


async def cut_short(rig, hooks, count=3, requirements=(LARGE, ON_DEMAND)):
    """Launches claims together while `hooks` loses the request or its answer."""
    claims = [await rig.claim(*requirements, name=f"claim-{index}") for index in range(count)]
    hooks["ec2:CreateFleet"] = drop
    results = await asyncio.gather(*map(rig.provider.launch, claims), return_exceptions=True)
    del hooks["ec2:CreateFleet"]
    assert [result.code for result in results] == ["InternalError"] * count
    return claims


async def assert_one_each(rig, claims):
    instances = await asyncio.gather(*map(rig.provider.launch, claims))
    running = [each.provider_id for each in rig.bed.instances.running]
    assert sorted(each.provider_id for each in instances) == sorted(running)


def tokens(bed):
    return [call.parameters["ClientToken"] for call in bed.calls("ec2:CreateFleet")]


@pytest.mark.parametrize("lost", ["before", "after"])
@pytest.mark.parametrize("restart", [False, True])
async def test_a_lost_request_or_answer_is_sent_again_unchanged(bed, rig, lost, restart):
    bed.instances.visibility_delay = 3600
    claims = await cut_short(rig, getattr(bed.front, lost))
    if restart:
        bed.market.on_demand["m5.large"] *= 2
        await rig.edit_class(tags={"edited": "meanwhile"})
        await rig.restart()

    await assert_one_each(rig, claims)

    assert len(tokens(bed)) == 2
    assert len(set(tokens(bed))) == 1


async def test_instances_are_found_by_their_tag_and_spared_meanwhile(bed, rig):
    claims = await cut_short(rig, bed.front.after)
    await rig.restart()
    assert [each.launch_pending for each in await rig.provider.list_instances()] == [True] * 3

    await assert_one_each(rig, claims)

    assert len(tokens(bed)) == 1


async def test_claims_that_the_attempt_was_not_yet_saved_on_join_it(bed, rig):
    claims = await cut_short(rig, bed.front.before)
    await rig.patch(NODE_CLAIMS, "claim-0", {"metadata": {"annotations": {ATTEMPT: None}}})
    await rig.restart()

    await assert_one_each(rig, claims)


async def test_a_replayed_shortage_leads_to_a_new_token(bed, rig):
    bed.fleet.exhaust("spot")
    claims = await cut_short(rig, bed.front.after, requirements=[LARGE])
    await rig.restart()

    await assert_one_each(rig, claims)

    first, replayed, *later = tokens(bed)
    assert first == replayed
    assert later
    assert first not in later


async def test_an_old_attempt_that_launched_nothing_is_not_replayed(bed, rig):
    claims = await cut_short(rig, bed.front.before)
    rig.clock.skipped += 121
    await rig.restart()

    await assert_one_each(rig, claims)

    assert len(set(tokens(bed))) == len(tokens(bed)) == 2


async def test_a_claim_deleted_during_the_batch_takes_no_instance(bed, rig):
    claims = [await rig.claim(LARGE, ON_DEMAND, name=name) for name in ("kept", "deleted")]
    launches = asyncio.gather(*map(rig.provider.launch, claims), return_exceptions=True)
    await rig.client.delete(claims[1])

    kept, deleted = await launches

    assert isinstance(deleted, CloudError)
    assert [each.provider_id for each in bed.instances.running] == [kept.provider_id]


async def test_terminating_never_launches_and_waits_for_what_may_have_been(bed, rig):
    bed.instances.visibility_delay = 3600
    (claim,) = await cut_short(rig, bed.front.after, count=1)
    await rig.restart()
    assert not await rig.provider.terminate(claim)

    bed.instances.visibility_delay = 0
    await eventually(lambda: rig.provider.terminate(claim))

    assert (bed.instances.running, len(tokens(bed))) == ([], 1)


async def test_an_instance_that_ec2_does_not_list_yet_is_not_gone_even_after_a_restart(bed, rig):
    bed.instances.visibility_delay = 3600
    claim, _ = await rig.launch(LARGE)
    await rig.restart()

    with pytest.raises(CloudError, match="does not list"):
        await rig.provider.get(claim.provider_id)
    assert not await rig.provider.terminate(claim)

    rig.clock.skipped += 301
    assert await rig.provider.get(claim.provider_id) is None


async def test_the_listing_is_whole_or_fails_and_has_only_this_clusters_instances(bed, rig):
    ours = {
        "eks:eks-cluster-name": "demo",
        "karpenter.sh/nodepool": "a",
        "karpenter.k8s.aws/ec2nodeclass": "a",
    }
    for tags in ({}, {"eks:eks-cluster-name": "demo"}, ours | {"eks:eks-cluster-name": "demo2"}):
        bed.instances.add("m5.large", "us-east-1a", tags=tags)
    wanted = {bed.instances.add("m5.large", "us-east-1a", tags=ours).provider_id for _ in range(60)}

    assert {each.provider_id for each in await rig.provider.list_instances()} == wanted

    bed.front.before["ec2:DescribeInstances"] = lambda parameters: (
        "NextToken" in parameters and drop(parameters)
    )
    with pytest.raises(CloudError):
        await rig.provider.list_instances()
