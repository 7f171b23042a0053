"""The account and cluster as terraform-aws-eks leaves them."""

from tests import builders
from tests.awsbed.bed import ZONES
from tests.awsbed.images import ACCOUNT
from tests.awsbed.listing import as_tags


class EksModule:
    """The control plane has closed subnets of its own, nodes trust only their own group, and nothing is tagged."""

    def __init__(self, bed):
        ec2, owned = bed.client("ec2"), {f"kubernetes.io/cluster/{bed.cluster_name}": "owned"}
        self.node_subnets, self.node_group_id = sorted(bed.subnets), bed.security_group_id
        bed.add_route_out()
        ec2.delete_tags(
            Resources=[*bed.subnets, self.node_group_id], Tags=[{"Key": key} for key in bed.discovery]
        )
        ec2.create_tags(Resources=[self.node_group_id, bed.cluster_security_group_id], Tags=as_tags(owned))
        self.control_plane_subnets = bed.cluster_subnets = [bed.add_subnet(zone, {}) for zone in ZONES[:2]]
        from_itself = {"FromPort": 53, "ToPort": 53, "UserIdGroupPairs": [{"GroupId": self.node_group_id}]}
        ec2.authorize_security_group_ingress(
            GroupId=self.node_group_id,
            IpPermissions=[{"IpProtocol": protocol, **from_itself} for protocol in ("tcp", "udp")],
        )
        bed.client("eks").create_nodegroup(
            clusterName=bed.cluster_name,
            nodegroupName="system",
            subnets=self.node_subnets,
            nodeRole=f"arn:aws:iam::{ACCOUNT}:role/{bed.role}",
        )
        instance = bed.instances.add(
            "m5.large",
            bed.subnets[self.node_subnets[0]],
            subnet_id=self.node_subnets[0],
            tags={"eks:nodegroup-name": "system"},
            template={"NetworkInterfaces": [{"Groups": [self.node_group_id]}]},
        )
        node = {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": "dns"},
            "spec": {"providerID": instance.provider_id},
        }
        pod = builders.pod("coredns", namespace="kube-system", labels={"k8s-app": "kube-dns"}, nodeName="dns")
        self.manifests = [node, pod]
