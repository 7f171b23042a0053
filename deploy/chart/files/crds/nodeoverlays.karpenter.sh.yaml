# Written by `make chart`: do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeoverlays.karpenter.sh
spec:
  group: karpenter.sh
  names:
    kind: NodeOverlay
    listKind: NodeOverlayList
    singular: nodeoverlay
    plural: nodeoverlays
    categories:
      - karpenter
    shortNames:
      - overlays
  scope: Cluster
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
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
                      - rule: self.operator != 'NotIn' || (has(self.values) && self.values.size() > 0)
                        message: the operator NotIn needs at least one value
                  maxItems: 100
                  x-kubernetes-list-type: atomic
                  description: The offerings that the overlay applies to.
                price:
                  type: string
                  pattern: ^[0-9]+(\.[0-9]+)?$
                  description: Dollars an hour, in place of the listed price.
                priceAdjustment:
                  type: string
                  pattern: ^([+-]([0-9]+(\.[0-9]+)?|\.[0-9]+)|\+([0-9]+(\.[0-9]+)?|\.[0-9]+)%|-[0-9]{1,2}(\.[0-9]+)?%|-100%)$
                  description: A change to the listed price.
                capacity:
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf:
                      - type: integer
                      - type: string
                    pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  description: Extended resources to add to the instance types.
                  x-kubernetes-validations:
                    - rule: self.all(name, !(name in ['cpu', 'memory', 'ephemeral-storage', 'pods']))
                      message: cannot set cpu, memory, ephemeral-storage, pods
                weight:
                  type: integer
                  minimum: 1
                  maximum: 10000
                  description: Where overlays overlap, the higher weight wins.
              required:
                - requirements
              x-kubernetes-validations:
                - rule: '!has(self.price) || !has(self.priceAdjustment)'
                  message: give price or priceAdjustment, not both
            status:
              type: object
              properties:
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
          description: A correction to the prices or capacity of instance types.
