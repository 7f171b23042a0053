"""Settings of the Azure provider, under the variables that Azure's Karpenter provider reads."""

from dataclasses import dataclass

from moksu.api.settings.fields import setting


@dataclass(frozen=True, kw_only=True)
class AzureSettings:
    azure_subscription_id: str = setting(
        "", str, "The AKS cluster's subscription. Required on Azure.", karpenter=True
    )
    arm_resource_group: str = setting(
        "", str, "The AKS cluster's own resource group, not its nodes'. Required on Azure.", karpenter=True
    )
    aks_machines_pool_name: str = setting(
        "moksu", str, "The agent pool, with the mode Machines, that holds the nodes.", karpenter=True
    )
