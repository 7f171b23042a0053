"""Boots the bed's instances into a cluster: each registers the Node that its own user data describes."""

import base64
import threading
import time

from moksu.api.core import Taint
from moksu.api.quantity import parse_amount, parse_resources
from moksu.providers.simulated.machine import SimulatedMachine
from moksu.sandbox.admin import RequestFailed
from tests.awsbed.bed import CA_BUNDLE, ENDPOINT, REGION, SERVICE_CIDR
from tests.awsbed.user_data import BootFailure, read_user_data

MIB = 2**20
USABLE_MEMORY = 0.97  # more than moksu's first estimate, as on most real types


def settings_of(bed, instance):
    """What its kubelet would start with. Raises BootFailure."""
    family = bed.images.images[instance.image_id]["family"]
    settings = read_user_data(family, base64.b64decode(instance.template.get("UserData", "")).decode())
    if (settings.cluster_name, settings.endpoint, settings.ca_bundle) != (
        bed.cluster_name,
        ENDPOINT,
        CA_BUNDLE,
    ):
        raise BootFailure("the user data names another cluster")
    if settings.service_cidr not in (None, SERVICE_CIDR):
        raise BootFailure(f"the service CIDR is not {settings.service_cidr}")
    for key in settings.labels:
        if "/" in key and f".{key.partition('/')[0]}".endswith((".kubernetes.io", ".k8s.io")):
            raise BootFailure(f"kubelet refuses to start with the label {key}")
    name = instance.template["IamInstanceProfile"]["Name"]
    if not bed.client("iam").get_instance_profile(InstanceProfileName=name)["InstanceProfile"]["Roles"]:
        raise BootFailure(f"the instance profile {name} has no role")
    return settings


def machine_of(bed, instance):
    settings, record = settings_of(bed, instance), bed.market.types[instance.type]
    capacity = {
        "cpu": record["VCpuInfo"]["DefaultVCpus"] * 1000,
        "memory": int(record["MemoryInfo"]["SizeInMiB"] * USABLE_MEMORY) * MIB,
        "ephemeral-storage": instance.template["BlockDeviceMappings"][-1]["Ebs"]["VolumeSize"] * 2**30,
        "pods": settings.max_pods or 110,
    }
    if gpus := sum(gpu["Count"] for gpu in record.get("GpuInfo", {}).get("Gpus", [])):
        capacity["nvidia.com/gpu"] = gpus
    defaults = {"cpu": "70m", "memory": f"{255 + 11 * capacity['pods']}Mi", "ephemeral-storage": "1Gi"}
    kube, system = (
        parse_resources(defaults | settings.kube_reserved),
        parse_resources(settings.system_reserved),
    )
    allocatable = {
        name: amount - kube.get(name, 0) - system.get(name, 0) for name, amount in capacity.items()
    }
    allocatable["memory"] -= parse_amount("memory", settings.eviction_hard.get("memory.available", "100Mi"))
    image = bed.images.images[instance.image_id]
    from_the_machine = {
        "kubernetes.io/arch": "arm64" if image["Architecture"] == "arm64" else "amd64",
        "kubernetes.io/os": "windows" if image["family"] == "Windows" else "linux",
        "node.kubernetes.io/instance-type": instance.type,
        "topology.kubernetes.io/region": REGION,
        "topology.kubernetes.io/zone": instance.zone,
    }
    return SimulatedMachine(
        name=f"{instance.id}.node.invalid",
        provider_id=instance.provider_id,
        capacity=capacity,
        allocatable=allocatable,
        labels=settings.labels | from_the_machine,
        taints=tuple(Taint(key=key, value=value, effect=effect) for key, value, effect in settings.taints),
    )


class Booter:
    """Registers Nodes from a thread. Use it with the `kubelet` fixture, which runs their pods.

    Leaving the context raises the first boot failure, so that wrong user data fails the test by name.
    """

    def __init__(self, bed, cluster, running=()):
        """`running` are instances that have their Nodes already."""
        self.booted = dict.fromkeys(instance.id for instance in running)
        self.failures = []
        self._bed = bed
        self._request = cluster.plane.admin.request
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._stopping.set()
        self._thread.join()
        if self.failures:
            raise self.failures[0]

    def _run(self):
        while not self._stopping.wait(0.1):
            for instance in self._bed.instances.running:
                if instance.template and instance.id not in self.booted:
                    self._boot(instance)

    def _boot(self, instance):
        self.booted[instance.id] = None
        try:
            machine = self.booted[instance.id] = machine_of(self._bed, instance)
            self._request("POST", "/api/v1/nodes", machine.node_manifest(time.time()))
        except (BootFailure, RequestFailed) as failure:
            self.failures.append(failure)
