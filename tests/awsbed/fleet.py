"""CreateFleet as EC2 documents it: a choice by strategy, an error for each pool that failed, and client tokens."""

import base64
import re
from dataclasses import dataclass

from moksu.providers.simulated.spot import pool_depth
from tests.awsbed.front import PASS_TO_MOTO, dry_run_passed
from tests.awsbed.listing import tags_of
from tests.awsbed.wire import Refusal

MAX_USER_DATA_BYTES = 16_384
MAX_TEMPLATES_IN_FLEET = 50
STANDARD_FAMILY = re.compile(r"[acdhimrtz][0-9]")


@dataclass
class _Pool:
    specification: dict
    template: dict
    override: dict
    zone: str


class Fleet:
    def __init__(self, bed):
        self.templates = {}
        self.shortages = []
        """Each is (code, capacity type, instance type, zone); None matches any."""
        self.vcpu_quotas = {}
        """By capacity type, for the standard families."""
        self._bed = bed
        self._answers = {}

    def handlers(self):
        return {
            "ec2:CreateLaunchTemplate": self._create_template,
            "ec2:DeleteLaunchTemplate": self._delete_template,
            "ec2:CreateFleet": self._create_fleet,
        }

    def exhaust(self, capacity_type=None, instance_type=None, zone=None, code="InsufficientInstanceCapacity"):
        self.shortages.append((code, capacity_type, instance_type, zone))

    def _create_template(self, parameters):
        data = parameters["LaunchTemplateData"]
        if len(base64.b64decode(data.get("UserData", ""))) > MAX_USER_DATA_BYTES:
            raise Refusal("InvalidUserData.Malformed", "User data is limited to 16384 bytes.")
        self.templates.setdefault(parameters["LaunchTemplateName"], data)
        return PASS_TO_MOTO

    def _delete_template(self, parameters):
        self.templates.pop(parameters["LaunchTemplateName"], None)
        return PASS_TO_MOTO

    def _create_fleet(self, parameters):
        token = parameters["ClientToken"]
        if token in self._answers:
            asked, answer = self._answers[token]
            if asked != parameters:
                raise Refusal(
                    "IdempotentParameterMismatch", "The client token was used with other parameters."
                )
            return answer
        pools = self._pools(parameters)
        if parameters.get("DryRun"):
            raise dry_run_passed()
        answer = self._launch(parameters, pools)
        self._answers[token] = (parameters, answer)
        return answer

    def _pools(self, parameters):
        configs = parameters["LaunchTemplateConfigs"]
        if parameters["Type"] != "instant" or len(configs) > MAX_TEMPLATES_IN_FLEET:
            raise Refusal("InvalidParameterValue", "The bed takes instant fleets of at most 50 templates.")
        pools = {}
        for config in configs:
            specification = config["LaunchTemplateSpecification"]
            template = self.templates.get(specification["LaunchTemplateName"])
            if template is None:
                raise Refusal("InvalidLaunchTemplateName.NotFoundException", "No such launch template.")
            for override in config["Overrides"]:
                zone = self._bed.subnets[override["SubnetId"]]
                if (override["InstanceType"], zone) in pools:
                    raise Refusal(
                        "InvalidFleetConfig", "The fleet configuration has duplicate instance pools."
                    )
                pools[override["InstanceType"], zone] = _Pool(specification, template, override, zone)
        return list(pools.values())

    def _launch(self, parameters, pools):
        target = parameters["TargetCapacitySpecification"]
        capacity_type = "spot" if target["DefaultTargetCapacityType"] == "spot" else "on-demand"
        specifications = parameters.get("TagSpecifications", [])
        tags = next((tags_of(each) for each in specifications if each["ResourceType"] == "instance"), {})
        missing = target["TotalTargetCapacity"]
        answer = {"FleetId": f"fleet-{len(self._answers)}", "Instances": [], "Errors": []}
        for pool in sorted(pools, key=lambda pool: self._rank(parameters, pool, capacity_type)):
            echo = {
                "LaunchTemplateAndOverrides": {
                    "LaunchTemplateSpecification": pool.specification,
                    "Overrides": pool.override,
                },
                "Lifecycle": capacity_type,
            }
            ids = []
            while len(ids) < missing and not (refusal := self._refusal(pool, capacity_type)):
                ids.append(self._start(pool, capacity_type, tags).id)
            if ids:
                answer["Instances"].append(
                    {**echo, "InstanceIds": ids, "InstanceType": pool.override["InstanceType"]}
                )
            missing -= len(ids)
            if not missing:
                break
            answer["Errors"].append({**echo, "ErrorCode": refusal[0], "ErrorMessage": refusal[1]})
        return answer

    def _rank(self, parameters, pool, capacity_type):
        options = parameters.get("SpotOptions") or parameters.get("OnDemandOptions") or {}
        strategy, market, name = (
            options.get("AllocationStrategy", ""),
            self._bed.market,
            pool.override["InstanceType"],
        )
        depth = pool_depth(name, pool.zone) if "capacity-optimized" in strategy else 0
        if strategy.endswith("prioritized"):
            if pool.override["Priority"] % 1:
                raise Refusal("InvalidParameterValue", "A priority is a whole number.")
            return -depth, pool.override["Priority"]
        return -depth, market.spot[name, pool.zone] if capacity_type == "spot" else market.on_demand[name]

    def _refusal(self, pool, capacity_type):
        bed, name = self._bed, pool.override["InstanceType"]
        image = bed.images.images.get(pool.template["ImageId"])
        if image is None:
            return "InvalidAMIID.NotFound", "The image does not exist."
        if image["Architecture"] not in bed.market.types[name]["ProcessorInfo"]["SupportedArchitectures"]:
            return "InvalidParameterValue", f"The architecture of {name} does not match the image's."
        if bed.free_addresses(pool.override["SubnetId"]) <= 0:
            return "InsufficientFreeAddressesInSubnet", "There are not enough free addresses in the subnet."
        if refusal := bed.capacity.placement_refusal(pool.template.get("Placement", {}), pool.zone):
            return refusal
        if reservation_id := _reservation_id(pool.template):
            reservation = bed.capacity.reservations[reservation_id]
            market = pool.template.get("InstanceMarketOptions", {}).get("MarketType")
            if (reservation["ReservationType"] == "capacity-block") != (market == "capacity-block"):
                return "InvalidParameterValue", "The market type does not match the reservation."
            matches = (reservation["InstanceType"], reservation["AvailabilityZone"]) == (name, pool.zone)
            usable = matches and bed.capacity.unused(reservation_id) > 0
            return None if usable else ("ReservationCapacityExceeded", "The reservation is full.")
        if self._is_over_quota(name, capacity_type):
            code = "MaxSpotInstanceCountExceeded" if capacity_type == "spot" else "VcpuLimitExceeded"
            return code, "You have requested more vCPU capacity than your current vCPU limit allows."
        for code, *pattern in self.shortages:
            if all(
                want in (None, got)
                for want, got in zip(pattern, (capacity_type, name, pool.zone), strict=True)
            ):
                return code, f"There is no {capacity_type} {name} capacity in {pool.zone}."
        return None

    def _is_over_quota(self, name, capacity_type):
        if capacity_type not in self.vcpu_quotas or not STANDARD_FAMILY.match(name):
            return False
        running = [
            instance.type
            for instance in self._bed.instances.running
            if instance.capacity_type == capacity_type
        ]
        counted = filter(STANDARD_FAMILY.match, [name, *running])
        used = sum(self._bed.market.types[type_name]["VCpuInfo"]["DefaultVCpus"] for type_name in counted)
        return used > self.vcpu_quotas[capacity_type]

    def _start(self, pool, capacity_type, tags):
        return self._bed.instances.add(
            pool.override["InstanceType"],
            pool.zone,
            subnet_id=pool.override["SubnetId"],
            capacity_type=capacity_type,
            tags=dict(tags),
            template=pool.template,
            reservation_id=_reservation_id(pool.template),
            partition=pool.template.get("Placement", {}).get("PartitionNumber"),
        )


def _reservation_id(template):
    target = template.get("CapacityReservationSpecification", {}).get("CapacityReservationTarget", {})
    return target.get("CapacityReservationId", "")
