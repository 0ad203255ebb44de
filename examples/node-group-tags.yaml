# yaml-language-server: $schema=../schema/config.schema.json
#
# EKS puts a managed node group's tags on nothing but the group. This copies some of them to the
# group's running instances, volumes and network interfaces, and follows later edits.
#
#   eks-node-labeler --config examples/node-group-tags.yaml permissions iam --cluster-name prod
ec2_tags:
  - from_node_group: [team, "cost/*"]
    resources: [instance, volumes, network_interfaces]

# Rules can read the group's tags too.
labels:
  - name: example.com/team
    expr: nodeGroup.tags["team"]
