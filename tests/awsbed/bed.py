"""One AWS account on loopback: moto's server for what it gets right, behind our own layer for the rest.

moto keeps the VPC, subnets, security groups, launch templates, IAM, SQS, EKS and Auto Scaling. To add
to it, seed through `bed.client(service)`, or answer an action yourself with `bed.route`.
"""

import base64
import json
import logging
import os
import urllib.request
from datetime import UTC, datetime
from functools import cache

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

from tests.awsbed.capacity import Capacity
from tests.awsbed.fleet import Fleet
from tests.awsbed.front import Front
from tests.awsbed.images import ACCOUNT, Images
from tests.awsbed.instances import Instances
from tests.awsbed.listing import as_tags, page
from tests.awsbed.market import FEW_FAMILIES, Market
from tests.awsbed.wire import Refusal

REGION = "us-east-1"
ZONES = ("us-east-1a", "us-east-1b", "us-east-1c")
SERVICE_CIDR = "10.100.0.0/16"
ENDPOINT = "https://api.cluster.invalid"
CA_BUNDLE = base64.b64encode(b"not a real certificate " * 48).decode()


@cache
def _moto_port():
    """moto's state is global to the process, so one server serves each bed in turn."""
    os.environ["MOTO_EC2_LOAD_DEFAULT_AMIS"] = "false"
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    return server.get_host_and_port()[1]


@cache
def _moto_client(service):
    return boto3.session.Session("testing", "testing", region_name=REGION).client(
        service,
        endpoint_url=f"http://127.0.0.1:{_moto_port()}",
        config=Config(retries={"max_attempts": 0}, proxies={}),
    )


