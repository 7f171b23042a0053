"""Settings of consolidation, drift and expiry."""

from dataclasses import dataclass

from moksu.api.errors import InputError
from moksu.api.settings.fields import boolean, number, percentage, seconds, setting


@dataclass(frozen=True)
class MinSaving:
    """One of the two is set."""

    share: float = 0.0
    hourly: float = 0.0


def parse_min_saving(text: str) -> MinSaving:
    try:
        if text.endswith("%"):
            return MinSaving(share=percentage(text))
        return MinSaving(hourly=number(0)(text.removeprefix("$")))
    except InputError:
        raise InputError(
            f"{text[:64]!r} is neither a share of the bill, like 2%, nor dollars an hour, like 0.05"
        ) from None


@dataclass(frozen=True, kw_only=True)
class DisruptionSettings:
    consolidation_min_saving: MinSaving = setting(
        "3%",
        parse_min_saving,
        "Move pods only for a plan that saves this much: a share of the pool's bill, or dollars an hour.",
    )
    consolidation_move_cost: float = setting(
        "3%",
        percentage,
        "What restarting a pod costs, as a share of an hour of an average pod. Higher is calmer and dearer.",
    )
    nudge_pods: bool = setting(
        "true",
        boolean,
        "Steer pods off nodes that are to go, with a `PreferNoSchedule` taint and a low `pod-deletion-cost`. "
        "It takes the right to patch pods.",
    )
    drift_ready_timeout: float = setting(
        "5m",
        seconds,
        "Pause a pool's drift when pods stay unready this long on its new nodes. `0s` never does.",
    )
    honor_cluster_autoscaler_annotations: bool = setting(
        "true", boolean, 'Honour `safe-to-evict: "false"` on pods and `scale-down-disabled` on nodes.'
    )
    surge: bool = setting(
        "true", boolean, "Honour `moksu.sh/surge` annotations. It takes the right to patch pods."
    )
    surge_timeout: float = setting(
        "10m", seconds, "How long a surged pod's replacement has to become Ready before the surge is undone."
    )
