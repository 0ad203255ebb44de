# yaml-language-server: $schema=../../schema/tests.schema.json
#
#   eks-node-labeler --config examples/group-roles.yaml test examples/tests/group-roles.test.yaml
tests:
  - name: a managed node has its group's role
    tags: { "eks:nodegroup-name": web }
    expect:
      labels: { node-role.kubernetes.io/web: "" }
      skips: []

  - name: a Karpenter node has its pool's role
    tags: { karpenter.sh/nodepool: batch }
    expect:
      labels: { node-role.kubernetes.io/batch: "" }