class AwsBed:
    """Starts with an EKS cluster, three tagged subnets, a security group, a node role, a queue and images."""

    def __init__(self, cluster_name="demo", kubernetes="1.34", families=FEW_FAMILIES):
        reset = urllib.request.Request(f"http://127.0.0.1:{_moto_port()}/moto-api/reset", method="POST")
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(reset).close()
        self.cluster_name = self.role = self.queue_name = cluster_name
        self.kubernetes = kubernetes
        self.discovery = {"karpenter.sh/discovery": cluster_name}
        self.subnets = {}
        """Zones by subnet id."""
        self.subnet_sizes = {}
        self.cluster_subnets = []
        """The control plane's, if not the first three."""
        self.shifted_zone_ids = []
        self.front = Front(_moto_port())
        self.market = Market(ZONES, families)
        self.images = Images()
        self.instances = Instances()
        self.capacity = Capacity(self.instances)
        self.fleet = Fleet(self)
        for part in (self.market, self.images, self.instances, self.capacity, self.fleet):
            self.front.handlers.update(part.handlers())
        self.route("ec2:DescribeSubnets", self._describe_subnets)
        self.route("ec2:DescribeSecurityGroups", self._describe_security_groups)
        self.route("eks:DescribeCluster", self._describe_cluster)
        self.route("arc-zonal-shift:GetManagedResource", self._zonal_shifts)
        self._seed()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.front.close()

    @property
    def environment(self):
        """Variables that send an AWS SDK here and nowhere else, and name the cluster."""
        return {
            "AWS_ENDPOINT_URL": self.front.url,
            "AWS_REGION": REGION,
            "AWS_DEFAULT_REGION": REGION,
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
            "CLUSTER_NAME": self.cluster_name,
        }

    def client(self, service):
        """Straight to moto: unrecorded, unthrottled and never denied."""
        return _moto_client(service)

    def route(self, action, handler):
        self.front.handlers[action] = handler

    def deny(self, *actions):
        self.front.denied.update(actions)

    def allow(self, *actions):
        self.front.denied.difference_update(actions)

    def calls(self, action=None):
        """The calls received so far, leaving out dry runs."""
        real = [call for call in list(self.front.calls) if not call.parameters.get("DryRun")]
        return [call for call in real if action in (None, call.action)]

    def node_class(self, name="default", **spec):
        """A manifest that resolves here. A field given as None is left out."""
        defaults = {
            "role": self.role,
            "amiSelectorTerms": [{"alias": "al2023@latest"}],
            "subnetSelectorTerms": [{"tags": self.discovery}],
            "securityGroupSelectorTerms": [{"tags": self.discovery}],
        }
        fields = {key: value for key, value in {**defaults, **spec}.items() if value is not None}
        return {
            "apiVersion": "karpenter.k8s.aws/v1",
            "kind": "EC2NodeClass",
            "metadata": {"name": name},
            "spec": fields,
        }

    def add_subnet(self, zone, tags, addresses=4000):
        subnet_id = self.client("ec2").create_subnet(
            VpcId=self.vpc_id,
            AvailabilityZone=zone,
            CidrBlock=f"10.0.{16 * len(self.subnets)}.0/20",
            TagSpecifications=_tagged("subnet", tags),
        )["Subnet"]["SubnetId"]
        self.subnets[subnet_id] = zone
        self.subnet_sizes[subnet_id] = addresses
        return subnet_id

    def add_security_group(self, name, tags):
        return self.client("ec2").create_security_group(
            VpcId=self.vpc_id,
            GroupName=name,
            Description=name,
            TagSpecifications=_tagged("security-group", tags),
        )["GroupId"]

    def add_role(self, name):
        self.client("iam").create_role(RoleName=name, AssumeRolePolicyDocument="{}")

    def free_addresses(self, subnet_id):
        used = sum(instance.subnet_id == subnet_id for instance in self.instances.running)
        return self.subnet_sizes.get(subnet_id, 4000) - used

    def send(self, body):
        self.client("sqs").send_message(QueueUrl=self.queue_url, MessageBody=body)

    def announce(self, detail_type, detail, source="aws.ec2"):
        """Queues an event as EventBridge would deliver it."""
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        self.send(
            json.dumps(
                {"version": "0", "source": source, "detail-type": detail_type, "time": now, "detail": detail}
            )
        )

    def warn_of_spot_interruption(self, instance):
        detail = {"instance-id": instance.id, "instance-action": "terminate"}
        self.announce("EC2 Spot Instance Interruption Warning", detail)

    def queued_messages(self):
        names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        counts = self.client("sqs").get_queue_attributes(QueueUrl=self.queue_url, AttributeNames=names)
        return sum(int(count) for count in counts["Attributes"].values())

    def _seed(self):
        self.vpc_id = self.client("ec2").create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
        for zone in ZONES:
            self.add_subnet(zone, self.discovery)
        self.security_group_id = self.add_security_group("nodes", self.discovery)
        self.cluster_security_group_id = self.add_security_group("cluster", {})
        self.add_role(self.role)
        self.client("eks").create_cluster(
            name=self.cluster_name,
            version=self.kubernetes,
            roleArn=f"arn:aws:iam::{ACCOUNT}:role/control-plane",
            resourcesVpcConfig={"subnetIds": list(self.subnets)},
        )
        self.queue_url = self.client("sqs").create_queue(QueueName=self.queue_name)["QueueUrl"]
        self.images.release(self.kubernetes)

    def add_route_out(self):
        """Only for the subnets so far: later ones get the main table, which leads nowhere."""
        ec2 = self.client("ec2")
        table = ec2.create_route_table(VpcId=self.vpc_id)["RouteTable"]["RouteTableId"]
        gateway = ec2.create_nat_gateway(SubnetId=next(iter(self.subnets)), ConnectivityType="private")[
            "NatGateway"
        ]
        ec2.create_route(
            RouteTableId=table, DestinationCidrBlock="0.0.0.0/0", NatGatewayId=gateway["NatGatewayId"]
        )
        for subnet_id in self.subnets:
            ec2.associate_route_table(RouteTableId=table, SubnetId=subnet_id)

    def _describe_subnets(self, parameters):
        subnets = self.from_moto("ec2", "describe_subnets", parameters)["Subnets"]
        counted = [
            {**each, "AvailableIpAddressCount": self.free_addresses(each["SubnetId"])} for each in subnets
        ]
        return page(parameters, "Subnets", counted)

    def _describe_security_groups(self, parameters):
        groups = self.from_moto("ec2", "describe_security_groups", parameters)["SecurityGroups"]
        return page(parameters, "SecurityGroups", groups)

    def _describe_cluster(self, parameters):
        cluster = self.from_moto("eks", "describe_cluster", parameters)["cluster"]
        cluster["resourcesVpcConfig"].update(
            vpcId=self.vpc_id, clusterSecurityGroupId=self.cluster_security_group_id
        )
        if self.cluster_subnets:
            cluster["resourcesVpcConfig"]["subnetIds"] = self.cluster_subnets
        cluster.update(
            version=self.kubernetes,
            endpoint=ENDPOINT,
            certificateAuthority={"data": CA_BUNDLE},
            kubernetesNetworkConfig={"serviceIpv4Cidr": SERVICE_CIDR, "ipFamily": "ipv4"},
        )
        return {"cluster": cluster}

    def _zonal_shifts(self, parameters):
        shifts = [{"awayFrom": zone_id, "appliedStatus": "APPLIED"} for zone_id in self.shifted_zone_ids]
        return {"appliedWeights": {}, "zonalShifts": shifts, "autoshifts": []}

    def from_moto(self, service, method, parameters):
        unpaged = {
            name: value for name, value in parameters.items() if name not in ("MaxResults", "NextToken")
        }
        try:
            return getattr(self.client(service), method)(**unpaged)
        except ClientError as error:
            status = error.response["ResponseMetadata"]["HTTPStatusCode"]
            raise Refusal(
                error.response["Error"]["Code"], error.response["Error"]["Message"], status
            ) from error


def _tagged(resource_type, tags):
    return [{"ResourceType": resource_type, "Tags": as_tags(tags)}] if tags else []
