"""EC2's descriptions of types, cut down to what moksu reads."""

from moksu.catalog.types import Offering
from moksu.providers.aws.catalog import ec2


def record(name="m5.large", cpus=2, memory=8192, arch="x86_64", interfaces=3, addresses=10, **more):
    card = {"NetworkCardIndex": 0, "MaximumNetworkInterfaces": interfaces, "BaselineBandwidthInGbps": 0.75}
    return {
        "InstanceType": name,
        "Hypervisor": "nitro",
        "ProcessorInfo": {
            "SupportedArchitectures": [arch],
            "Manufacturer": "Intel",
            "SustainedClockSpeedInGhz": 3.1,
        },
        "VCpuInfo": {"DefaultVCpus": cpus},
        "MemoryInfo": {"SizeInMiB": memory},
        "NetworkInfo": {"NetworkCards": [card], "Ipv4AddressesPerInterface": addresses},
        "EbsInfo": {"MaximumEbsAttachments": 27, "AttachmentLimitType": "shared"},
        **more,
    }


def ec2_type(*arguments, **fields):
    return ec2.instance_type(
        record(*arguments, **fields), "test-1", [Offering("test-1a", "on-demand", 0.096)]
    )
