# Written by `make chart`: do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ec2nodeclasses.karpenter.k8s.aws
spec:
  group: karpenter.k8s.aws
  names:
    kind: EC2NodeClass
    listKind: EC2NodeClassList
    singular: ec2nodeclass
    plural: ec2nodeclasses
    categories:
      - karpenter
    shortNames:
      - ec2nc
      - ec2ncs
  scope: Cluster
  versions:
    - name: v1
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
        - name: Role
          jsonPath: .spec.role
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
                subnetSelectorTerms:
                  type: array
                  items:
                    type: object
                    properties:
                      id:
                        type: string
                        pattern: subnet-[0-9a-z]+
                      tags:
                        type: object
                        additionalProperties:
                          type: string
                        maxProperties: 20
                        description: Tags that must all match; the value * matches any.
                        x-kubernetes-validations:
                          - rule: self.all(key, key != '' && self[key] != '')
                            message: tag keys and values cannot be empty
                    x-kubernetes-validations:
                      - rule: has(self.tags) || has(self.id)
                        message: needs one of tags, id
                  minItems: 1
                  maxItems: 30
                  description: Subnets to launch in. Terms are alternatives; all fields of a term must match.
                  x-kubernetes-validations:
                    - rule: self.size() == 0 || self.exists(term, !has(term.id) || !(has(term.tags)))
                      message: id cannot be combined with tags
                securityGroupSelectorTerms:
                  type: array
                  items:
                    type: object
                    properties:
                      id:
                        type: string
                        pattern: sg-[0-9a-z]+
                      name:
                        type: string
                      tags:
                        type: object
                        additionalProperties:
                          type: string
                        maxProperties: 20
                        description: Tags that must all match; the value * matches any.
                        x-kubernetes-validations:
                          - rule: self.all(key, key != '' && self[key] != '')
                            message: tag keys and values cannot be empty
                    x-kubernetes-validations:
                      - rule: has(self.tags) || has(self.id) || has(self.name)
                        message: needs one of tags, id, name
                  minItems: 1
                  maxItems: 30
                  description: 'Security groups to attach: all that any term matches.'
                  x-kubernetes-validations:
                    - rule: self.size() == 0 || self.exists(term, !has(term.id) || !(has(term.tags) || has(term.name)))
                      message: id cannot be combined with tags or name
                    - rule: self.size() == 0 || self.exists(term, !has(term.name) || !(has(term.tags) || has(term.id)))
                      message: name cannot be combined with tags or id
                amiSelectorTerms:
                  type: array
                  items:
                    type: object
                    properties:
                      alias:
                        type: string
                        pattern: ^((al2|al2023|bottlerocket)@.+|windows(2019|2022|2025)@latest)$
                        maxLength: 30
                        description: An EKS-optimised image, as family@version.
                      id:
                        type: string
                        pattern: ami-[0-9a-z]+
                      name:
                        type: string
                      owner:
                        type: string
                      ssmParameter:
                        type: string
                      tags:
                        type: object
                        additionalProperties:
                          type: string
                        maxProperties: 20
                        description: Tags that must all match; the value * matches any.
                        x-kubernetes-validations:
                          - rule: self.all(key, key != '' && self[key] != '')
                            message: tag keys and values cannot be empty
                    x-kubernetes-validations:
                      - rule: has(self.alias) || has(self.id) || has(self.name) || has(self.tags) || has(self.ssmParameter)
                        message: needs one of alias, id, name, tags, ssmParameter
                      - rule: '!has(self.id) || !(has(self.alias) || has(self.name) || has(self.tags) || has(self.owner))'
                        message: id cannot be combined with alias or name or tags or owner
                      - rule: '!has(self.alias) || !(has(self.name) || has(self.tags) || has(self.owner))'
                        message: alias cannot be combined with name or tags or owner
                  minItems: 1
                  maxItems: 30
                  description: Images to boot. Each instance type gets the newest match that suits it.
                  x-kubernetes-validations:
                    - rule: self.size() <= 1 || self.all(term, !has(term.alias))
                      message: an alias must be the only term
                amiFamily:
                  type: string
                  enum:
                    - AL2
                    - AL2023
                    - Bottlerocket
                    - Windows2019
                    - Windows2022
                    - Windows2025
                    - Custom
                  description: Decides the user data and default disks; follows the alias if there is one.
                role:
                  type: string
                  minLength: 1
                  description: The nodes' IAM role, for which an instance profile is made.
                instanceProfile:
                  type: string
                  minLength: 1
                  description: An instance profile of your own, in place of role.
                capacityReservationSelectorTerms:
                  type: array
                  items:
                    type: object
                    properties:
                      id:
                        type: string
                        pattern: ^cr-[0-9a-z]+$
                      ownerID:
                        type: string
                        pattern: ^[0-9]{12}$
                      instanceMatchCriteria:
                        type: string
                        enum:
                          - open
                          - targeted
                      tags:
                        type: object
                        additionalProperties:
                          type: string
                        maxProperties: 20
                        description: Tags that must all match; the value * matches any.
                        x-kubernetes-validations:
                          - rule: self.all(key, key != '' && self[key] != '')
                            message: tag keys and values cannot be empty
                    x-kubernetes-validations:
                      - rule: has(self.tags) || has(self.id) || has(self.instanceMatchCriteria)
                        message: needs one of tags, id, instanceMatchCriteria
                  maxItems: 30
                  description: Capacity reservations that reserved nodes may use.
                  x-kubernetes-validations:
                    - rule: self.size() == 0 || self.exists(term, !has(term.id) || !(has(term.tags) || has(term.ownerID) || has(term.instanceMatchCriteria)))
                      message: id cannot be combined with tags or ownerID or instanceMatchCriteria
                placementGroupSelector:
                  type: object
                  properties:
                    id:
                      type: string
                      pattern: ^pg-[0-9a-z]+$
                    name:
                      type: string
                      minLength: 1
                  description: The placement group to launch into.
                  x-kubernetes-validations:
                    - rule: has(self.name) || has(self.id)
                      message: needs one of name, id
                    - rule: '!has(self.name) || !(has(self.id))'
                      message: name cannot be combined with id
                tags:
                  type: object
                  additionalProperties:
                    type: string
                  description: Tags for instances, volumes and launch templates.
                  x-kubernetes-validations:
                    - rule: self.all(key, key != '' && !(key in ['eks:eks-cluster-name', 'karpenter.sh/nodepool', 'karpenter.sh/nodeclaim', 'karpenter.k8s.aws/ec2nodeclass']))
                      message: tag keys cannot be empty or one of eks:eks-cluster-name, karpenter.sh/nodepool, karpenter.sh/nodeclaim, karpenter.k8s.aws/ec2nodeclass
                    - rule: self.all(key, !key.startsWith('kubernetes.io/cluster'))
                      message: tag keys cannot start with kubernetes.io/cluster
                userData:
                  type: string
                  description: Merged with the generated user data; with the Custom family, used as it is.
                blockDeviceMappings:
                  type: array
                  items:
                    type: object
                    properties:
                      deviceName:
                        type: string
                      rootVolume:
                        type: boolean
                      ebs:
                        type: object
                        properties:
                          volumeSize:
                            type: string
                            pattern: ^(([1-9][0-9]{0,3}|[1-4][0-9]{4}|5[0-8][0-9]{3}|59000)Gi|([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-3][0-9]{3}|64000)G|([1-9]|[1-4][0-9]|5[0-8])Ti|([1-9]|[1-5][0-9]|6[0-4])T)$
                          volumeType:
                            type: string
                            enum:
                              - standard
                              - io1
                              - io2
                              - gp2
                              - gp3
                              - sc1
                              - st1
                          snapshotID:
                            type: string
                          volumeInitializationRate:
                            type: integer
                            minimum: 100
                            maximum: 300
                          iops:
                            type: integer
                          throughput:
                            type: integer
                          encrypted:
                            type: boolean
                          kmsKeyID:
                            type: string
                          deleteOnTermination:
                            type: boolean
                        x-kubernetes-validations:
                          - rule: has(self.volumeSize) || has(self.snapshotID)
                            message: needs one of volumeSize, snapshotID
                          - rule: '!has(self.volumeInitializationRate) || (has(self.snapshotID) && self.snapshotID != '''')'
                            message: volumeInitializationRate needs a snapshotID
                  maxItems: 50
                  description: Disks, replacing all of the AMI family's defaults.
                  x-kubernetes-validations:
                    - rule: self.filter(disk, has(disk.rootVolume) && disk.rootVolume).size() <= 1
                      message: only one disk can be the rootVolume
                instanceStorePolicy:
                  type: string
                  enum:
                    - RAID0
                  description: RAID0 puts ephemeral storage on the instance's own disks.
                metadataOptions:
                  type: object
                  properties:
                    httpEndpoint:
                      type: string
                      enum:
                        - enabled
                        - disabled
                      default: enabled
                    httpProtocolIPv6:
                      type: string
                      enum:
                        - enabled
                        - disabled
                      default: disabled
                    httpPutResponseHopLimit:
                      type: integer
                      minimum: 1
                      maximum: 64
                      default: 1
                    httpTokens:
                      type: string
                      enum:
                        - required
                        - optional
                      default: required
                  default:
                    httpEndpoint: enabled
                    httpProtocolIPv6: disabled
                    httpPutResponseHopLimit: 1
                    httpTokens: required
                  description: Access to the instance metadata service.
                networkInterfaces:
                  type: array
                  items:
                    type: object
                    properties:
                      networkCardIndex:
                        type: integer
                        minimum: 0
                      deviceIndex:
                        type: integer
                        minimum: 0
                      interfaceType:
                        type: string
                        enum:
                          - interface
                          - efa-only
                    required:
                      - networkCardIndex
                      - deviceIndex
                      - interfaceType
                  maxItems: 150
                  description: Network interfaces to attach at launch.
                  x-kubernetes-validations:
                    - rule: self.size() == 0 || self.exists(nic, nic.networkCardIndex == 0 && nic.deviceIndex == 0 && nic.interfaceType == 'interface')
                      message: card 0, device 0 must be listed, with the type interface
                    - rule: self.all(a, self.exists_one(b, a.networkCardIndex == b.networkCardIndex && (a.deviceIndex == b.deviceIndex || (a.interfaceType == 'efa-only' && b.interfaceType == 'efa-only'))))
                      message: each card and device can be listed once, and a card can have one efa-only interface
                connectionTracking:
                  type: object
                  properties:
                    tcpEstablishedTimeout:
                      type: integer
                      minimum: 60
                      maximum: 432000
                    udpStreamTimeout:
                      type: integer
                      minimum: 60
                      maximum: 180
                    udpTimeout:
                      type: integer
                      minimum: 30
                      maximum: 60
                  description: Idle time-outs of tracked connections, in seconds.
                  x-kubernetes-validations:
                    - rule: has(self.tcpEstablishedTimeout) || has(self.udpStreamTimeout) || has(self.udpTimeout)
                      message: needs one of tcpEstablishedTimeout, udpStreamTimeout, udpTimeout
                cpuOptions:
                  type: object
                  properties:
                    nestedVirtualization:
                      type: string
                      enum:
                        - enabled
                        - disabled
                ipPrefixCount:
                  type: integer
                  minimum: 0
                  description: Address prefixes to assign to the primary interface.
                associatePublicIPAddress:
                  type: boolean
                detailedMonitoring:
                  type: boolean
                context:
                  type: string
                kubelet:
                  type: object
                  properties:
                    clusterDNS:
                      type: array
                      items:
                        type: string
                    maxPods:
                      type: integer
                      minimum: 0
                      description: The most pods on a node, in place of what its network interfaces allow.
                    podsPerCore:
                      type: integer
                      minimum: 0
                      description: Caps pods at this number for each CPU; 0 is no cap.
                    kubeReserved:
                      type: object
                      additionalProperties:
                        type: string
                        pattern: ^[^-]
                        allOf:
                          - pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      description: Resources kept for Kubernetes' daemons.
                      x-kubernetes-validations:
                        - rule: self.all(key, key in ['cpu', 'memory', 'ephemeral-storage', 'pid'])
                          message: keys must be among cpu, memory, ephemeral-storage, pid
                    systemReserved:
                      type: object
                      additionalProperties:
                        type: string
                        pattern: ^[^-]
                        allOf:
                          - pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                      description: Resources kept for the operating system.
                      x-kubernetes-validations:
                        - rule: self.all(key, key in ['cpu', 'memory', 'ephemeral-storage', 'pid'])
                          message: keys must be among cpu, memory, ephemeral-storage, pid
                    evictionHard:
                      type: object
                      additionalProperties:
                        type: string
                        pattern: ^(([0-9]{1,2}(\.[0-9]{1,2})?|100(\.0{1,2})?)%|[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?)$
                      description: Thresholds at which kubelet evicts at once.
                      x-kubernetes-validations:
                        - rule: self.all(key, key in ['memory.available', 'pid.available', 'nodefs.available', 'nodefs.inodesFree', 'imagefs.available', 'imagefs.inodesFree'])
                          message: keys must be among memory.available, pid.available, nodefs.available, nodefs.inodesFree, imagefs.available, imagefs.inodesFree
                    evictionSoft:
                      type: object
                      additionalProperties:
                        type: string
                        pattern: ^(([0-9]{1,2}(\.[0-9]{1,2})?|100(\.0{1,2})?)%|[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?)$
                      description: Thresholds at which kubelet evicts after a grace period.
                      x-kubernetes-validations:
                        - rule: self.all(key, key in ['memory.available', 'pid.available', 'nodefs.available', 'nodefs.inodesFree', 'imagefs.available', 'imagefs.inodesFree'])
                          message: keys must be among memory.available, pid.available, nodefs.available, nodefs.inodesFree, imagefs.available, imagefs.inodesFree
                    evictionSoftGracePeriod:
                      type: object
                      additionalProperties:
                        type: string
                      description: The grace period of each soft threshold.
                      x-kubernetes-validations:
                        - rule: self.all(key, key in ['memory.available', 'pid.available', 'nodefs.available', 'nodefs.inodesFree', 'imagefs.available', 'imagefs.inodesFree'])
                          message: keys must be among memory.available, pid.available, nodefs.available, nodefs.inodesFree, imagefs.available, imagefs.inodesFree
                    evictionMaxPodGracePeriod:
                      type: integer
                    imageGCHighThresholdPercent:
                      type: integer
                      minimum: 0
                      maximum: 100
                    imageGCLowThresholdPercent:
                      type: integer
                      minimum: 0
                      maximum: 100
                    cpuCFSQuota:
                      type: boolean
                  description: Kubelet settings. Those that reserve resources or cap pods also shape the plan.
                  x-kubernetes-validations:
                    - rule: '!has(self.imageGCHighThresholdPercent) || !has(self.imageGCLowThresholdPercent) || self.imageGCHighThresholdPercent > self.imageGCLowThresholdPercent'
                      message: imageGCHighThresholdPercent must exceed imageGCLowThresholdPercent
                    - rule: '(has(self.evictionSoft) ? self.evictionSoft.size() : 0) == (has(self.evictionSoftGracePeriod) ? self.evictionSoftGracePeriod.size() : 0) && (!has(self.evictionSoft) || self.evictionSoft.all(key, key in self.evictionSoftGracePeriod))'
                      message: evictionSoft and evictionSoftGracePeriod need the same keys
              required:
                - amiSelectorTerms
                - securityGroupSelectorTerms
                - subnetSelectorTerms
              x-kubernetes-validations:
                - rule: has(self.role) || has(self.instanceProfile)
                  message: needs one of role, instanceProfile
                - rule: '!has(self.role) || !(has(self.instanceProfile))'
                  message: role cannot be combined with instanceProfile
                - rule: has(self.amiFamily) || self.amiSelectorTerms.exists(term, has(term.alias))
                  message: amiFamily is required unless amiSelectorTerms has an alias
                - rule: '!has(self.amiFamily) || self.amiFamily in [''AL2'', ''Custom''] || !self.amiSelectorTerms.exists(term, has(term.alias) && term.alias.startsWith(''al2@''))'
                  message: with the al2 alias, amiFamily must be AL2 or Custom
                - rule: '!has(self.amiFamily) || self.amiFamily in [''AL2023'', ''Custom''] || !self.amiSelectorTerms.exists(term, has(term.alias) && term.alias.startsWith(''al2023@''))'
                  message: with the al2023 alias, amiFamily must be AL2023 or Custom
                - rule: '!has(self.amiFamily) || self.amiFamily in [''Bottlerocket'', ''Custom''] || !self.amiSelectorTerms.exists(term, has(term.alias) && term.alias.startsWith(''bottlerocket@''))'
                  message: with the bottlerocket alias, amiFamily must be Bottlerocket or Custom
                - rule: '!has(self.amiFamily) || self.amiFamily in [''Windows2019'', ''Custom''] || !self.amiSelectorTerms.exists(term, has(term.alias) && term.alias.startsWith(''windows2019@''))'
                  message: with the windows2019 alias, amiFamily must be Windows2019 or Custom
                - rule: '!has(self.amiFamily) || self.amiFamily in [''Windows2022'', ''Custom''] || !self.amiSelectorTerms.exists(term, has(term.alias) && term.alias.startsWith(''windows2022@''))'
                  message: with the windows2022 alias, amiFamily must be Windows2022 or Custom
                - rule: '!has(self.amiFamily) || self.amiFamily in [''Windows2025'', ''Custom''] || !self.amiSelectorTerms.exists(term, has(term.alias) && term.alias.startsWith(''windows2025@''))'
                  message: with the windows2025 alias, amiFamily must be Windows2025 or Custom
            status:
              type: object
              properties:
                subnets:
                  type: array
                  items:
                    type: object
                    properties:
                      id:
                        type: string
                      zone:
                        type: string
                      zoneID:
                        type: string
                    required:
                      - id
                      - zone
                securityGroups:
                  type: array
                  items:
                    type: object
                    properties:
                      id:
                        type: string
                      name:
                        type: string
                    required:
                      - id
                amis:
                  type: array
                  items:
                    type: object
                    properties:
                      id:
                        type: string
                      requirements:
                        type: array
                        items:
                          type: object
                          properties:
                            key:
                              type: string
                            operator:
                              type: string
                            values:
                              type: array
                              items:
                                type: string
                          required:
                            - key
                            - operator
                      name:
                        type: string
                      deprecated:
                        type: boolean
                    required:
                      - id
                      - requirements
                instanceProfile:
                  type: string
                capacityReservations:
                  type: array
                  items:
                    type: object
                    properties:
                      id:
                        type: string
                      availabilityZone:
                        type: string
                      instanceType:
                        type: string
                      instanceMatchCriteria:
                        type: string
                      ownerID:
                        type: string
                      endTime:
                        type: string
                        format: date-time
                      interruptible:
                        type: boolean
                      reservationType:
                        type: string
                        enum:
                          - default
                          - capacity-block
                        default: default
                      state:
                        type: string
                        enum:
                          - active
                          - expiring
                        default: active
                    required:
                      - id
                      - availabilityZone
                      - instanceType
                      - instanceMatchCriteria
                      - ownerID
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
          description: How the EC2 instances of a NodePool are configured.
