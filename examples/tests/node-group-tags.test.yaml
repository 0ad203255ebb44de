# yaml-language-server: $schema=../../schema/tests.schema.json
#
#   eks-node-labeler --config examples/node-group-tags.yaml test examples/tests/node-group-tags.test.yaml
tests:
  - name: the chosen tags reach all that is billed with the node
    nodeGroup: { tags: { team: data, cost/centre: "42", other: x } }
    expect:
      labels: { example.com/team: data }
      ec2_tags:
        instance: { team: data, cost/centre: "42", other: null }
        volumes: { team: data, cost/centre: "42" }
        network_interfaces: { team: data, cost/centre: "42" }

  - name: a node outside any managed group gets nothing
    expect:
      labels: { example.com/team: null }
      ec2_tags: { instance: { team: null } }
      skips: []
