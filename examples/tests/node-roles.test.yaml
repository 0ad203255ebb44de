# yaml-language-server: $schema=../../schema/tests.schema.json
#
#   eks-node-labeler --config examples/node-roles.yaml test examples/tests/node-roles.test.yaml
tests:
  - name: every node is a worker
    expect:
      labels: { node-role.kubernetes.io/worker: "", node-role.kubernetes.io/spot: null }

  - name: a Spot node has a second role
    instance: { InstanceLifecycle: spot }
    expect:
      labels: { node-role.kubernetes.io/worker: "", node-role.kubernetes.io/spot: "" }

  - name: a tag adds a role
    tags: { eks/role/ingress: "" }
    expect:
      labels: { node-role.kubernetes.io/ingress: "" }
