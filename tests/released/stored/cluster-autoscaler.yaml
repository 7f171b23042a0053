# A cut-down dump of a cluster under Cluster Autoscaler: moksu migrate plan -f examples/cluster-autoscaler.yaml
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: system-1
      labels:
        eks.amazonaws.com/nodegroup: system
        node.kubernetes.io/instance-type: m5.large
        topology.kubernetes.io/zone: us-east-1a
    spec:
      taints: [{key: CriticalAddonsOnly, value: "true", effect: NoSchedule}]
    status:
      capacity: {cpu: "2", memory: 7600Mi, pods: "29"}
  - apiVersion: v1
    kind: Node
    metadata:
      name: general-1
      labels: &general
        eks.amazonaws.com/nodegroup: general
        eks.amazonaws.com/nodegroup-image: ami-0123456789abcdef0
        eks.amazonaws.com/capacityType: ON_DEMAND
        node.kubernetes.io/instance-type: m5.2xlarge
        topology.kubernetes.io/zone: us-east-1a
        team: shop
    status: &large
      capacity: {cpu: "8", memory: 31000Mi, pods: "58", ephemeral-storage: 83873772Ki}
      nodeInfo: {osImage: Amazon Linux 2023.9.20260101}
  - apiVersion: v1
    kind: Node
    metadata:
      name: general-2
      labels: {<<: *general, topology.kubernetes.io/zone: us-east-1b}
    status: *large

  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: cluster-autoscaler, namespace: kube-system}
    spec:
      selector: {matchLabels: {app: cluster-autoscaler}}
      template:
        metadata: {labels: {app: cluster-autoscaler}}
        spec:
          containers:
            - name: main
              image: registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.0
              command:
                - ./cluster-autoscaler
                - --node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled
                - --scale-down-unneeded-time=5m
                - --balance-similar-node-groups
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: coredns, namespace: kube-system}
    spec:
      selector: {matchLabels: {k8s-app: kube-dns}}
      template:
        metadata: {labels: {k8s-app: kube-dns}}
        spec: &dns
          containers: [{name: main, image: coredns}]

  - apiVersion: v1
    kind: Pod
    metadata:
      name: coredns-1
      namespace: kube-system
      uid: coredns-1
      resourceVersion: "1"
      labels: {k8s-app: kube-dns, pod-template-hash: a1}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: coredns-a1, uid: a1, controller: true}]
    spec: {<<: *dns, nodeName: system-1}
  - apiVersion: v1
    kind: Pod
    metadata: &web
      name: web-1
      labels: {pod-template-hash: b2}
      ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-b2, uid: b2, controller: true}]
    spec: &web-spec
      nodeName: general-1
      nodeSelector: {team: shop}
      containers: [{name: main, image: web, resources: {requests: {cpu: "1", memory: 2Gi}}}]
  - apiVersion: v1
    kind: Pod
    metadata: {<<: *web, name: web-2}
    spec: {<<: *web-spec, nodeName: general-2}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: cache-0
      ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: cache, uid: c3, controller: true}]
    spec:
      nodeName: general-2
      containers: [{name: main, image: cache, resources: {requests: {cpu: "1", memory: 4Gi}}}]
      volumes: [{name: data, emptyDir: {}}]
