# Written by `make chart`: do not edit.
aws:
  group: karpenter.k8s.aws
  kind: EC2NodeClass
  plural: ec2nodeclasses
azure:
  group: karpenter.azure.com
  kind: AKSNodeClass
  plural: aksnodeclasses
cluster-api:
  group: karpenter.cluster.x-k8s.io
  kind: ClusterAPINodeClass
  plural: clusterapinodeclasses
