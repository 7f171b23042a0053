"""The annotation that caps the share of a workload's replicas on spot nodes."""

import re
from fractions import Fraction

from moksu.api.annotations import declare
from moksu.api.pod import Pod
from moksu.planning.snapshot import Snapshot

MAX_SPOT_SHARE = declare(
    "moksu.sh/max-spot-share",
    "Deployment, StatefulSet, Pod",
    "The largest share of the workload's replicas that moksu puts on spot nodes, such as `50%`, rounded down. "
    "A value that cannot be read counts as `0%`.",
)


_PERCENTAGE = re.compile(r"(\d{1,3}(?:\.\d{1,6})?)%", re.ASCII)


def declared_share(pod: Pod, snapshot: Snapshot) -> str | None:
    owner = snapshot.workload_of(pod)
    return pod.annotations.get(MAX_SPOT_SHARE, owner.annotations.get(MAX_SPOT_SHARE) if owner else None)


def parse_share(text: str) -> Fraction | None:
    match = _PERCENTAGE.fullmatch(text.strip())
    return Fraction(match[1]) / 100 if match and Fraction(match[1]) <= 100 else None


def share_problem(text: str) -> str:
    if parse_share(text) is not None:
        return ""
    return f"{MAX_SPOT_SHARE} is {text[:40]!r}, not a percentage from 0% to 100%, so no replica goes on spot"


def spot_cap(text: str, pod: Pod, counted: int, snapshot: Snapshot) -> int:
    """`counted` is the pods that run or are being placed; a scale-up may not have created them all yet."""
    owner = snapshot.workload_of(pod)
    return int((parse_share(text) or 0) * (owner.spec.replicas if owner else counted))
