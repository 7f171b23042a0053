"""Auto Scaling groups and managed node groups: moto's, linked to each other and held to their minimums.

moto makes no Auto Scaling group for a node group, and terminates below a minimum. EKS applies an update a
moment after it accepts it, and takes no other meanwhile.
"""

import base64
import threading
import time
from dataclasses import dataclass, field

from moksu.api.core import Taint
from moksu.providers.aws.catalog.bundled import bundled_catalog
from moksu.providers.simulated.machine import SimulatedMachine
from tests.awsbed.bed import CA_BUNDLE, ENDPOINT, SERVICE_CIDR, ZONES
from tests.awsbed.front import PASS_TO_MOTO
from tests.awsbed.images import ACCOUNT
from tests.awsbed.listing import as_tags
from tests.awsbed.wire import Refusal

UPDATE_SECONDS = 0.3
_EFFECTS = {"NoSchedule": "NO_SCHEDULE", "NoExecute": "NO_EXECUTE", "PreferNoSchedule": "PREFER_NO_SCHEDULE"}


@dataclass(frozen=True, kw_only=True)
class GroupSpec:
    name: str
    types: tuple[str, ...] = ("m5.large",)
    count: int = 2
    minimum: int = 1
    maximum: int = 10
    spot: bool = False
    managed: bool = True
    labels: dict = field(default_factory=dict)
    taints: tuple[Taint, ...] = ()

    @property
    def aws_name(self):
        return f"eks-{self.name}-0ec6f1a2-7b3d-4c5e-8f90-a1b2c3d4e5f6" if self.managed else self.name

    @property
    def node_labels(self):
        from_eks = {
            "eks.amazonaws.com/nodegroup": self.name,
            "eks.amazonaws.com/capacityType": "SPOT" if self.spot else "ON_DEMAND",
        }
        return self.labels | (from_eks if self.managed else {})

    def machine(self, instance_id, number):
        """Instances take the zones in turn, and all have the group's first type."""
        kind = next(each for each in bundled_catalog().instance_types if each.name == self.types[0])
        zone = ZONES[number % len(ZONES)]
        from_kubernetes = {key: value for key, value in kind.labels.items() if "kubernetes.io/" in key}
        return SimulatedMachine(
            name=f"{self.name}-{number}.node.invalid",
            provider_id=f"aws:///{zone}/{instance_id}",
            capacity=kind.capacity,
            allocatable=kind.allocatable,
            labels=self.node_labels | from_kubernetes | {"topology.kubernetes.io/zone": zone},
            taints=self.taints,
        )


def node_config(spec, cluster_name):
    """As EKS writes it for a managed group, after a part of the user's own."""
    flags = [f"--node-labels={','.join(f'{key}={value}' for key, value in spec.node_labels.items())}"]
    flags += [f"--register-with-taints={','.join(map(str, spec.taints))}"] if spec.taints else []
    return f"""MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="//"

--//
Content-Type: text/x-shellscript; charset="us-ascii"

#!/bin/bash
sysctl -w vm.max_map_count=262144

--//
Content-Type: application/node.eks.aws

apiVersion: node.eks.aws/v1alpha1
kind: NodeConfig
spec:
  cluster:
    name: {cluster_name}
    apiServerEndpoint: {ENDPOINT}
    certificateAuthority: {CA_BUNDLE}
    cidr: {SERVICE_CIDR}
  kubelet:
    flags: {flags}

--//--
"""


