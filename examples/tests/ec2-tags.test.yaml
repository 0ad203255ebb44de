# yaml-language-server: $schema=../../schema/tests.schema.json
#
#   eks-node-labeler --config examples/ec2-tags.yaml test examples/tests/ec2-tags.test.yaml
tests:
  - name: a managed node is named, and all that is billed with it gets the team
    tags: { "eks:cluster-name": prod, "eks:nodegroup-name": workers }
    node: { labels: { eks.amazonaws.com/nodegroup: workers } }
    expect:
      ec2_tags:
        instance: { Name: prod-workers, team: platform, purchase-option: ON_DEMAND }
        volumes: { team: platform, Name: null }
        network_interfaces: { team: platform }

  - name: someone else's value stays, unless the rule overwrites
    tags: { team: data, purchase-option: unknown }
    expect:
      ec2_tags:
        instance: { team: data, purchase-option: ON_DEMAND }
      skips: [foreign-tag]
