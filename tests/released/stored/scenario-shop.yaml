apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: default
spec:
  role: node
  amiSelectorTerms:
    - alias: al2023@latest
  subnetSelectorTerms:
    - tags:
        karpenter.sh/discovery: test
  securityGroupSelectorTerms:
    - tags:
        karpenter.sh/discovery: test
---
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: default
  annotations: {}
spec:
  template:
    spec:
      nodeClassRef:
        group: karpenter.k8s.aws
        kind: EC2NodeClass
        name: default
      requirements: []
  disruption:
    consolidateAfter: 30s
---
apiVersion: batch/v1
kind: Job
metadata:
  name: report
spec:
  template:
    spec:
      containers:
        - name: main
          image: pause
          resources:
            requests:
              cpu: 500m
              memory: 128Mi
      restartPolicy: Never
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: default
spec:
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
      annotations: {}
    spec:
      containers:
        - name: main
          image: pause
          resources:
            requests:
              cpu: 500m
              memory: 128Mi
  replicas: 1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
  namespace: default
spec:
  selector:
    matchLabels:
      app: api
  template:
    metadata:
      labels:
        app: api
      annotations: {}
    spec:
      containers:
        - name: main
          image: pause
          resources:
            requests:
              cpu: 500m
              memory: 128Mi
  replicas: 1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cart
  namespace: default
spec:
  selector:
    matchLabels:
      app: cart
  template:
    metadata:
      labels:
        app: cart
      annotations: {}
    spec:
      containers:
        - name: main
          image: pause
          resources:
            requests:
              cpu: 500m
              memory: 128Mi
  replicas: 1
