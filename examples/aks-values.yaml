# Chart values for AKS. docs/azure.md has the steps around them.
provider: azure
settings:
  clusterName: my-cluster
  armResourceGroup: my-group
  azureSubscriptionId: 00000000-0000-0000-0000-000000000000
serviceAccount:
  annotations:
    azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000000
podLabels:
  azure.workload.identity/use: "true"
