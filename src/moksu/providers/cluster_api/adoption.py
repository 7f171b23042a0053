"""A NodeClaim for a Machine that Cluster API made in place of one of moksu's."""

import hashlib
import logging

from moksu.api import labels
from moksu.api.hashing import POOL_HASH_VERSION, pool_hash
from moksu.api.model import to_json
from moksu.api.nodepool import NodePool
from moksu.api.resources import NODE_CLAIMS, owner_reference
from moksu.providers.base import ProviderContext
from moksu.providers.cluster_api.objects import DEPLOYMENT_ANNOTATION, MACHINE_ANNOTATION, Machine

log = logging.getLogger(__name__)

_NAME_PREFIX_LENGTH = 54


async def adopt(context: ProviderContext, machine: Machine, pool: NodePool) -> None:
    """The name follows from the Machine, so a repeat is refused. No limit applies: the Machine exists already."""
    template = pool.spec.template
    suffix = hashlib.blake2b(machine.uid.encode(), digest_size=4).hexdigest()
    name = f"{pool.name[:_NAME_PREFIX_LENGTH].rstrip('.')}-{suffix}"
    spec = to_json(template.spec)
    if machine.status.node_ref:
        spec.pop("startupTaints", None)  # whatever removes them has had its turn
    metadata = {
        "name": name,
        "labels": {
            **(template.metadata.labels or {}),
            labels.NODE_POOL: pool.name,
            template.spec.node_class_ref.label: pool.node_class_name,
        },
        "annotations": {
            **(template.metadata.annotations or {}),
            labels.POOL_HASH: pool_hash(pool),
            labels.POOL_HASH_VERSION: POOL_HASH_VERSION,
            DEPLOYMENT_ANNOTATION: machine.deployment_key,
            MACHINE_ANNOTATION: machine.key,
        },
        "ownerReferences": [owner_reference(pool)],
        "finalizers": [labels.TERMINATION_FINALIZER],
    }
    await context.client.create(NODE_CLAIMS, {"metadata": metadata, "spec": spec})
    log.info("adopted a Machine", extra={"claim": name, "machine": machine.key})
