import json
from dataclasses import asdict, replace

import pytest

from moksu.api.errors import InputError
from moksu.catalog.file import load_catalog, save_catalog
from moksu.catalog.types import Catalog, Offering
from moksu.providers.aws.catalog.bundled import bundled_catalog, region_of
from tests.providers.aws.catalog.records import ec2_type

SMALL = {
    "name": "small",
    "allocatable": {"cpu": 2, "memory": "4Gi"},
    "prices": {"on-demand": 0.1, "spot": 0.03},
}


@pytest.fixture
def load(tmp_path):
    def write_and_load(*types, encoding="utf-8", text=None):
        content = {"region": "lab", "zones": ["a", "b"], "instanceTypes": types, "addedLater": 1}
        (tmp_path / "c.json").write_text(text or json.dumps(content, indent=1), encoding=encoding)
        return load_catalog(tmp_path / "c.json")

    return write_and_load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_least_that_an_entry_needs(load, encoding):
    catalog = load(SMALL, SMALL | {"name": "local", "zones": ["b"]}, encoding=encoding)
    small, local = catalog.instance_types
    assert small.capacity == small.allocatable == {"cpu": 2000, "memory": 4 * 2**30, "pods": 110}
    assert small.labels == {
        "node.kubernetes.io/instance-type": "small",
        "topology.kubernetes.io/region": "lab",
    }
    assert len(small.offerings) == 4
    assert {each.zone for each in local.offerings} == {"b"}
    assert not catalog.estimated


def test_saving_keeps_zonal_prices_reservations_and_hardware(tmp_path):
    zone_id = {"topology.k8s.aws/zone-id": "t1-az1"}
    offerings = (
        Offering("a", "on-demand", 0.1, labels=zone_id),
        Offering("b", "on-demand", 0.1),
        Offering("a", "spot", 0.03, labels=zone_id),
        Offering("b", "spot", 0.04),
        Offering(
            "b", "reserved", 0.0, labels={"karpenter.k8s.aws/capacity-reservation-id": "cr-1"}, remaining=2
        ),
    )
    saved = replace(ec2_type(), offerings=offerings, estimated_prices=True)
    save_catalog(Catalog("test-1", ("a", "b", "c"), "2026-01-01", (saved,)), tmp_path / "c.json")
    (loaded,) = load_catalog(tmp_path / "c.json").instance_types
    assert asdict(loaded) == asdict(saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"allocatable": {"cpu": "two"}},
            r"c.json:\d+: instanceTypes\[1\] \(bad\): allocatable.cpu: 'two' is not",
        ),
        ({"capacity": {"cpu": -1}}, "capacity.cpu: cannot be negative"),
        ({"prices": {"on-demand": -1}}, r"\(bad\).*prices"),
        ({"prices": {"ondemand": 1}}, "did you mean 'on-demand'"),
        ({"name": "small"}, "listed twice"),
    ],
)
def test_a_bad_entry_is_named(load, change, message):
    with pytest.raises(InputError, match=message):
        load(SMALL, SMALL | {"name": "bad"} | change)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"region": }', "c.json:2: a catalog file must be JSON"),
        ("[]", "not a catalog"),
        ("[" * 10**5, "c.json"),
    ],
    ids=["syntax", "shape", "depth"],
)
def test_a_file_that_is_no_catalog(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text=text)


def test_the_bundled_catalog_has_each_regions_zones_and_says_that_it_estimates():
    seoul = bundled_catalog("ap-northeast-2")
    m5 = next(each for each in seoul.instance_types if each.name == "m5.large")
    assert seoul.estimated
    assert seoul.zones == tuple(f"ap-northeast-2{letter}" for letter in "abcd")
    assert m5.allocatable == ec2_type().allocatable
    assert len(seoul.instance_types) < len(bundled_catalog().instance_types)
    with pytest.raises(InputError, match="did you mean 'eu-west-1'"):
        bundled_catalog("eu-west1")


@pytest.mark.parametrize("place", ["us-west-2", "us-west-2b", "us-west-2-lax-1a", "usw2-az1"])
def test_region_of(place):
    assert region_of(place) == "us-west-2"
