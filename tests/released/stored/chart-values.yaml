settings:
  clusterName: ""
  interruptionQueue: ""
  region: ""
  auto: false
  bindPods: true
  surge: true
  dryRun: false
  leaderElectionNamespace: ""
  featureGates:
    reservedCapacity: true
    nodeRepair: false
    spotToSpotConsolidation: false
    nodeOverlay: false
    staticCapacity: false
    capacityBuffer: false
logLevel: info
logOutputPaths: [stdout]
controller:
  containerName: controller
  image:
    repository: ""
    tag: ""
    digest: ""
  env: []
  envFrom: []
  resources:
    requests:
      cpu: 500m
      memory: 1Gi
    limits:
      memory: 2Gi
  securityContext: {}
  extraVolumeMounts: []
  sidecarContainer: []
  sidecarVolumeMounts: []
  metrics:
    port: 8080
  healthProbe:
    port: 8081
crds:
  install: true
  skipExisting: true
uninstall:
  removeNodes: false
  gracePeriod: 5m
awsAuth:
  nodeRoleArn: ""
ui:
  enabled: false
  port: 8090
  allowedHosts: []
  resources:
    requests:
      cpu: 100m
      memory: 256Mi
    limits:
      memory: 1Gi
serviceAccount:
  create: true
  name: ""
  annotations: {}
additionalClusterRoleRules: []
service:
  annotations: {}
serviceMonitor:
  enabled: false
  additionalLabels: {}
  relabelings: []
  metricRelabelings: []
  endpointConfig: {}
replicas: 2
revisionHistoryLimit: 10
strategy:
  rollingUpdate:
    maxUnavailable: 1
podDisruptionBudget:
  maxUnavailable: 1
nodeSelector:
  kubernetes.io/os: linux
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions:
            - key: karpenter.sh/nodepool
              operator: DoesNotExist
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
topologySpreadConstraints:
  - topologyKey: topology.kubernetes.io/zone
    maxSkew: 1
    whenUnsatisfiable: DoNotSchedule
tolerations:
  - key: CriticalAddonsOnly
    operator: Exists
  - key: karpenter.sh/controller
    operator: Exists
priorityClassName: system-cluster-critical
podSecurityContext:
  runAsNonRoot: true
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
dnsPolicy: ClusterFirst
dnsConfig: {}
hostNetwork: false
schedulerName: default-scheduler
terminationGracePeriodSeconds: 30
extraVolumes: []
imagePullPolicy: IfNotPresent
imagePullSecrets: []
nameOverride: ""
fullnameOverride: ""
additionalLabels: {}
additionalAnnotations: {}
podLabels: {}
podAnnotations: {}
