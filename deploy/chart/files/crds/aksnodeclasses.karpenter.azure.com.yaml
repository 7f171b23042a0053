# Written by `make chart`: do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: aksnodeclasses.karpenter.azure.com
spec:
  group: karpenter.azure.com
  names:
    kind: AKSNodeClass
    listKind: AKSNodeClassList
    singular: aksnodeclass
    plural: aksnodeclasses
    categories:
      - karpenter
    shortNames:
      - aksnc
      - aksncs
  scope: Cluster
  versions:
    - name: v1beta1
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
        - name: ImageFamily
          jsonPath: .spec.imageFamily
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
                vnetSubnetID:
                  type: string
                  pattern: (?i)^/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft\.Network/virtualNetworks/[^/]+/subnets/[^/]+$
                  description: The nodes' subnet. By default, the cluster's.
                osDiskSizeGB:
                  type: integer
                  minimum: 30
                  maximum: 2048
                  default: 128
                imageFamily:
                  type: string
                  enum:
                    - Ubuntu
                    - Ubuntu2204
                    - Ubuntu2404
                    - AzureLinux
                  default: Ubuntu
                maxPods:
                  type: integer
                  minimum: 10
                  maximum: 250
                  description: By default, AKS's number for the cluster's network plugin.
                tags:
                  type: object
                  additionalProperties:
                    type: string
                    maxLength: 256
                  description: Tags for new machines.
                  x-kubernetes-validations:
                    - rule: self.all(key, size(key) <= 512 && !key.matches(r'[<>%&?\\]'))
                      message: a tag key has at most 512 characters, and none of < > % & ? \
                kubelet:
                  type: object
                  properties:
                    cpuManagerPolicy:
                      type: string
                      enum:
                        - none
                        - static
                    cpuCFSQuota:
                      type: boolean
                    cpuCFSQuotaPeriod:
                      type: string
                    imageGCHighThresholdPercent:
                      type: integer
                      minimum: 0
                      maximum: 100
                    imageGCLowThresholdPercent:
                      type: integer
                      minimum: 0
                      maximum: 100
                    topologyManagerPolicy:
                      type: string
                      enum:
                        - none
                        - best-effort
                        - restricted
                        - single-numa-node
                    allowedUnsafeSysctls:
                      type: array
                      items:
                        type: string
                    containerLogMaxSize:
                      type: string
                      pattern: ^[0-9]{1,9}[KMGTPE]i?$
                    containerLogMaxFiles:
                      type: integer
                      minimum: 2
                    podPidsLimit:
                      type: integer
                    failSwapOn:
                      type: boolean
                  description: Settings of each node's kubelet.
                  x-kubernetes-validations:
                    - rule: '!has(self.imageGCHighThresholdPercent) || !has(self.imageGCLowThresholdPercent) || self.imageGCHighThresholdPercent > self.imageGCLowThresholdPercent'
                      message: imageGCHighThresholdPercent must be greater than imageGCLowThresholdPercent
                security:
                  type: object
                  properties:
                    encryptionAtHost:
                      type: boolean
                    trustedLaunch:
                      type: object
                      properties:
                        vtpm:
                          type: boolean
                        secureBoot:
                          type: boolean
                gpu:
                  type: object
                  properties:
                    mode:
                      type: string
                      enum:
                        - Driver
                        - None
                      description: Whether AKS installs the GPU driver.
                fipsMode:
                  type: string
                  enum:
                    - FIPS
                    - Disabled
                  description: FIPS is not supported.
                artifactStreaming:
                  type: object
                  properties:
                    enabled:
                      type: boolean
                  description: Not supported.
                localDNS:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  description: Not supported.
                linuxOSConfig:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  description: Not supported.
            status:
              type: object
              properties:
                kubernetesVersion:
                  type: string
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
          description: How the AKS machines of a NodePool are configured.
