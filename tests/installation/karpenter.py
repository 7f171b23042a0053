"""Karpenter v1.14 as far as a takeover meets it: the objects that it leaves, and how it judges what it finds."""

import time

from moksu.api.timestamps import format_timestamp
from moksu.providers.simulated.machine import SimulatedMachine
from tests.awsbed.listing import as_tags
from tests.deploy.helm import NAMESPACE
from tests.e2e.harness import condition, is_true

NAME = "monitoring"
LEASE = "karpenter-leader-election"
AWS = "karpenter.k8s.aws"
FINALIZER = "karpenter.sh/termination"
TAINT = {"key": "dedicated", "value": "monitoring", "effect": "NoSchedule"}
# What Karpenter itself computes for this pool's template.
POOL_STAMP = {"karpenter.sh/nodepool-hash": "3585001658261092566", "karpenter.sh/nodepool-hash-version": "v3"}
CLASS_STAMP = {f"{AWS}/ec2nodeclass-hash": "1138271453906612731", f"{AWS}/ec2nodeclass-hash-version": "v5"}
REQUIREMENTS = [
    {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
    {"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m5.large"]},
    {"key": f"{AWS}/instance-category", "operator": "In", "values": ["m"]},
    {"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]},
]
TEMPLATE_SPEC = {
    "nodeClassRef": {"group": AWS, "kind": "EC2NodeClass", "name": NAME},
    "expireAfter": "720h",
    "taints": [TAINT],
    "requirements": REQUIREMENTS,
}


class Karpenter:
    def __init__(self, cluster, bed):
        self._cluster, self._bed = cluster, bed
        self.profile = f"{bed.cluster_name}_8240317766201533904"
        self._tags = {
            f"kubernetes.io/cluster/{bed.cluster_name}": "owned",
            "eks:eks-cluster-name": bed.cluster_name,
            f"{AWS}/ec2nodeclass": NAME,
        }
        (self._image,) = [
            each for each in bed.images.images.values() if "al2023-x86_64-standard" in each["Name"]
        ]
        self._leave_class()
        self._leave_pool()

    def lead(self):
        """With a duration that outlasts the test, in place of renewals."""
        now = format_timestamp(time.time()).replace("Z", ".000000Z")
        spec = {"holderIdentity": "karpenter-5d9f_0b6c", "leaseDurationSeconds": 3600, "renewTime": now}
        metadata = {"name": LEASE, "namespace": NAMESPACE}
        self._create("Lease", {"apiVersion": "coordination.k8s.io/v1", "metadata": metadata, "spec": spec})

    def stop(self):
        released = {"holderIdentity": "", "leaseDurationSeconds": 1}
        self._cluster.patch("Lease", LEASE, {"spec": released}, NAMESPACE)

    def leave_node(self, name):
        """An instance with its NodeClaim and Node, a day old."""
        bed, born = self._bed, time.time() - 24 * 3600
        subnet_id, zone = next(iter(bed.subnets.items()))
        instance = bed.instances.add(
            "m5.large",
            zone,
            subnet_id=subnet_id,
            launched_at=born,
            tags={**self._tags, "karpenter.sh/nodepool": NAME, "karpenter.sh/nodeclaim": name},
            template={
                "ImageId": self._image["ImageId"],
                "NetworkInterfaces": [{"Groups": [bed.security_group_id]}],
            },
        )
        node_name = instance.tags["Name"] = f"{instance.id}.node.invalid"
        labels = {
            **{each["key"]: each["values"][0] for each in REQUIREMENTS},
            "karpenter.sh/nodepool": NAME,
            f"{AWS}/ec2nodeclass": NAME,
            "kubernetes.io/arch": "amd64",
            "topology.kubernetes.io/zone": zone,
            "work_type": "monitoring",
        }
        annotations = {
            **POOL_STAMP,
            **CLASS_STAMP,
            f"{AWS}/instance-profile-name": self.profile,
            f"{AWS}/tagged": "true",
            f"compatibility.{AWS}/cluster-name-tagged": "true",
            "karpenter.sh/nodeclaim-min-values-relaxed": "false",
        }
        shared = {"annotations": annotations, "finalizers": [FINALIZER]}
        claim = self._create(
            "NodeClaim",
            {
                "apiVersion": "karpenter.sh/v1",
                "metadata": {"name": name, "labels": labels, **shared, **_owned_by(self._pool)},
                "spec": {**TEMPLATE_SPEC, "resources": {"requests": {"cpu": "1500m", "pods": "1"}}},
            },
            providerID=instance.provider_id,
            nodeName=node_name,
            imageID=instance.image_id,
            capacity={"cpu": "2", "memory": "7577Mi", "pods": "29"},
            allocatable={"cpu": "1930m", "memory": "6903Mi", "pods": "29"},
            lastPodEventTime=format_timestamp(born),
            conditions=_true("Launched", "Registered", "Initialized", "ConsistentStateFound", "Ready"),
        )
        room = {"cpu": 1930, "memory": 6903 * 2**20, "pods": 29}
        progress = {"karpenter.sh/registered": "true", "karpenter.sh/initialized": "true"}
        node = SimulatedMachine(
            name=node_name,
            provider_id=instance.provider_id,
            capacity=room | {"cpu": 2000, "memory": 7577 * 2**20},
            allocatable=room,
            labels={**labels, **progress, "karpenter.sh/do-not-sync-taints": "true"},
            taints=(),
        ).node_manifest(time.time())
        node["metadata"] |= {**shared, **_owned_by(claim)}
        node["spec"]["taints"] = [TAINT]
        self._create("Node", node)
        return instance

    def objections(self):
        """All that would have a returning Karpenter replace, end or wait for a node."""
        cluster = self._cluster
        node_class, claims = cluster.get("EC2NodeClass", NAME), cluster.list("NodeClaim")
        instances = {each.provider_id: each for each in self._bed.instances.running}
        nodes = {each["spec"]["providerID"]: each for each in cluster.list("Node")}
        claimed = {each["status"].get("providerID") for each in claims}
        found = [f"{each} is not an instance, a claim and a node" for each in claimed ^ instances.keys()]
        found += [f"{each} is not an instance, a claim and a node" for each in claimed ^ nodes.keys()]
        for claim in [] if found else claims:
            key = claim["status"]["providerID"]
            checks = self._checks(claim, node_class, instances[key], nodes[key])
            found += [f"{claim['metadata']['name']}: {name}" for name, holds in checks.items() if not holds]
        return found

    def _checks(self, claim, node_class, instance, node):
        metadata, status = claim["metadata"], node_class["status"]
        stamp, class_stamp = (
            {key: each["metadata"]["annotations"][key] for key in CLASS_STAMP} for each in (claim, node_class)
        )
        # It restamps the claims of a class at another version than its own, unless they have drifted.
        restamped = not any(each[f"{AWS}/ec2nodeclass-hash-version"] == "v5" for each in (stamp, class_stamp))
        groups = {each["GroupId"] for each in instance.record()["SecurityGroups"]}
        return {
            "no Drifted condition": not condition(claim, "Drifted"),
            "pool hash": POOL_STAMP.items() <= metadata["annotations"].items(),
            "class hash": stamp == class_stamp and (restamped or stamp == CLASS_STAMP),
            "requirements": all(metadata["labels"].get(r["key"]) in r["values"] for r in REQUIREMENTS),
            "image": claim["status"]["imageID"] == instance.image_id == self._image["ImageId"],
            "subnet": instance.subnet_id in [each["id"] for each in status["subnets"]],
            "security groups": groups == {each["id"] for each in status["securityGroups"]},
            "tags": {**self._tags, "karpenter.sh/nodepool": NAME}.items() <= instance.tags.items(),
            "profile": metadata["annotations"][f"{AWS}/instance-profile-name"] == status["instanceProfile"],
            "lifecycle": all(is_true(claim, each) for each in ("Launched", "Registered", "Initialized")),
            "finalizers": metadata["finalizers"] == node["metadata"]["finalizers"] == [FINALIZER],
            "owner": [each["uid"] for each in metadata["ownerReferences"]] == [self._pool["metadata"]["uid"]],
            "initialized label": node["metadata"]["labels"].get("karpenter.sh/initialized") == "true",
            "schedulable": not node["spec"].get("unschedulable") and node["spec"]["taints"] == [TAINT],
        }

    def _leave_class(self):
        bed, iam = self._bed, self._bed.client("iam")
        manifest = bed.node_class(NAME)
        manifest["metadata"] |= {"annotations": CLASS_STAMP, "finalizers": [f"{AWS}/termination"]}
        amd64 = {"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]}
        parts = ("AMIs", "Subnets", "SecurityGroups", "InstanceProfile", "CapacityReservations")
        node_class = self._create(
            "EC2NodeClass",
            manifest,
            amis=[{"id": self._image["ImageId"], "name": self._image["Name"], "requirements": [amd64]}],
            subnets=[{"id": id, "zone": zone} for id, zone in bed.subnets.items()],
            securityGroups=[{"id": bed.security_group_id, "name": "nodes"}],
            instanceProfile=self.profile,
            conditions=_true(*(f"{each}Ready" for each in parts), "ValidationSucceeded", "Ready"),
        )
        iam.create_instance_profile(
            InstanceProfileName=self.profile,
            Path=f"/karpenter/us-east-1/{bed.cluster_name}/{node_class['metadata']['uid']}/",
            Tags=as_tags(self._tags),
        )
        iam.add_role_to_instance_profile(InstanceProfileName=self.profile, RoleName=bed.role)

    def _leave_pool(self):
        template = {"metadata": {"labels": {"work_type": "monitoring"}}, "spec": TEMPLATE_SPEC}
        self._pool = self._create(
            "NodePool",
            {
                "apiVersion": "karpenter.sh/v1",
                "metadata": {"name": NAME, "annotations": POOL_STAMP},
                "spec": {"template": template, "disruption": {"consolidateAfter": "1h"}},
            },
            conditions=_true("ValidationSucceeded", "NodeClassReady", "NodeRegistrationHealthy", "Ready"),
        )

    def _create(self, kind, manifest, **status):
        admin, metadata = self._cluster.plane.admin, manifest["metadata"]
        path = admin.path(manifest["apiVersion"], kind, metadata.get("namespace"))
        created = admin.request("POST", path, {**manifest, "kind": kind})
        if status:
            self._cluster.patch(kind, metadata["name"], {"status": status}, subresource="status")
        return created


def _true(*types):
    since = format_timestamp(time.time() - 24 * 3600)
    shared = {"status": "True", "message": "", "lastTransitionTime": since, "observedGeneration": 1}
    return [{"type": each, "reason": each, **shared} for each in types]


def _owned_by(owner):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    return {"ownerReferences": [{**reference, "blockOwnerDeletion": True}]}
