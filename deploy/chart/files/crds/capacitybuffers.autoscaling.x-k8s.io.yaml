# Written by `make chart`: do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacitybuffers.autoscaling.x-k8s.io
spec:
  group: autoscaling.x-k8s.io
  names:
    kind: CapacityBuffer
    listKind: CapacityBufferList
    singular: capacitybuffer
    plural: capacitybuffers
    categories:
      - autoscaling
    shortNames:
      - cb
  scope: Namespaced
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Strategy
          jsonPath: .spec.provisioningStrategy
          type: string
          priority: 0
        - name: PodTemplate
          jsonPath: .status.podTemplateRef.name
          type: string
          priority: 0
        - name: Replicas
          jsonPath: .status.replicas
          type: integer
          priority: 0
        - name: ConditionsType
          jsonPath: .status.conditions[*].type
          type: string
          priority: 0
        - name: ConditionsStatus
          jsonPath: .status.conditions[*].status
          type: string
          priority: 0
        - name: ConditionsReason
          jsonPath: .status.conditions[*].reason
          type: string
          priority: 0
        - name: Age
          jsonPath: .metadata.creationTimestamp
          type: date
          priority: 0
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
                provisioningStrategy:
                  type: string
                  default: buffer.x-k8s.io/active-capacity
                podTemplateRef:
                  type: object
                  properties:
                    name:
                      type: string
                      minLength: 1
                  required:
                    - name
                  description: A PodTemplate that gives the shape of one pod.
                scalableRef:
                  type: object
                  properties:
                    apiGroup:
                      type: string
                    kind:
                      type: string
                      minLength: 1
                    name:
                      type: string
                      minLength: 1
                  required:
                    - kind
                    - name
                  description: A workload that gives the shape of one pod.
                replicas:
                  type: integer
                  minimum: 0
                  description: How many pods to keep room for.
                percentage:
                  type: integer
                  minimum: 0
                  description: The same, as a share of the workload's replicas; the larger holds.
                limits:
                  type: object
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf:
                      - type: integer
                      - type: string
                    pattern: ^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$
                  description: The most that the buffer's pods may request together.
              x-kubernetes-validations:
                - rule: '!has(self.podTemplateRef) || !has(self.scalableRef)'
                  message: give podTemplateRef or scalableRef, not both
                - rule: '!has(self.podTemplateRef) || has(self.replicas) || has(self.limits)'
                  message: podTemplateRef needs replicas or limits
            status:
              type: object
              properties:
                replicas:
                  type: integer
                podTemplateRef:
                  type: object
                  properties:
                    name:
                      type: string
                podTemplateGeneration:
                  type: integer
                provisioningStrategy:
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
          required:
            - spec
          description: Spare room that is kept for pods that do not exist yet.