class Groups:
    def __init__(self, bed):
        self.specs = {}
        self._bed = bed
        self._scaling, self._eks = bed.client("autoscaling"), bed.client("eks")
        self._updates = {}
        bed.route("autoscaling:TerminateInstanceInAutoScalingGroup", self._terminate)
        bed.route("autoscaling:UpdateAutoScalingGroup", self._update_group)
        bed.route("autoscaling:DescribeAutoScalingGroups", self._catch_up)
        bed.route("eks:DescribeNodegroup", self._describe_nodegroup)
        bed.route("eks:UpdateNodegroupConfig", self._update_nodegroup)

    def add(self, spec, *, template=None, tags=None, **group):
        """`template` changes the launch template's data, and `group` the Auto Scaling group's parameters."""
        bed, self.specs[spec.name] = self._bed, spec
        own = {f"k8s.io/cluster-autoscaler/{name}": "true" for name in ("enabled", bed.cluster_name)}
        own[f"kubernetes.io/cluster/{bed.cluster_name}"] = "owned"
        if "LaunchConfigurationName" not in group:
            group = self._launching(spec, template or {}) | group
        self._scaling.create_auto_scaling_group(
            AutoScalingGroupName=spec.aws_name,
            MinSize=spec.minimum,
            MaxSize=spec.maximum,
            DesiredCapacity=spec.count,
            VPCZoneIdentifier=",".join(bed.subnets),
            Tags=[each | {"PropagateAtLaunch": True} for each in as_tags(own if tags is None else tags)],
            **group,
        )
        if spec.managed:
            self._eks.create_nodegroup(
                clusterName=bed.cluster_name,
                nodegroupName=spec.name,
                subnets=list(bed.subnets),
                nodeRole=f"arn:aws:iam::{ACCOUNT}:role/{bed.role}",
                amiType="AL2023_x86_64_STANDARD",
                version=bed.kubernetes,
                releaseVersion=f"{bed.kubernetes}.1-20260101",
                labels=spec.labels,
                taints=[{"key": t.key, "value": t.value, "effect": _EFFECTS[t.effect]} for t in spec.taints],
            )

    def describe(self, name):
        with self._bed.front.lock:
            self._catch_up({})
            names = [self.specs[name].aws_name]
            return self._scaling.describe_auto_scaling_groups(AutoScalingGroupNames=names)[
                "AutoScalingGroups"
            ][0]

    def instances(self, name):
        return [each["InstanceId"] for each in self.describe(name)["Instances"]]

    def size(self, name):
        """The minimum, the desired size, and the processes that are suspended."""
        group = self.describe(name)
        return (
            group["MinSize"],
            group["DesiredCapacity"],
            [p["ProcessName"] for p in group["SuspendedProcesses"]],
        )

    def _launching(self, spec, changes):
        bed = self._bed
        profile = f"{spec.name}-profile"
        bed.client("iam").create_instance_profile(InstanceProfileName=profile)
        bed.client("iam").add_role_to_instance_profile(InstanceProfileName=profile, RoleName=bed.role)
        variant = "nvidia" if spec.types[0].startswith("g") else "standard"
        path = f"/aws/service/eks/optimized-ami/{bed.kubernetes}/amazon-linux-2023/x86_64/{variant}"
        data = {
            "ImageId": bed.images.parameters[f"{path}/recommended/image_id"],
            "InstanceType": spec.types[0],
            "IamInstanceProfile": {"Name": profile},
            "SecurityGroupIds": [bed.security_group_id],
            "BlockDeviceMappings": [
                {"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 80, "VolumeType": "gp3"}}
            ],
            "MetadataOptions": {"HttpPutResponseHopLimit": 2, "HttpTokens": "required"},
            "UserData": base64.b64encode(node_config(spec, bed.cluster_name).encode()).decode(),
        }
        made = bed.client("ec2").create_launch_template(
            LaunchTemplateName=spec.aws_name, LaunchTemplateData=data | changes
        )
        named = {"LaunchTemplateId": made["LaunchTemplate"]["LaunchTemplateId"], "Version": "1"}
        if not (spec.managed or spec.spot or len(spec.types) > 1):
            return {"LaunchTemplate": named}
        overrides = [{"InstanceType": each} for each in spec.types]
        return {
            "MixedInstancesPolicy": {
                "LaunchTemplate": {"LaunchTemplateSpecification": named, "Overrides": overrides},
                "InstancesDistribution": {"OnDemandPercentageAboveBaseCapacity": 0 if spec.spot else 100},
            }
        }

    def _terminate(self, parameters):
        groups = map(self.describe, self.specs)
        owners = [
            each
            for each in groups
            if parameters["InstanceId"] in {i["InstanceId"] for i in each["Instances"]}
        ]
        if not owners:
            raise Refusal("ValidationError", "Instance Id not found")
        decrements = parameters["ShouldDecrementDesiredCapacity"] == "true"
        if decrements and owners[0]["DesiredCapacity"] <= owners[0]["MinSize"]:
            raise Refusal("ValidationError", "Terminating without replacement would violate the minimum size")
        return PASS_TO_MOTO

    def _update_group(self, parameters):
        if any(
            each.managed and each.aws_name == parameters["AutoScalingGroupName"]
            for each in self.specs.values()
        ):
            raise Refusal(
                "ValidationError", "AWS allows this, but EKS would then disagree with its own group"
            )
        return PASS_TO_MOTO

    def _describe_nodegroup(self, parameters):
        name = parameters["nodegroupName"]
        group = self.describe(name)
        record = self._eks.describe_nodegroup(clusterName=self._bed.cluster_name, nodegroupName=name)[
            "nodegroup"
        ]
        record.update(
            status="UPDATING" if name in self._updates else "ACTIVE",
            resources={"autoScalingGroups": [{"name": group["AutoScalingGroupName"]}]},
            scalingConfig={
                "minSize": group["MinSize"],
                "maxSize": group["MaxSize"],
                "desiredSize": group["DesiredCapacity"],
            },
        )
        return {"nodegroup": record}

    def _update_nodegroup(self, parameters):
        name = parameters["nodegroupName"]
        record = self._describe_nodegroup(parameters)["nodegroup"]
        wanted = record["scalingConfig"] | parameters["scalingConfig"]
        if record["status"] == "UPDATING":
            raise Refusal(
                "ResourceInUseException", "Nodegroup cannot be updated as it is not in Active State", 409
            )
        if not wanted["minSize"] <= wanted["desiredSize"] <= wanted["maxSize"]:
            raise Refusal("InvalidParameterException", f"The sizes are out of order: {wanted}")
        self._updates[name] = (time.monotonic() + UPDATE_SECONDS, parameters["scalingConfig"])
        return {"update": {"id": name, "status": "InProgress", "type": "ConfigUpdate"}}

    def _catch_up(self, parameters):
        for name, (due, config) in list(self._updates.items()):
            if time.monotonic() >= due and self._updates.pop(name, None):
                group = self.describe(name)
                del group["MixedInstancesPolicy"]["LaunchTemplate"]["LaunchTemplateSpecification"][
                    "LaunchTemplateName"
                ]
                self._scaling.update_auto_scaling_group(
                    AutoScalingGroupName=group["AutoScalingGroupName"],
                    MinSize=config.get("minSize", group["MinSize"]),
                    DesiredCapacity=config.get("desiredSize", group["DesiredCapacity"]),
                    MixedInstancesPolicy=group["MixedInstancesPolicy"],  # moto forgets one that is left out
                )
        return PASS_TO_MOTO


class GroupBooter:
    """Registers a Node for each instance of the groups, from a thread. Use it with the `kubelet` fixture."""

    def __init__(self, groups, cluster):
        self.nodes = {}
        """Node names by instance id."""
        self._groups = groups
        self._request = cluster.plane.admin.request
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._boot()
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._stopping.set()
        self._thread.join()

    def _run(self):
        while not self._stopping.wait(1):
            self._boot()

    def _boot(self):
        for name, spec in self._groups.specs.items():
            for instance in self._groups.instances(name):
                if instance not in self.nodes:
                    machine = spec.machine(instance, len(self.nodes))
                    self.nodes[instance] = machine.name
                    self._request("POST", "/api/v1/nodes", machine.node_manifest(time.time()))
