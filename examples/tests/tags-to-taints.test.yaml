# yaml-language-server: $schema=../../schema/tests.schema.json
#
#   eks-node-labeler --config examples/tags-to-taints.yaml test examples/tests/tags-to-taints.test.yaml
tests:
  - name: tags become labels and taints, and then the gate opens
    tags:
      aws.eks.node/labels: workload=batch,tier=2
      aws.eks.node/taints: dedicated=batch:NoSchedule
      eks/label/team: data
    expect:
      labels: { workload: batch, tier: 2, example.com/team: data }
      taints: ["dedicated=batch:NoSchedule"]
      gate: open

  - name: the group's tag beats the copy that the instance took at launch
    tags: { eks/label/team: data }
    autoScalingGroup: { tags: { eks/label/team: web } }
    expect:
      labels: { example.com/team: web }

  - name: a misspelt effect holds the gate
    tags: { aws.eks.node/taints: "dedicated=batch:NoSchedul" }
    expect:
      taints: []
      gate: held

  - name: a tag cannot evict the pods of a running node
    tags: { aws.eks.node/taints: "maintenance:NoExecute" }
    node: { age: 1h }
    expect:
      taints: []
      skips: [would-evict]
