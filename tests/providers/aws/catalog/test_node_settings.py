import pytest

from moksu.api.quantity import format_resources
from moksu.providers.aws.catalog.node_settings import types_under
from tests.builders import M, node_class, typed
from tests.providers.aws.catalog.records import ec2_type

M5 = ec2_type(InstanceStorageInfo={"TotalSizeInGB": 100})
BOTTLEROCKET = {"amiSelectorTerms": [{"alias": "bottlerocket@latest"}]}
WINDOWS = {"amiSelectorTerms": [{"alias": "windows2022@latest"}]}


def under(types, spec, **options):
    return types_under(types, typed(node_class(**spec)).spec, **options)


def changes(spec, base=M5, **options):
    (adjusted,) = under([base], spec, **options)
    return dict(format_resources(adjusted.allocatable).items() - format_resources(base.allocatable).items())


def disk(device, size, **more):
    return {"deviceName": device, "ebs": {"volumeSize": size}, **more}


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"kubelet": {"maxPods": 110}}, {"pods": "110"}),
        ({"kubelet": {"maxPods": 110}, **BOTTLEROCKET}, {"pods": "110", "memory": "6012Mi"}),
        ({"kubelet": {"podsPerCore": 2}}, {"pods": "4"}),
        (
            {"kubelet": {"kubeReserved": {"cpu": "500m", "memory": "1Gi"}}},
            {"cpu": "1500m", "memory": "6453Mi"},
        ),
        (
            {"kubelet": {"systemReserved": {"cpu": "100m", "memory": "100Mi"}}},
            {"cpu": "1830m", "memory": "6803Mi"},
        ),
        ({"kubelet": {"systemReserved": {"cpu": "9"}}}, {"cpu": "0"}),
        ({"kubelet": {"evictionHard": {"memory.available": "500Mi"}}}, {"memory": "6503Mi"}),
        ({"kubelet": {"evictionHard": {"memory.available": "100%"}}}, {"memory": "7003Mi"}),
        ({"kubelet": {"evictionHard": {"nodefs.available": "25%"}}}, {"ephemeral-storage": "14610944Ki"}),
        ({"blockDeviceMappings": [disk("/dev/xvda", "100Gi")]}, {"ephemeral-storage": "91010Mi"}),
        ({"blockDeviceMappings": [disk("/dev/xvdb", "100Gi")]}, {}),
        (
            {"blockDeviceMappings": [disk("/dev/sdz", "100Gi", rootVolume=True)]},
            {"ephemeral-storage": "91010Mi"},
        ),
        (
            {
                "blockDeviceMappings": [disk("/dev/xvda", "4Gi", rootVolume=True), disk("/dev/xvdb", "50Gi")],
                **BOTTLEROCKET,
            },
            {"ephemeral-storage": "44957Mi"},
        ),
        ({"instanceStorePolicy": "RAID0"}, {"ephemeral-storage": "84692Mi"}),
    ],
)
def test_settings_change_only_what_they_bear_on(spec, expected):
    assert changes(spec) == expected


def test_default_settings_change_nothing_but_add_the_disks_price():
    assert [listed.allocatable for listed in under([M5, M], {})] == [M5.allocatable, M.allocatable]
    assert under([M5], {})[0].disk_price * 730 == pytest.approx(1.6)
    fast = {"deviceName": "/dev/xvda", "ebs": {"volumeSize": "100Gi", "iops": 4000, "throughput": 225}}
    assert under([M5], {"blockDeviceMappings": [fast]})[0].disk_price * 730 == pytest.approx(8 + 5 + 4)


def test_reserved_interfaces_cost_pods_but_not_memory():
    assert changes({}, reserved_enis=1) == {"pods": "20"}


def test_observed_memory_replaces_the_estimate():
    assert changes({}, observed_memory={"m5.large": 7700 * 2**20}) == {"memory": "7026Mi"}


def test_a_type_from_another_cloud_loses_exactly_what_is_reserved():
    assert changes({"kubelet": {"kubeReserved": {"cpu": "1", "memory": "1Gi"}}}, M) == {
        "cpu": "3",
        "memory": "15Gi",
    }


def test_windows_is_amd64_only_with_its_own_labels_and_defaults():
    (windows,) = under([M5, ec2_type("m6g.large", arch="arm64")], WINDOWS)
    assert windows.labels["kubernetes.io/os"] == "windows"
    assert windows.labels["node.kubernetes.io/windows-build"] == "10.0.20348"
    assert changes(WINDOWS) == {
        "pods": "110",
        "memory": "6012Mi",
        "ephemeral-storage": "44957Mi",
        "vpc.amazonaws.com/PrivateIPv4Address": "9",
    }


def test_al2023_cannot_boot_a1():
    a1 = ec2_type("a1.large", arch="arm64")
    assert under([a1], {}) == ()
    assert len(under([a1], BOTTLEROCKET)) == 1
