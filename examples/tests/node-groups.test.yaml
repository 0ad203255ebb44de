# yaml-language-server: $schema=../../schema/tests.schema.json
#
#   eks-node-labeler --config examples/node-groups.yaml test examples/tests/node-groups.test.yaml
#
# Rule tests cover the controller. `lint` and `verify` check the groups' kubelet settings.
tests:
  - name: the controller lifts the gate of the group "dense"
    node: { labels: { eks.amazonaws.com/nodegroup: dense } }
    expect:
      gate: open

  - name: the gate stays until the cloud controller has initialized the node
    node: { taints: ["node.cloudprovider.kubernetes.io/uninitialized=true:NoSchedule"] }
    expect:
      gate: held
