import pytest

from moksu.api.quantity import format_resources
from moksu.providers.aws.catalog import ec2
from moksu.providers.aws.catalog.bundled import bundled_catalog
from tests.providers.aws.catalog.records import ec2_type, record


def fact(instance_type, name):
    return instance_type.labels.get(ec2.aws_label(name))


def test_m5_large_has_the_allocatable_of_a_real_node():
    m5 = ec2_type()
    assert format_resources(m5.allocatable) == {
        "cpu": "1930m",
        "memory": "6903Mi",
        "ephemeral-storage": "17327Mi",
        "pods": "29",
        "vpc.amazonaws.com/pod-eni": "9",
    }
    assert format_resources(m5.capacity)["memory"] == "8Gi"
    assert m5.volume_limits == {"ebs.csi.aws.com": 25}
    assert [fact(m5, name) for name in ("cpu-manufacturer", "network-bandwidth", "gpu-count")] == [
        "intel",
        "750",
        None,
    ]


def test_graviton_loses_memory_before_the_overhead():
    graviton = ec2_type("m6g.large", arch="arm64")
    assert graviton.labels["kubernetes.io/arch"] == "arm64"
    assert format_resources(graviton.allocatable)["memory"] == "6844Mi"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("c7i-flex.large", ["c", "7", "c7i-flex", "large", "true"]),
        ("u-6tb1.112xlarge", ["u", "1", "u-6tb1", "112xlarge", "false"]),
        ("inf2.xlarge", ["inf", "2", "inf2", "xlarge", "false"]),
    ],
)
def test_labels_from_the_name(name, expected):
    facts = ("category", "generation", "family", "size", "capability-flex")
    assert [fact(ec2_type(name), each) for each in facts] == expected


def test_gpus_and_neuron_devices():
    gpu = {"Name": "Radeon Pro V520", "Manufacturer": "AMD", "Count": 2, "MemoryInfo": {"SizeInMiB": 8192}}
    graphics = ec2_type(GpuInfo={"Gpus": [gpu]})
    assert (fact(graphics, "gpu-name"), graphics.allocatable["amd.com/gpu"]) == ("radeon-pro-v520", 2)
    neuron = ec2_type(
        NeuronInfo={"NeuronDevices": [{"Name": "Trainium", "Count": 16, "CoreInfo": {"Count": 2}}]}
    )
    assert (fact(neuron, "accelerator-manufacturer"), neuron.allocatable["aws.amazon.com/neuroncore"]) == (
        "aws",
        32,
    )


def test_macs_cannot_be_nodes():
    assert ec2.is_supported(record())
    assert not ec2.is_supported(record(arch="arm64_mac"))


def test_pod_enis_err_low_for_families_that_have_fewer_than_their_size_suggests():
    types = {listed.name: listed for listed in bundled_catalog().instance_types}
    real = {
        "m7i-flex.large": 3,
        "m8g.8xlarge": 54,
        "m7i.8xlarge": 84,
        "g5.xlarge": 4,
        "g4ad.16xlarge": 6,
        "c8i.large": 9,
    }

    assert {name: types[name].allocatable[ec2.POD_ENI] for name in real} == real


def test_several_network_cards_share_one_limit():
    assert (
        fact(
            next(listed for listed in bundled_catalog().instance_types if listed.name == "c6in.32xlarge"),
            "network-bandwidth",
        )
        == "200000"
    )
