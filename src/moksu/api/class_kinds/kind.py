"""What a provider says of its node class and its nodes, for the packages that know no cloud."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from moksu.api.crds.common import Definition
from moksu.api.fields import Problem
from moksu.api.nodeclaim import NodeClassReference
from moksu.api.resources import Resource


@dataclass(frozen=True, eq=False, kw_only=True)
class NodeClassKind:
    definition: Definition
    """The typed resource and its CRD."""
    problems: Callable[[Any], Iterable[Problem]] = lambda node_class: ()
    """What is wrong with a class that meets its schema."""
    launch_settings: Callable[[Any], object] = lambda node_class: node_class.spec
    """The parts of a class whose change may mend a failing launch, so that replacements are tried again."""
    cloud_labels: tuple[str, ...] = ()
    """Keys whose value the instance decides, so that a pool or pod can only select it. One that ends in `/`
    stands for its whole domain."""
    label_aliases: Mapping[str, str] = field(default_factory=dict)
    """From a key that something else sets on every node, such as a CSI driver's zone, to the usual key."""
    metric_labels: tuple[str, ...] = ()
    """Node labels for the `karpenter_nodes_` metrics, beyond those that every cloud has."""
    zonal_volume_drivers: tuple[str, ...] = ()
    """CSI drivers that make a volume in the zone of its first pod, where it then stays."""
    billed_schemes: tuple[str, ...] = ()
    """The schemes of provider ids, such as `aws`, whose bill may differ from an estimated price."""

    @property
    def resource(self) -> Resource[Any]:
        return self.definition.resource

    @property
    def name(self) -> str:
        return self.resource.kind

    @property
    def label(self) -> str:
        """The key under which claims and nodes name their class."""
        return self.reference("").label

    def reference(self, name: str) -> NodeClassReference:
        return NodeClassReference(group=self.resource.group, kind=self.name, name=name)

    def matches(self, reference: NodeClassReference) -> bool:
        return (reference.group, reference.kind) == (self.resource.group, self.name)
