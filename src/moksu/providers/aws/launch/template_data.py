"""The content of a launch template: all about an instance but its type and subnet."""

import base64
import math
from dataclasses import dataclass

from msgspec.structs import replace

from moksu.api import labels
from moksu.api.nodeclass import BlockDevice, BlockDeviceMapping, EC2NodeClassSpec
from moksu.api.quantity import PODS, parse_quantity
from moksu.catalog.types import Choice
from moksu.providers.aws import names, userdata
from moksu.providers.aws.catalog.class_capacity import (
    PARTITION,
    PLACEMENT_GROUP_ID,
    RESERVATION_INTERRUPTIBLE,
    RESERVATION_TYPE,
)
from moksu.providers.aws.catalog.disks import disks_of
from moksu.providers.aws.catalog.ec2 import EFA
from moksu.providers.aws.catalog.tenancy import TENANCY
from moksu.providers.aws.cluster import Cluster
from moksu.providers.aws.gateway import Record, tag_list
from moksu.providers.aws.launch.order import Order

_GIB = 2**30


@dataclass(frozen=True)
class Variant:
    """What differs between the templates of one order."""

    image_id: str
    max_pods: int
    efa_count: int
    reservation_id: str


def variant_of(order: Order, choice: Choice) -> Variant:
    instance_type = choice.instance_type
    return Variant(
        image_id=order.resolved.image_for(instance_type.labels) or "",
        max_pods=instance_type.capacity[PODS],
        efa_count=instance_type.capacity.get(EFA, 0) if order.efa else 0,
        reservation_id=choice.offering.labels.get(labels.RESERVATION_ID, ""),
    )


def launch_tags(order: Order, cluster: Cluster) -> dict[str, str]:
    return {**names.owner_tags(cluster.name, order.resolved.node_class), labels.NODE_POOL: order.pool}


def template_data(order: Order, variant: Variant, cluster: Cluster, *, use_reservations: bool) -> Record:
    """Raises UserDataError."""
    spec = order.resolved.spec
    tagged = [
        "network-interface",
        *(["spot-instances-request"] if order.capacity_type == labels.SPOT else []),
    ]
    partition = order.label(PARTITION)
    nested = spec.cpu_options.nested_virtualization if spec.cpu_options else None
    return _present(
        ImageId=variant.image_id,
        UserData=base64.b64encode(_user_data(order, variant, cluster)).decode() or None,
        IamInstanceProfile={"Name": order.resolved.instance_profile},
        BlockDeviceMappings=block_devices(spec) or None,
        NetworkInterfaces=_interfaces(order, variant, cluster),
        Monitoring={"Enabled": spec.detailed_monitoring},
        MetadataOptions=metadata_options(spec),
        Placement=_present(
            Tenancy=order.label(TENANCY) or "default",
            GroupId=order.label(PLACEMENT_GROUP_ID) or None,
            PartitionNumber=int(partition) if partition else None,
        ),
        CpuOptions={"NestedVirtualization": nested} if nested else None,
        EnclaveOptions={"Enabled": order.enclave},
        TagSpecifications=[
            {"ResourceType": kind, "Tags": tag_list(launch_tags(order, cluster))} for kind in tagged
        ],
        **(_reservation(order, variant) if use_reservations else {}),
    )


def block_devices(spec: EC2NodeClassSpec) -> list[Record]:
    return [_disk(mapping) for mapping in disks_of(spec)]


def metadata_options(spec: EC2NodeClassSpec) -> Record:
    metadata = spec.metadata_options
    return {
        "HttpEndpoint": metadata.http_endpoint,
        "HttpProtocolIpv6": metadata.http_protocol_ipv6,
        "HttpPutResponseHopLimit": metadata.http_put_response_hop_limit,
        "HttpTokens": metadata.http_tokens,
        # The cluster's tag has a slash in its key, which the metadata service cannot serve.
        "InstanceMetadataTags": "disabled",
    }


