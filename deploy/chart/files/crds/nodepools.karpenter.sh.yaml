# Written by `make chart`: do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepools.karpenter.sh
spec:
  group: karpenter.sh
  names:
    kind: NodePool
    listKind: NodePoolList
    singular: nodepool
    plural: nodepools
    categories:
      - karpenter
  scope: Cluster
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.nodes
      additionalPrinterColumns:
        - name: NodeClass
          jsonPath: .spec.template.spec.nodeClassRef.name
          type: string
          priority: 0
        - name: Nodes
          jsonPath: .status.nodes
          type: string
          priority: 0
        - name: Ready
          jsonPath: .status.conditions[?(@.type=="Ready")].status
          type: string
          priority: 0
        - name: Age
          jsonPath: .metadata.creationTimestamp
          type: date
          priority: 0
        - name: Weight
          jsonPath: .spec.weight
          type: integer
          priority: 1
        - name: CPU
          jsonPath: .status.resources.cpu
          type: string
          priority: 1
        - name: Memory
          jsonPath: .status.resources.memory
          type: string
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              properties:
                template:
                  type: object
                  properties:
                    metadata:
                      type: object
                      properties:
                        labels:
                          type: object
                          additionalProperties:
                            type: string
                            maxLength: 63
                            pattern: ^(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])?$
                          maxProperties: 100
                          description: Labels for every node.
                          x-kubernetes-validations:
                            - rule: self.all(key, key in ['karpenter.sh/capacity-type'] || !key.find('^[^/]+').endsWith('karpenter.sh'))
                              message: 'has a key that is not allowed: the karpenter.sh domain is reserved, except for karpenter.sh/capacity-type'
                            - rule: self.all(key, key in ['karpenter.k8s.aws/ec2nodeclass', 'karpenter.k8s.aws/capacity-reservation-id', 'karpenter.k8s.aws/capacity-reservation-type', 'karpenter.k8s.aws/capacity-reservation-interruptible', 'karpenter.k8s.aws/placement-group-id', 'karpenter.k8s.aws/placement-group-partition', 'karpenter.k8s.aws/instance-category', 'karpenter.k8s.aws/instance-family', 'karpenter.k8s.aws/instance-generation', 'karpenter.k8s.aws/instance-size', 'karpenter.k8s.aws/instance-capability-flex', 'karpenter.k8s.aws/instance-cpu', 'karpenter.k8s.aws/instance-cpu-manufacturer', 'karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz', 'karpenter.k8s.aws/instance-memory', 'karpenter.k8s.aws/instance-local-nvme', 'karpenter.k8s.aws/instance-ebs-bandwidth', 'karpenter.k8s.aws/instance-network-bandwidth', 'karpenter.k8s.aws/instance-hypervisor', 'karpenter.k8s.aws/instance-tenancy', 'karpenter.k8s.aws/instance-encryption-in-transit-supported', 'karpenter.k8s.aws/instance-gpu-name', 'karpenter.k8s.aws/instance-gpu-manufacturer', 'karpenter.k8s.aws/instance-gpu-count', 'karpenter.k8s.aws/instance-gpu-memory', 'karpenter.k8s.aws/instance-accelerator-name', 'karpenter.k8s.aws/instance-accelerator-manufacturer', 'karpenter.k8s.aws/instance-accelerator-count'] || !key.find('^[^/]+').endsWith('karpenter.k8s.aws'))
                              message: 'has a key that is not allowed: not one of the labels of the karpenter.k8s.aws domain'
                            - rule: self.all(key, key != 'kubernetes.io/hostname')
                              message: 'has a key that is not allowed: kubernetes.io/hostname is reserved'
                        annotations:
                          type: object
                          additionalProperties:
                            type: string
                          description: Annotations for every node.
                    spec:
                      type: object
                      properties:
                        nodeClassRef:
                          type: object
                          properties:
                            group:
                              type: string
                              minLength: 1
                              pattern: ^[^/]*$
                            kind:
                              type: string
                              minLength: 1
                            name:
                              type: string
                              minLength: 1
                          required:
                            - group
                            - kind
                            - name
                          description: The provider's settings for the node.
                          x-kubernetes-validations:
                            - rule: self.group == oldSelf.group && self.kind == oldSelf.kind
                              message: the group and kind cannot be changed
                        requirements:
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                type: string
                                maxLength: 316
                                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                                description: A node label.
                                x-kubernetes-validations:
                                  - rule: self in ['karpenter.sh/capacity-type'] || !self.find('^[^/]+').endsWith('karpenter.sh')
                                    message: the karpenter.sh domain is reserved, except for karpenter.sh/capacity-type
                                  - rule: self in ['karpenter.k8s.aws/ec2nodeclass', 'karpenter.k8s.aws/capacity-reservation-id', 'karpenter.k8s.aws/capacity-reservation-type', 'karpenter.k8s.aws/capacity-reservation-interruptible', 'karpenter.k8s.aws/placement-group-id', 'karpenter.k8s.aws/placement-group-partition', 'karpenter.k8s.aws/instance-category', 'karpenter.k8s.aws/instance-family', 'karpenter.k8s.aws/instance-generation', 'karpenter.k8s.aws/instance-size', 'karpenter.k8s.aws/instance-capability-flex', 'karpenter.k8s.aws/instance-cpu', 'karpenter.k8s.aws/instance-cpu-manufacturer', 'karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz', 'karpenter.k8s.aws/instance-memory', 'karpenter.k8s.aws/instance-local-nvme', 'karpenter.k8s.aws/instance-ebs-bandwidth', 'karpenter.k8s.aws/instance-network-bandwidth', 'karpenter.k8s.aws/instance-hypervisor', 'karpenter.k8s.aws/instance-tenancy', 'karpenter.k8s.aws/instance-encryption-in-transit-supported', 'karpenter.k8s.aws/instance-gpu-name', 'karpenter.k8s.aws/instance-gpu-manufacturer', 'karpenter.k8s.aws/instance-gpu-count', 'karpenter.k8s.aws/instance-gpu-memory', 'karpenter.k8s.aws/instance-accelerator-name', 'karpenter.k8s.aws/instance-accelerator-manufacturer', 'karpenter.k8s.aws/instance-accelerator-count'] || !self.find('^[^/]+').endsWith('karpenter.k8s.aws')
                                    message: not one of the labels of the karpenter.k8s.aws domain
                                  - rule: self != 'kubernetes.io/hostname'
                                    message: kubernetes.io/hostname is reserved
                              operator:
                                type: string
                                enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                                  - Gt
                                  - Lt
                                  - Gte
                                  - Lte
                              values:
                                type: array
                                items:
                                  type: string
                              minValues:
                                type: integer
                                minimum: 1
                                maximum: 50
                                description: The fewest distinct values that a launch must offer.
                            required:
                              - key
                              - operator
                            x-kubernetes-validations:
                              - rule: self.operator != 'In' || (has(self.values) && self.values.size() > 0)
                                message: the operator In needs at least one value
                              - rule: '!(self.operator in [''Gt'', ''Lt'', ''Gte'', ''Lte'']) || (has(self.values) && self.values.size() == 1 && int(self.values[0]) >= 0)'
                                message: the operators Gt, Lt, Gte, Lte need exactly one value, a whole number that is not negative
                              - rule: self.operator != 'In' || !has(self.minValues) || (has(self.values) && self.values.size() >= self.minValues)
                                message: the operator In needs at least minValues values
                          maxItems: 100
                          x-kubernetes-list-type: atomic
                          description: What a node's labels must satisfy, all at once.
                        taints:
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                type: string
                                minLength: 1
                                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                              value:
                                type: string
                                pattern: ^$|^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                              effect:
                                type: string
                                enum:
                                  - NoSchedule
                                  - PreferNoSchedule
                                  - NoExecute
                              timeAdded:
                                type: string
                                format: date-time
                            required:
                              - key
                              - effect
                          x-kubernetes-list-type: atomic
                          description: Taints that the node keeps.
                        startupTaints:
                          type: array
                          items:
                            type: object
                            properties:
                              key:
                                type: string
                                minLength: 1
                                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                              value:
                                type: string
                                pattern: ^$|^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$
                              effect:
                                type: string
                                enum:
                                  - NoSchedule
                                  - PreferNoSchedule
                                  - NoExecute
                              timeAdded:
                                type: string
                                format: date-time
                            required:
                              - key
                              - effect
                          x-kubernetes-list-type: atomic
                          description: Taints that another agent removes; pods need not tolerate them.
                        expireAfter:
                          type: string
                          pattern: ^(([0-9]+[smh])+|Never)$
                          default: 720h
                          description: The age at which a node is replaced.
                        terminationGracePeriod:
                          type: string
                          pattern: ^([0-9]+[smh])+$
                          description: The longest that a drain may take, after which pods go whatever protects them.
                      required:
                        - nodeClassRef
                        - requirements
                  required:
                    - spec
                  description: What the pool's nodes are like.
                disruption:
                  type: object
                  properties:
                    consolidationPolicy:
                      type: string
                      enum:
                        - WhenEmpty
                        - WhenEmptyOrUnderutilized
                        - Balanced
                      default: WhenEmptyOrUnderutilized
                      description: Which nodes consolidation considers.
                    consolidateAfter:
                      type: string
                      pattern: ^(([0-9]+[smh])+|Never)$
                      default: 0s
                      description: How long a node's pods must be unchanged first.
                    budgets:
                      type: array
                      items:
                        type: object
                        properties:
                          nodes:
                            type: string
                            pattern: ^((100|[0-9]{1,2})%|[0-9]+)$
                            default: 10%
                            description: A number of nodes, or a percentage of the pool's.
                          schedule:
                            type: string
                            pattern: ^\s*(@(annually|yearly|monthly|weekly|daily|midnight|hourly)|\S+(\s+\S+){4,})\s*$
                            description: A cron schedule, in UTC, for when the budget starts.
                          duration:
                            type: string
                            pattern: ^([0-9]+[hm]|[0-9]+h[0-9]+m)(0s)?$
                            description: How long the budget lasts from each start.
                          reasons:
                            type: array
                            items:
                              type: string
                              enum:
                                - Underutilized
                                - Empty
                                - Drifted
                            maxItems: 50
                            x-kubernetes-list-type: set
                            description: What the budget covers; everything if left out.
                        x-kubernetes-validations:
                          - rule: has(self.schedule) == has(self.duration)
                            message: 'schedule and duration go together: give both or neither'
                      default:
                        - nodes: 10%
                      maxItems: 50
                      x-kubernetes-list-type: atomic
                      description: Caps on nodes disrupted at once; the tightest active one holds.
                  default:
                    consolidateAfter: 0s
                  description: When nodes may be removed or replaced.
                limits:
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf:
                      - type: integer
                      - type: string
                    pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  description: The most capacity that the pool may hold, of any resource and of nodes.
                weight:
                  type: integer
                  minimum: 1
                  maximum: 100
                  description: Pools of higher weight are used first.
                replicas:
                  type: integer
                  minimum: 0
                  description: 'Makes the pool static: it keeps this many nodes, whatever the pods need.'
              required:
                - template
              x-kubernetes-validations:
                - rule: has(self.replicas) == has(oldSelf.replicas)
                  message: replicas cannot be added to a pool or removed
                - rule: '!has(self.replicas) || !has(self.weight)'
                  message: a pool with replicas cannot have a weight
                - rule: '!has(self.replicas) || !has(self.limits) || self.limits.size() == (''nodes'' in self.limits ? 1 : 0)'
                  message: a pool with replicas can limit only nodes
            status:
              type: object
              properties:
                resources:
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf:
                      - type: integer
                      - type: string
                    pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  description: The capacity of the pool's nodes.
                nodes:
                  type: integer
                  default: 0
                nodeClassObservedGeneration:
                  type: integer
                conditions:
                  type: array
                  items:
                    type: object
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      lastTransitionTime:
                        type: string
                        format: date-time
                      observedGeneration:
                        type: integer
                    required:
                      - type
                      - status
          required:
            - spec
          description: A set of nodes that may be launched, and the rules for removing them.
