"""Settings of the controller process as a whole."""

from dataclasses import dataclass

from moksu.api.errors import InputError
from moksu.api.settings.fields import boolean, integer, one_of, seconds, setting

_GATES = {
    "ReservedCapacity": "reserved_capacity",
    "NodeRepair": "node_repair",
    "SpotToSpotConsolidation": "spot_to_spot_consolidation",
    "NodeOverlay": "node_overlay",
    "StaticCapacity": "static_capacity",
    "CapacityBuffer": "capacity_buffer",
}


@dataclass(frozen=True)
class FeatureGates:
    reserved_capacity: bool = True
    node_repair: bool = False
    spot_to_spot_consolidation: bool = False
    node_overlay: bool = False
    static_capacity: bool = False
    capacity_buffer: bool = False
    unknown: tuple[str, ...] = ()
    """Reported rather than refused, since a newer Karpenter's chart values may name them."""


def parse_feature_gates(text: str) -> FeatureGates:
    known: dict[str, bool] = {}
    unknown = []
    for entry in filter(None, map(str.strip, text.split(","))):
        name, separator, value = map(str.strip, entry.partition("="))
        if not separator:
            raise InputError(f"{entry!r} needs a value: write {name}=true or {name}=false")
        if name in _GATES:
            known[_GATES[name]] = boolean(value)
        else:
            unknown.append(name)
    return FeatureGates(**known, unknown=tuple(unknown))


_port = integer(0, 65535)


@dataclass(frozen=True, kw_only=True)
class GateSettings:
    feature_gates: FeatureGates = setting(
        "",
        parse_feature_gates,
        f"`Name=true` or `Name=false`, separated by commas, for {', '.join(_GATES)}. Only the first is on.",
        karpenter=True,
    )


@dataclass(frozen=True, kw_only=True)
class CoreSettings:
    dry_run: bool = setting(
        "false", boolean, "Decide, log and export metrics, but write nothing to the cluster or the cloud."
    )
    batch_idle_duration: float = setting(
        "1s", seconds, "Plan once no new pod has turned up for this long.", karpenter=True
    )
    batch_max_duration: float = setting(
        "10s", seconds, "The longest that a batch of pending pods stays open.", karpenter=True
    )
    widen_batches: bool = setting(
        "true", boolean, "While nodes boot, a third batch in close succession waits three idle durations."
    )
    hold_duration: float = setting(
        "2m", seconds, "The longest that an initialised node stays cordoned for its planned pods."
    )
    bind_address: str = setting(
        "", str, "Where metrics and probes listen. By default: every address in a pod, else loopback."
    )
    metrics_port: int = setting("8080", _port, "The port of `/metrics`.", karpenter=True)
    health_probe_port: int = setting("8081", _port, "The port of `/healthz` and `/readyz`.", karpenter=True)
    kube_client_qps: int = setting("200", integer(1), "Requests a second to the API server.", karpenter=True)
    kube_client_burst: int = setting("300", integer(1), "Requests allowed in a burst.", karpenter=True)
    disable_leader_election: bool = setting(
        "false", boolean, "Act without holding the lease. Unsafe with a second replica.", karpenter=True
    )
    leader_election_name: str = setting("karpenter-leader-election", str, "The Lease's name.", karpenter=True)
    ignore_other_leases: bool = setting(
        "false", boolean, "Act even while a Lease of the same name is being renewed in another namespace."
    )
    leader_election_namespace: str = setting(
        "", str, "The Lease's namespace. By default: the pod's own, else `kube-system`.", karpenter=True
    )
    disable_cluster_state_observability: bool = setting(
        "false", boolean, "Leave out the metrics that have a series for each node or pod.", karpenter=True
    )
    log_level: str = setting(
        "info",
        one_of("debug", "info", "warn", "error"),
        "`debug`, `info`, `warn` or `error`.",
        karpenter=True,
    )
    log_output_paths: str = setting(
        "stdout", str, "Where logs go: `stdout`, `stderr` or files, separated by commas.", karpenter=True
    )


@dataclass(frozen=True, kw_only=True)
class InertSettings:
    """Karpenter's settings that mean nothing here. They are accepted, and reported when set."""

    karpenter_service: str = setting("", str, "No effect: there are no webhooks.", karpenter=True)
    enable_profiling: bool = setting("false", boolean, "No effect: attach py-spy instead.", karpenter=True)
    disable_controller_warmup: bool = setting(
        "true", boolean, "No effect: a standby never watches the cluster.", karpenter=True
    )
    memory_limit: int = setting("-1", integer(-1), "No effect: it tunes Go's runtime.", karpenter=True)
    cpu_requests: int = setting("1000", integer(-1), "No effect: the planner uses one core.", karpenter=True)
    log_error_output_paths: str = setting(
        "stderr", str, "No effect: failures of logging itself go to standard error.", karpenter=True
    )
