"""The rules that look at one pod and one node, as kube-scheduler's filters do."""
