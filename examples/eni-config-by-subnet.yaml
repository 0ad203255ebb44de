# yaml-language-server: $schema=../schema/config.schema.json
#
# VPC CNI custom networking, with the ENIConfig chosen by the subnet that the node is in. A node in a
# subnet that has the tag ENIConfig=pods-a is told to use the ENIConfig named pods-a.
annotations:
  # A node in a subnet without the tag uses the ENIConfig that is named after its subnet's id.
  - name: k8s.amazonaws.com/eniConfig
    value: instance.SubnetId
  - name: k8s.amazonaws.com/eniConfig
    expr: subnet.tags["ENIConfig"]
