"""What a running controller has learnt from the comings and goings of the cluster's pods."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from moksu.api.pod import Pod

HOUR = 3600.0


@dataclass(frozen=True, kw_only=True)
class LoadTrend:
    """The default describes a quiet cluster, which is what files and a new process see."""

    rising_until: float = 0.0
    """Until this time, a scale-up counts as under way."""
    churning: bool = False
    """Pods keep coming and going by themselves."""
    horizon: float = HOUR
    """How many seconds a saving can be expected to last before the load has changed."""
    headroom: tuple[Pod, ...] = ()
    """Pods that exist only in plans, and stand for those that the next minute may bring."""
    least_cpus: float = 0.0
    """A smaller node than this would be full at once."""
    moved: Mapping[str, float] = field(default_factory=dict)
    """When each pod that took an evicted pod's place was created, by key."""
