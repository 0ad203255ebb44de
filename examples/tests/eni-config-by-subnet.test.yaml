# yaml-language-server: $schema=../../schema/tests.schema.json
#
#   eks-node-labeler --config examples/eni-config-by-subnet.yaml test examples/tests/eni-config-by-subnet.test.yaml
tests:
  - name: the subnet's tag names the ENIConfig
    instance: { SubnetId: subnet-0a }
    subnet: { tags: { ENIConfig: pods-a } }
    expect:
      annotations: { k8s.amazonaws.com/eniConfig: pods-a }

  - name: without the tag, the subnet's id does
    instance: { SubnetId: subnet-0a }
    subnet: { tags: { Tier: private } }
    expect:
      annotations: { k8s.amazonaws.com/eniConfig: subnet-0a }
