"""Settings of the Cluster API provider."""

from dataclasses import dataclass

from moksu.api.errors import InputError
from moksu.api.settings.fields import setting


def _refused(text: str) -> str:
    if text:
        raise InputError(
            "is not supported: put the URL and credentials in a file for --cluster-api-kubeconfig"
        )
    return text


@dataclass(frozen=True, kw_only=True)
class ClusterApiSettings:
    cluster_api_kubeconfig: str = setting(
        "",
        str,
        "A kubeconfig of the management cluster. By default: the cluster manages itself.",
        karpenter=True,
    )
    cluster_api_namespace: str = setting(
        "", str, "The Cluster's namespace in the management cluster. By default: the one that its Nodes name."
    )
    cluster_api_url: str = setting(
        "", _refused, "Refused, so that it is never ignored: use a kubeconfig.", karpenter=True
    )
