"""ClusterAPINodeClass (karpenter.cluster.x-k8s.io/v1alpha1): which MachineDeployments a pool may scale."""

from collections.abc import Iterator

import msgspec

from moksu.api import labels, resources
from moksu.api.class_kinds import NodeClassKind, declare_kind
from moksu.api.crds.common import CONDITIONS, STATUS_READY, Definition
from moksu.api.crds.schema import Field
from moksu.api.fields import Problem
from moksu.api.meta import Condition, Model, Object
from moksu.api.model import to_json
from moksu.api.requirements import LabelSelector


class Expression(Model):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class Selector(Model):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Expression, ...] = ()


class ClusterAPINodeClassSpec(Model):
    scalable_resource_selector: Selector = Selector()


class ClusterAPINodeClassStatus(Model):
    conditions: tuple[Condition, ...] = ()


class ClusterAPINodeClass(Object):
    spec: ClusterAPINodeClassSpec = ClusterAPINodeClassSpec()
    status: ClusterAPINodeClassStatus = ClusterAPINodeClassStatus()

    def selects(self, deployment: Object) -> bool:
        selector = msgspec.convert(to_json(self.spec.scalable_resource_selector), LabelSelector)
        return selector.matches(deployment.labels)


def _problems(node_class: ClusterAPINodeClass) -> Iterator[Problem]:
    for index, expression in enumerate(node_class.spec.scalable_resource_selector.match_expressions):
        if (expression.operator in ("In", "NotIn")) != bool(expression.values):
            path = ("spec", "scalableResourceSelector", "matchExpressions", index, "values")
            yield Problem(path, "In and NotIn need values, and Exists and DoesNotExist take none")


NODE_CLASSES = resources.typed(
    "karpenter.cluster.x-k8s.io/v1alpha1", ClusterAPINodeClass, "clusterapinodeclasses"
)

KIND = declare_kind(
    NodeClassKind(
        definition=Definition(
            resource=NODE_CLASSES,
            short_names=("capinc", "capincs"),
            fields={
                "": Field("Which of Cluster API's MachineDeployments a NodePool may scale."),
                "spec.scalableResourceSelector": Field(
                    "Selects among the MachineDeployments that have opted in. By default: all of them."
                ),
                "spec.scalableResourceSelector.matchExpressions[].operator": Field(
                    enum=["In", "NotIn", "Exists", "DoesNotExist"]
                ),
                **CONDITIONS,
            },
            columns=STATUS_READY,
        ),
        problems=_problems,
        label_aliases={
            "topology.cinder.csi.openstack.org/zone": labels.ZONE,
            "topology.gke.io/zone": labels.ZONE,
        },
        zonal_volume_drivers=("cinder.csi.openstack.org", "csi.vsphere.vmware.com", "pd.csi.storage.gke.io"),
    )
)
