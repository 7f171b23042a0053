"""`convert` carries over, or warns of, old names in every kind of object."""

import pytest

from moksu.manifests.conversion import to_v1
from moksu.manifests.files import parse_documents
from moksu.manifests.writer import to_yaml
from tests.builders import daemon_set, deployment, pool, requirement

PROTECTED = {"karpenter.sh/do-not-disrupt": "true"}
COMPUTE_TYPE = "eks.amazonaws.com/compute-type"
AUTO_POOL = pool(template={"nodeClassRef": {"group": "eks.amazonaws.com", "kind": "NodeClass", "name": "a"}})


def thing(kind, api_version="example.com/v1", **body):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}, **body}


def convert(*manifests):
    """The last object, and the warnings about it."""
    warnings = []
    documents = parse_documents("in.yaml", to_yaml(manifests), warnings.append)
    last = to_v1(documents, warnings.append, leftovers=True)[-1]
    return last.body, "\n".join(line for line in warnings if last.original.label in line)


def affinity(*expressions):
    terms = {"nodeSelectorTerms": [{"matchExpressions": list(expressions)}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}


@pytest.mark.parametrize("version", ["v1alpha5", "v1beta1", "v1"])
def test_a_pools_protection_is_carried_over(version):
    annotations = {"annotations": {"karpenter.sh/do-not-consolidate": "true"}}
    template = {"metadata": annotations, "spec": {"nodeClassRef": {"name": "a"}}}
    kind, spec = (
        ("Provisioner", annotations) if version == "v1alpha5" else ("NodePool", {"template": template})
    )

    body, warnings = convert(thing(kind, f"karpenter.sh/{version}", spec=spec))

    assert body["spec"]["template"]["metadata"]["annotations"] == PROTECTED
    assert "also stops drift" in warnings


@pytest.mark.parametrize("order", [1, -1])
def test_a_protection_survives_a_clash_of_old_and_new_names(order):
    written = [("karpenter.sh/do-not-evict", "true"), ("karpenter.sh/do-not-disrupt", "false")]

    body, _ = convert(thing("SparkApplication", spec={"driver": {"annotations": dict(written[::order])}}))

    assert body["spec"]["driver"]["annotations"] == PROTECTED


def test_labels_and_the_taint_are_renamed_wherever_they_are_selected():
    def selecting(cpu, pool_key, taint):
        return {
            "scheduling": {"nodeSelector": {pool_key: "a"}, "tolerations": [taint]},
            "allowedTopologies": [{"matchLabelExpressions": [{"key": cpu, "values": ["4"]}]}],
            "nodes": {"matchLabels": {cpu: "4"}},
        }

    old_taint = {"key": "karpenter.sh/disruption", "value": "disrupting"}
    old = selecting("eks.amazonaws.com/instance-cpu", "karpenter.sh/provisioner-name", old_taint)

    body, _ = convert(thing("Anything", spec=old))

    new_taint = {"key": "karpenter.sh/disrupted"}
    assert body["spec"] == selecting("karpenter.k8s.aws/instance-cpu", "karpenter.sh/nodepool", new_taint)


@pytest.mark.parametrize(
    ("manifest", "advice"),
    [
        (thing("StorageClass", provisioner="ebs.csi.eks.amazonaws.com"), "use ebs.csi.aws.com"),
        (thing("PersistentVolume", spec={"csi": {"driver": "ebs.csi.eks.amazonaws.com"}}), "EBS CSI"),
        (thing("IngressClass", spec={"controller": "eks.amazonaws.com/alb"}), "ingress.k8s.aws/alb"),
        (thing("Service", spec={"loadBalancerClass": "eks.amazonaws.com/nlb"}), "service.k8s.aws/nlb"),
        (thing("Service", spec={"type": "LoadBalancer"}), "Load Balancer Controller"),
        (thing("TargetGroupBinding", "eks.amazonaws.com/v1"), "elbv2.k8s.aws"),
        (
            deployment("x", 1, affinity=affinity(requirement(COMPUTE_TYPE, "In", "auto"))),
            "remove the selector",
        ),
        (deployment("x", 1, nodeSelector={"karpenter.sh/nodepool": "system"}), "Auto Mode's own pool"),
        (deployment("x", 1, nodeSelector={"karpenter.k8s.aws/instance-pods": "58"}), "no such label"),
        (
            thing("ConfigMap", data={"pod": "karpenter.sh/do-not-evict: true"}),
            "to karpenter.sh/do-not-disrupt",
        ),
        (pool("x", annotations=PROTECTED), "protects nothing here"),
    ],
)
def test_what_cannot_be_renamed_gets_a_warning(manifest, advice):
    body, warnings = convert(AUTO_POOL, manifest)

    assert body == manifest
    assert advice in warnings


def test_a_daemon_set_that_keeps_off_auto_mode_needs_no_change():
    manifest = daemon_set("x", affinity=affinity(requirement(COMPUTE_TYPE, "NotIn", "fargate", "auto")))

    assert convert(AUTO_POOL, manifest) == (manifest, "")
