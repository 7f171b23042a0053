"""Simulated instances, each kept in a ConfigMap so that it outlives the controller.

An instance's name follows from its claim's UID, so the API server itself refuses a second launch.
"""

import hashlib
import logging
from functools import lru_cache

import msgspec

from moksu.api.core import ConfigMap, Taint
from moksu.api.model import Json, Model
from moksu.api.nodeclaim import NodeClaim
from moksu.providers.base import Instance
from moksu.providers.simulated.faults import NAMESPACE
from moksu.providers.simulated.machine import SimulatedMachine

log = logging.getLogger(__name__)

ID_PREFIX = "simulated://"
INSTANCE_LABEL = "moksu.sh/simulated-instance"
_KEY = "instance"


class SimulatedInstance(Model):
    machine: SimulatedMachine
    claim_name: str
    launched_at: float
    joins_at: float | None
    """None for one that never joins."""
    cloud_labels: dict[str, str] = {}
    """Those of the machine's labels that the type and offering gave it."""
    startup_taints: tuple[Taint, ...] = ()
    image_id: str = ""
    class_digest: str = ""
    ends_at: float | None = None
    """Set by an interruption notice."""

    @property
    def name(self) -> str:
        return self.machine.name

    def manifest(self) -> Json:
        return {
            "metadata": {"name": self.name, "namespace": NAMESPACE, "labels": {INSTANCE_LABEL: "true"}},
            "data": {_KEY: msgspec.json.encode(self).decode()},
        }

    def as_instance(self) -> Instance:
        return Instance(
            provider_id=self.machine.provider_id,
            claim_name=self.claim_name,
            launched_at=self.launched_at,
            labels=self.cloud_labels,
            capacity=self.machine.capacity,
            allocatable=self.machine.allocatable,
            image_id=self.image_id,
        )


def name_for(claim: NodeClaim) -> str:
    return "sim-" + hashlib.blake2b(claim.uid.encode(), digest_size=6).hexdigest()


def name_in(provider_id: str) -> str | None:
    """None for another provider's id."""
    return provider_id.removeprefix(ID_PREFIX) if provider_id.startswith(ID_PREFIX) else None


def key_of(name: str) -> str:
    return f"{NAMESPACE}/{name}"


def instance_in(record: ConfigMap | None) -> SimulatedInstance | None:
    if record is None or INSTANCE_LABEL not in record.labels:
        return None
    return _decode(record.name, record.data.get(_KEY, ""))


@lru_cache(maxsize=1024)
def _decode(name: str, text: str) -> SimulatedInstance | None:
    try:
        return msgspec.json.decode(text, type=SimulatedInstance)
    except msgspec.DecodeError as error:
        log.error(
            "skipped a simulated instance that cannot be read", extra={"instance": name, "error": str(error)}
        )
        return None