def _present(**fields: object) -> Record:
    return {name: value for name, value in fields.items() if value is not None}


def _user_data(order: Order, variant: Variant, cluster: Cluster) -> bytes:
    spec = order.resolved.spec
    cluster_dns = spec.kubelet.cluster_dns or ((cluster.dns_address,) if cluster.dns_address else ())
    boot = userdata.Boot(
        cluster=cluster,
        labels=dict(order.node_labels),
        taints=order.taints,
        kubelet=replace(spec.kubelet, max_pods=variant.max_pods, cluster_dns=cluster_dns),
        user_text=spec.user_data or "",
        raid0=spec.instance_store_policy == "RAID0",
        image_version=spec.alias[1] if spec.alias else "",
    )
    return userdata.render(spec.family, boot)


def _disk(mapping: BlockDeviceMapping) -> Record:
    ebs = mapping.ebs or BlockDevice()
    volume = _present(
        VolumeSize=math.ceil(parse_quantity(ebs.volume_size) / _GIB) if ebs.volume_size else None,
        VolumeType=ebs.volume_type,
        SnapshotId=ebs.snapshot_id,
        VolumeInitializationRate=ebs.volume_initialization_rate,
        Iops=ebs.iops or None,
        Throughput=ebs.throughput or None,
        Encrypted=ebs.encrypted,
        KmsKeyId=ebs.kms_key_id,
        DeleteOnTermination=ebs.delete_on_termination,
    )
    return _present(DeviceName=mapping.device_name or None, Ebs=volume or None)


def _interfaces(order: Order, variant: Variant, cluster: Cluster) -> list[Record]:
    spec = order.resolved.spec
    if spec.network_interfaces:
        slots = [
            (each.network_card_index, each.device_index, each.interface_type)
            for each in spec.network_interfaces
        ]
    elif variant.efa_count:
        # Device 0 exists only on the first card, which makes that one the primary.
        slots = [(card, min(card, 1), "efa") for card in range(variant.efa_count)]
    else:
        slots = [(0, 0, "interface")]
    groups = [group.id for group in order.resolved.security_groups]
    return [
        {
            "NetworkCardIndex": card,
            "DeviceIndex": device,
            "InterfaceType": kind,
            "Groups": groups,
            **({} if kind == "efa-only" else _addressing(spec, cluster)),  # EFA alone carries no IP traffic
        }
        for card, device, kind in slots
    ]


def _addressing(spec: EC2NodeClassSpec, cluster: Cluster) -> Record:
    tracking = spec.connection_tracking
    timeouts = tracking and _present(
        TcpEstablishedTimeout=tracking.tcp_established_timeout,
        UdpStreamTimeout=tracking.udp_stream_timeout,
        UdpTimeout=tracking.udp_timeout,
    )
    if cluster.ipv6:
        addresses = _present(PrimaryIpv6=True, Ipv6AddressCount=1, Ipv6PrefixCount=spec.ip_prefix_count)
    else:
        addresses = _present(Ipv4PrefixCount=spec.ip_prefix_count)
    return addresses | _present(
        AssociatePublicIpAddress=spec.associate_public_ip_address,
        ConnectionTrackingSpecification=timeouts or None,
    )


def _reservation(order: Order, variant: Variant) -> Record:
    """An instance that was not planned for a reservation must not take a slot in an open one."""
    if not variant.reservation_id:
        return {"CapacityReservationSpecification": {"CapacityReservationPreference": "none"}}
    market = None
    if order.label(RESERVATION_TYPE) == names.CAPACITY_BLOCK:
        market = {"MarketType": "capacity-block"}
    elif order.label(RESERVATION_INTERRUPTIBLE) == "true":
        market = {"MarketType": "interruptible-capacity-reservation"}
    specification = {
        "CapacityReservationPreference": "capacity-reservations-only",
        "CapacityReservationTarget": {"CapacityReservationId": variant.reservation_id},
    }
    return _present(CapacityReservationSpecification=specification, InstanceMarketOptions=market)
