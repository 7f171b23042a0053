"""The rules that tie pods to other pods. Where Karpenter and kube-scheduler differ, they follow kube-scheduler."""
