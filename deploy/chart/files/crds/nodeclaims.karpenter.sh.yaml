# Written by `make chart`: do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeclaims.karpenter.sh
spec:
  group: karpenter.sh
  names:
    kind: NodeClaim
    listKind: NodeClaimList
    singular: nodeclaim
    plural: nodeclaims
    categories:
      - karpenter
  scope: Cluster
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Type
          jsonPath: .metadata.labels.node\.kubernetes\.io/instance-type
          type: string
          priority: 0
        - name: Capacity
          jsonPath: .metadata.labels.karpenter\.sh/capacity-type
          type: string
          priority: 0
        - name: Zone
          jsonPath: .metadata.labels.topology\.kubernetes\.io/zone
          type: string
          priority: 0
        - name: Node
          jsonPath: .status.nodeName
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
        - name: ImageID
          jsonPath: .status.imageID
          type: string
          priority: 1
        - name: ID
          jsonPath: .status.providerID
          type: string
          priority: 1
        - name: NodePool
          jsonPath: .metadata.labels.karpenter\.sh/nodepool
          type: string
          priority: 1
        - name: NodeClass
          jsonPath: .spec.nodeClassRef.name
          type: string
          priority: 1
        - name: Drifted
          jsonPath: .status.conditions[?(@.type=="Drifted")].status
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
                          - rule: self in ['karpenter.sh/capacity-type', 'karpenter.sh/nodepool'] || !self.find('^[^/]+').endsWith('karpenter.sh')
                            message: the karpenter.sh domain is reserved, except for karpenter.sh/capacity-type and karpenter.sh/nodepool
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
                resources:
                  type: object
                  properties:
                    requests:
                      type: object
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                        anyOf:
                          - type: integer
                          - type: string
                        pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      description: What the node must have room for.
              required:
                - nodeClassRef
                - requirements
              x-kubernetes-validations:
                - rule: self == oldSelf
                  message: spec cannot be changed
            status:
              type: object
              properties:
                nodeName:
                  type: string
                providerID:
                  type: string
                imageID:
                  type: string
                capacity:
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf:
                      - type: integer
                      - type: string
                    pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  description: The node's expected capacity.
                allocatable:
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf:
                      - type: integer
                      - type: string
                    pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  description: The part of it that pods can use.
                lastPodEventTime:
                  type: string
                  format: date-time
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
          description: A request for one node, from its launch until its instance is gone.
