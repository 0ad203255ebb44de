# yaml-language-server: $schema=../../schema/tests.schema.json
#
#   eks-node-labeler --config examples/pins.yaml test examples/tests/pins.test.yaml
#
# A test has one node, so that node takes each pin for which it is eligible.
tests:
  - name: a worker in the volume's zone may hold the database
    instance: { Placement: { AvailabilityZone: us-east-1b } }
    claim_zone: us-east-1b
    node: { labels: { eks.amazonaws.com/nodegroup: workers } }
    expect:
      labels: { node-restriction.kubernetes.io/database: "true" }

  - name: a worker in another zone may not
    instance: { Placement: { AvailabilityZone: us-east-1a } }
    claim_zone: us-east-1b
    node: { labels: { eks.amazonaws.com/nodegroup: workers } }
    expect:
      labels: { node-restriction.kubernetes.io/database: null }

  - name: an On-Demand node may run the canary
    expect:
      labels: { node-restriction.kubernetes.io/canary: "true" }

  - name: a Spot node may not
    instance: { InstanceLifecycle: spot }
    expect:
      labels: { node-restriction.kubernetes.io/canary: null }
