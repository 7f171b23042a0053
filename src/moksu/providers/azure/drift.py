"""Whether a machine still matches its class and its cluster, under the reasons that Azure's provider uses."""

from collections.abc import Iterator

from moksu.api.nodeclaim import NodeClaim
from moksu.providers.azure import names
from moksu.providers.azure.market import AzureMarket, version_key
from moksu.providers.azure.nodeclass import AKSNodeClass
from moksu.providers.azure.records import AksMachine


def drift_reasons(
    claim: NodeClaim, node_class: AKSNodeClass, machine: AksMachine | None, market: AzureMarket
) -> Iterator[tuple[str, str]]:
    if claim.annotations.get(names.CLASS_HASH) not in (None, node_class.spec.hash):
        yield "NodeClassDrift", f"AKSNodeClass {node_class.name} has changed since the launch"
    if machine is None:
        return
    properties = machine.properties
    running = properties.kubernetes.current_orchestrator_version or properties.kubernetes.orchestrator_version
    if running and version_key(running) < version_key(market.kubernetes_version):
        yield "K8sVersionDrift", f"the node runs {running}, and the control plane {market.kubernetes_version}"
    # AKS chooses the image. If it passed over a release for this machine, it might for the replacement too.
    image, _, version = properties.node_image_version.rpartition("-")
    known_at_launch = max(version_key(version), version_key(properties.tags.get(names.NEWEST_IMAGE_TAG, "")))
    if version_key(newest := market.newest_images.get(image, "")) > known_at_launch:
        yield "ImageDrift", f"the node runs {properties.node_image_version}, and AKS has released {newest}"
    if properties.status.drift_action not in ("", "Synced"):
        yield (
            "ClusterConfigDrift",
            properties.status.drift_reason or "AKS asks for the machine to be replaced",
        )
