# Written by `make chart`: do not edit.
dryRun:
  variable: MOKSU_DRY_RUN
  default: "false"
batchIdleDuration:
  variable: BATCH_IDLE_DURATION
  default: 1s
batchMaxDuration:
  variable: BATCH_MAX_DURATION
  default: 10s
widenBatches:
  variable: MOKSU_WIDEN_BATCHES
  default: "true"
holdDuration:
  variable: MOKSU_HOLD_DURATION
  default: 2m
bindAddress:
  variable: MOKSU_BIND_ADDRESS
  default: ""
kubeClientQps:
  variable: KUBE_CLIENT_QPS
  default: "200"
kubeClientBurst:
  variable: KUBE_CLIENT_BURST
  default: "300"
disableLeaderElection:
  variable: DISABLE_LEADER_ELECTION
  default: "false"
leaderElectionName:
  variable: LEADER_ELECTION_NAME
  default: karpenter-leader-election
ignoreOtherLeases:
  variable: MOKSU_IGNORE_OTHER_LEASES
  default: "false"
leaderElectionNamespace:
  variable: LEADER_ELECTION_NAMESPACE
  default: ""
disableClusterStateObservability:
  variable: DISABLE_CLUSTER_STATE_OBSERVABILITY
  default: "false"
bindPods:
  variable: MOKSU_BIND_PODS
  default: "true"
spreadReplicas:
  variable: MOKSU_SPREAD_REPLICAS
  default: "true"
spreadMaxCost:
  variable: MOKSU_SPREAD_MAX_COST
  default: 3%
preferNewerWithin:
  variable: MOKSU_PREFER_NEWER_WITHIN
  default: 2%
guardLaunchPrice:
  variable: MOKSU_GUARD_LAUNCH_PRICE
  default: "true"
maxHeadroom:
  variable: MOKSU_MAX_HEADROOM
  default: 10%
preferencePolicy:
  variable: PREFERENCE_POLICY
  default: Respect
minValuesPolicy:
  variable: MIN_VALUES_POLICY
  default: Strict
ignoreDRARequests:
  variable: IGNORE_DRA_REQUESTS
  default: "false"
schedulerConfig:
  variable: SCHEDULER_CONFIG
  default: ""
clusterLimits:
  variable: MOKSU_CLUSTER_LIMITS
  default: ""
maxHourlyCost:
  variable: MOKSU_MAX_HOURLY_COST
  default: ""
reservedInstances:
  variable: MOKSU_RESERVED_INSTANCES
  default: ""
savingsPlans:
  variable: MOKSU_SAVINGS_PLANS
  default: ""
consolidationMinSaving:
  variable: MOKSU_CONSOLIDATION_MIN_SAVING
  default: 3%
consolidationMoveCost:
  variable: MOKSU_CONSOLIDATION_MOVE_COST
  default: 3%
nudgePods:
  variable: MOKSU_NUDGE_PODS
  default: "true"
driftReadyTimeout:
  variable: MOKSU_DRIFT_READY_TIMEOUT
  default: 5m
honorClusterAutoscalerAnnotations:
  variable: MOKSU_HONOR_CLUSTER_AUTOSCALER_ANNOTATIONS
  default: "true"
surge:
  variable: MOKSU_SURGE
  default: "true"
surgeTimeout:
  variable: MOKSU_SURGE_TIMEOUT
  default: 10m
auto:
  variable: MOKSU_AUTO
  default: "false"
autoGeneralPurposePool:
  variable: MOKSU_AUTO_GENERAL_PURPOSE_POOL
  default: "true"
autoSystemPool:
  variable: MOKSU_AUTO_SYSTEM_POOL
  default: "true"
autoNodeRole:
  variable: MOKSU_AUTO_NODE_ROLE
  default: ""
autoSubnetIds:
  variable: MOKSU_AUTO_SUBNET_IDS
  default: ""
autoSecurityGroupIds:
  variable: MOKSU_AUTO_SECURITY_GROUP_IDS
  default: ""
autoAmiSoakTime:
  variable: MOKSU_AUTO_AMI_SOAK_TIME
  default: 72h
clusterName:
  variable: CLUSTER_NAME
  default: ""
clusterEndpoint:
  variable: CLUSTER_ENDPOINT
  default: ""
clusterCABundle:
  variable: CLUSTER_CA_BUNDLE
  default: ""
eksControlPlane:
  variable: EKS_CONTROL_PLANE
  default: "false"
interruptionQueue:
  variable: INTERRUPTION_QUEUE
  default: ""
actOnRebalance:
  variable: MOKSU_ACT_ON_REBALANCE
  default: "false"
isolatedVPC:
  variable: ISOLATED_VPC
  default: "false"
reservedENIs:
  variable: RESERVED_ENIS
  default: "0"
vmMemoryOverheadPercent:
  variable: VM_MEMORY_OVERHEAD_PERCENT
  default: "0.075"
countDisks:
  variable: MOKSU_COUNT_DISKS
  default: "true"
disableDryRun:
  variable: DISABLE_DRY_RUN
  default: "false"
enableZonalShift:
  variable: ENABLE_ZONAL_SHIFT
  default: "false"
amiRefreshInterval:
  variable: AMI_REFRESH_INTERVAL
  default: 1m
subnetRefreshInterval:
  variable: SUBNET_REFRESH_INTERVAL
  default: 1m
karpenterService:
  variable: KARPENTER_SERVICE
  default: ""
enableProfiling:
  variable: ENABLE_PROFILING
  default: "false"
disableControllerWarmup:
  variable: DISABLE_CONTROLLER_WARMUP
  default: "true"
memoryLimit:
  variable: MEMORY_LIMIT
  default: "-1"
cpuRequests:
  variable: CPU_REQUESTS
  default: "1000"
azureSubscriptionId:
  variable: AZURE_SUBSCRIPTION_ID
  default: ""
armResourceGroup:
  variable: ARM_RESOURCE_GROUP
  default: ""
aksMachinesPoolName:
  variable: AKS_MACHINES_POOL_NAME
  default: moksu
clusterAPIKubeconfig:
  variable: CLUSTER_API_KUBECONFIG
  default: ""
clusterAPINamespace:
  variable: MOKSU_CLUSTER_API_NAMESPACE
  default: ""
clusterAPIUrl:
  variable: CLUSTER_API_URL
  default: ""
