"""A snapshot's resource claims, handed to the restored pods with the devices that they hold."""

from moksu.api.devices import POD_CLAIM_NAME
from moksu.api.model import Json, to_json
from moksu.api.resources import PODS, RESOURCE_CLAIMS
from moksu.planning.snapshot import Snapshot
from moksu.simulation.kubernetes.controller import controller_reference
from moksu.simulation.kubernetes.devices import generated_name
from moksu.simulation.restoring.writer import Writer, plain_metadata


def restore_claims(writer: Writer, snapshot: Snapshot) -> None:
    """Call it once the pods exist, since they have new uids. A claim that no restored pod reserves is free."""
    pods = writer.server.table(PODS)
    key_by_uid = {pod.uid: pod.key for pod in snapshot.pods() if pod.spec.resource_claims}
    for claim in snapshot.resource_claims.values():
        metadata = plain_metadata(claim)
        if (entry := claim.annotations.get(POD_CLAIM_NAME)) and claim.controller:
            if (owner := pods.get(key_by_uid.get(claim.controller.uid, ""))) is None:
                continue
            metadata |= {
                "name": generated_name(owner.view, entry),
                "ownerReferences": [controller_reference(owner)],
            }
        users = (pods.get(f"{claim.namespace}/{consumer.name}") for consumer in claim.status.reserved_for)
        consumers = [{"resource": "pods", "name": user.view.name, "uid": user.uid} for user in users if user]
        status: Json = to_json(claim.status) | {"reservedFor": consumers} if consumers else {}
        writer.put(RESOURCE_CLAIMS, {"metadata": metadata, "spec": to_json(claim.spec), "status": status})
