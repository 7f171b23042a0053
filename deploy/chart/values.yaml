# Names follow Karpenter's chart wherever they apply, so its values carry over.
# Required: settings.clusterName and controller.image.repository.

# As `moksu run --provider`. Only its node class is installed, and granted.
provider: aws

# Any setting of `moksu run` in camel case: --hold-duration is holdDuration. values.schema.json lists them all.
settings:
  clusterName: ""
  # The SQS queue of Spot, health and state-change events. Without it, interruptions come unannounced.
  interruptionQueue: ""
  # Pod Identity and IRSA supply the region, so only other kinds of credentials need this.
  region: ""
  # Keep a default node class and the general-purpose and system pools.
  auto: false
  # Bind planned pods to their new nodes. The right to do so is granted only while this is on.
  bindPods: true
  # Start a replacement before evicting, for workloads that ask.
  surge: true
  # Steer pods off nodes that are to go. The right to patch pods is granted only while this or surge is on.
  nudgePods: true
  # Only watch and report. No right to write is granted while this is on.
  dryRun: false
  # To replace a Karpenter in another namespace, name that namespace, so that the two share one Lease.
  leaderElectionNamespace: ""
  featureGates:
    reservedCapacity: true
    nodeRepair: false
    spotToSpotConsolidation: false
    nodeOverlay: false
    staticCapacity: false
    capacityBuffer: false

# The content of a catalog file, which fixes types and prices: --set-file catalog=FILE.
catalog: ""

logLevel: info
logOutputPaths: [stdout]

controller:
  containerName: controller
  image:
    # Where `make image` pushed it.
    repository: ""
    # By default: the chart's appVersion.
    tag: ""
    digest: ""
  # More arguments for `moksu run`, each as --name=value.
  extraArgs: []
  env: []
  envFrom: []
  resources:
    requests:
      cpu: 500m
      memory: 1Gi
    limits:
      memory: 2Gi
  # Merged over: a non-root user, a read-only filesystem and no capabilities.
  securityContext: {}
  extraVolumeMounts: []
  sidecarContainer: []
  sidecarVolumeMounts: []
  metrics:
    port: 8080
  healthProbe:
    port: 8081

crds:
  # Install and upgrade the CRDs with the release. An uninstall never removes them.
  install: true
  # Leave alone any CRD that something else installed, such as Karpenter's chart. `helm template` and
  # Argo CD cannot see the cluster, so they render no CRD unless this is false.
  skipExisting: true

uninstall:
  # Remove every pool, node and node class before the controller goes. Leave it off to hand nodes to Karpenter.
  removeNodes: false
  # How long disruption budgets and do-not-disrupt may hold those nodes up.
  gracePeriod: 5m

awsAuth:
  # For a cluster without access entries: the node role to add to the aws-auth ConfigMap, and remove on uninstall.
  nodeRoleArn: ""

# `moksu ui`, under a read-only account of its own. It has no login, so its Service is for port-forwarding.
ui:
  enabled: false
  port: 8090
  # Host names besides localhost that it answers to, if you put it behind an ingress that authenticates.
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
  # For IRSA: eks.amazonaws.com/role-arn.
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
# Replicas may not share a node, so on two nodes a rollout must stop one before it can start another.
strategy:
  rollingUpdate:
    maxUnavailable: 1
podDisruptionBudget:
  maxUnavailable: 1

nodeSelector:
  kubernetes.io/os: linux
# A pod affinity or spread without a labelSelector gets one for the controller's pods.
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
# `Default` keeps the controller working when CoreDNS runs on nodes that moksu has yet to launch.
dnsPolicy: ClusterFirst
dnsConfig: {}
hostNetwork: false
schedulerName: default-scheduler
terminationGracePeriodSeconds: 30
# initContainers: []
extraVolumes: []
imagePullPolicy: IfNotPresent
imagePullSecrets: []

nameOverride: ""
fullnameOverride: ""
additionalLabels: {}
additionalAnnotations: {}
podLabels: {}
podAnnotations: {}
