apiVersion: moksu.sh/v1
kind: Scenario
metadata:
  name: every-field
spec:
  description: Every field that a scenario could have in 0.1.0.
  duration: 12m
  seed: 7
  region: test-1
  catalog: catalog.json
  manifests: [scenario-shop.yaml]
  settings: {batch-idle-duration: 2s}
  nodeStartup: 20s
  podStartup: 2s
  podShutdown: 2s
  timeline:
    - scale: {workload: web, replicas: 3}
    - curve: {workload: api, min: 1, max: 2, peakAt: 6m, noisePercent: 5}
    - csv: scenario-replicas.csv
    - {at: 1m, every: 2m, until: 4m, job: {name: report, pods: 1, runFor: 30s}}
    - {at: 3m, spotInterruption: {percent: 100, zone: test-1a, notice: 1m}}
    - {at: 4m, shortage: {instanceType: s, zone: test-1b, capacityType: spot, for: 1m}}
    - {at: 5m, zoneOutage: {zone: test-1c, for: 1m}}
    - {at: 6m, newAMI: true}
  variants:
    - name: as it is
    - name: slower
      manifests: [scenario-pdb.yaml]
      settings: {bind-pods: false}
      pools:
        default: {spec: {disruption: {consolidateAfter: 5m}}}
