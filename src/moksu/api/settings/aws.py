"""Settings of the AWS provider."""

import base64
import binascii
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from moksu.api.errors import InputError
from moksu.api.settings.fields import boolean, integer, number, seconds, setting


def _endpoint(text: str) -> str:
    if text and not (re.fullmatch(r"https://[!-~]+", text) and _has_host(text)):
        raise InputError(f"{text!r} is not an https URL")
    return text


def _has_host(url: str) -> bool:
    try:
        return bool(urlsplit(url).hostname)
    except ValueError:
        return False


def _base64(text: str) -> str:
    joined = "".join(text.split())
    try:
        base64.b64decode(joined, validate=True)
    except (binascii.Error, ValueError):
        raise InputError("the certificate must be base64-encoded") from None
    return joined


def _interval(text: str) -> float:
    if (value := seconds(text)) < 1:
        raise InputError(f"{text!r} is shorter than 1s")
    return value


@dataclass(frozen=True, kw_only=True)
class AwsSettings:
    cluster_name: str = setting("", str, "The EKS cluster that nodes join. Required on AWS.", karpenter=True)
    cluster_endpoint: str = setting(
        "", _endpoint, "The API server's URL as nodes reach it. By default: what EKS reports.", karpenter=True
    )
    cluster_ca_bundle: str = setting(
        "", _base64, "The cluster's CA certificate, in base64. By default: discovered.", karpenter=True
    )
    eks_control_plane: bool = setting(
        "false",
        boolean,
        "Insist on EKS's description of the cluster, even with an endpoint set.",
        karpenter=True,
    )
    interruption_queue: str = setting(
        "", str, "The SQS queue of spot warnings, health events and state changes.", karpenter=True
    )
    act_on_rebalance: bool = setting(
        "false", boolean, "Replace a spot node on a rebalance recommendation, before any warning."
    )
    isolated_vpc: bool = setting(
        "false", boolean, "Never call the Price List API, nor clean up instance profiles.", karpenter=True
    )
    reserved_enis: int = setting(
        "0",
        integer(0, 100),
        "Network interfaces that hold no pods, as with custom networking.",
        karpenter=True,
    )
    vm_memory_overhead_percent: float = setting(
        "0.075",
        number(0, 0.99),
        "The fraction of memory taken as lost to the VM, until a node of the type has been seen.",
        karpenter=True,
    )
    count_disks: bool = setting(
        "true", boolean, "Count what each node's disks cost when choosing between nodes."
    )
    disable_dry_run: bool = setting(
        "false", boolean, "Do not try each node class's permissions with EC2 dry runs.", karpenter=True
    )
    enable_zonal_shift: bool = setting(
        "false",
        boolean,
        "Launch nothing in a zone that ARC has shifted the cluster away from.",
        karpenter=True,
    )
    ami_refresh_interval: float = setting(
        "1m", _interval, "How often images and the cluster's version are looked up.", karpenter=True
    )
    subnet_refresh_interval: float = setting(
        "1m", _interval, "How often subnets and their free addresses are looked up.", karpenter=True
    )
