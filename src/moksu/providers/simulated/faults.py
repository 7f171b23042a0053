"""What goes wrong, or takes time, in the simulated cloud. By default nothing does.

Set `SimulatedCloud.faults` in the same process, or write the same fields as YAML into the ConfigMap that
`faults_manifest` builds.
"""

from collections.abc import Iterable, Mapping
from typing import Annotated

import msgspec
import yaml

from moksu.api import labels as keys
from moksu.api.errors import InputError
from moksu.api.model import Json, Model

NAMESPACE = "kube-system"
FAULTS_NAME = "moksu-simulated-faults"
FAULTS_KEY = "faults"

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=10**9)]


class Offerings(Model, forbid_unknown_fields=True):
    """Those that have every field that is set."""

    instance_type: str = ""
    zone: str = ""
    capacity_type: str = ""

    def covers(self, instance_type: str, zone: str, capacity_type: str) -> bool:
        return (
            self.instance_type in ("", instance_type)
            and self.zone in ("", zone)
            and self.capacity_type in ("", capacity_type)
        )


class Nodes(Offerings):
    """Those that have every field that is set."""

    pool: str = ""
    name: str = ""
    image: str = ""
    """The value that `Faults.image` had at the node's launch."""

    def matches(self, labels: Mapping[str, str], image: str) -> bool:
        offering = (labels.get(key, "") for key in (keys.INSTANCE_TYPE, keys.ZONE, keys.CAPACITY_TYPE))
        return (
            self.covers(*offering)
            and self.pool in ("", labels.get(keys.NODE_POOL))
            and self.name in ("", labels.get(keys.HOSTNAME))
            and self.image in ("", image)
        )


def any_match(rules: Iterable[Nodes], labels: Mapping[str, str], image: str) -> bool:
    return any(rule.matches(labels, image) for rule in rules)


class Reservation(Model, forbid_unknown_fields=True):
    id: str
    instance_type: str
    zone: str
    count: Annotated[int, msgspec.Meta(ge=0)]


class Faults(Model, forbid_unknown_fields=True):
    sold_out: tuple[Offerings, ...] = ()
    launch_errors: tuple[Nodes, ...] = ()
    throttled_share: Share = 0
    """Of calls to the cloud, those that fail and do nothing."""
    lost_answer_share: Share = 0
    """Of launches and terminations, those that fail after taking effect."""
    launch_dearest: bool = False
    """Launch the dearest type that a claim lists, as a real spot request may."""
    uneven_spot: bool = False
    """Spot prices differ by type and zone, and a launch goes by capacity before price, as on EC2."""
    reservations: tuple[Reservation, ...] = ()
    image: str = "1"
    """A new value is a new AMI, so every older node drifts."""

    never_join: tuple[Nodes, ...] = ()
    never_join_share: Share = 0
    """These two are judged at launch, and hold for the instance's life."""
    dead_nodes: tuple[Nodes, ...] = ()
    """Their kubelets stop: the nodes turn NotReady, and their pods neither start nor end."""
    gpu_delay_seconds: Seconds = 0
    """How long after a node joins its extended resources and its ResourceSlices appear."""
    startup_taint_seconds: Seconds | None = None
    """How long after a node joins its startup taints go. By default they stay, as no daemon really runs."""

    pod_ready_seconds: Seconds = 0
    pod_stop_seconds: Seconds = 0
    unready_workloads: tuple[str, ...] = ()
    """As `namespace/name`. Their pods that are not Ready yet stay so."""
    unready_pods_on: tuple[Nodes, ...] = ()


def parse_faults(text: str) -> Faults:
    try:
        return msgspec.convert(yaml.safe_load(text) or {}, Faults)
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError, ValueError) as error:
        raise InputError(f"ConfigMap {NAMESPACE}/{FAULTS_NAME}: {error}") from None


def faults_manifest(faults: Faults) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": FAULTS_NAME, "namespace": NAMESPACE},
        "data": {FAULTS_KEY: yaml.safe_dump(msgspec.json.decode(msgspec.json.encode(faults)))},
    }
