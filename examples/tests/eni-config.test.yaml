# yaml-language-server: $schema=../../schema/tests.schema.json
#
#   eks-node-labeler --config examples/eni-config.yaml test examples/tests/eni-config.test.yaml
tests:
  - name: the tag and the zone choose the ENIConfig
    instance: { Placement: { AvailabilityZone: eu-west-1a } }
    tags: { PodSubnet: sub2 }
    expect:
      labels: { example.com/pod-subnet: sub2 }
      annotations: { k8s.amazonaws.com/eniConfig: eu-west-1a-sub2 }

  - name: without the tag the node is told nothing
    instance: { Placement: { AvailabilityZone: eu-west-1a } }
    expect:
      labels: { example.com/pod-subnet: null }
      annotations: { k8s.amazonaws.com/eniConfig: null }
