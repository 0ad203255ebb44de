# A Name in the EC2 console and cost tags, on nodes that run now and on those to come.
#
#   eks-node-labeler --config examples/ec2-tags.yaml plan
#   eks-node-labeler --config examples/ec2-tags.yaml permissions iam --cluster-name prod
ec2_tags:
  # On a managed group's instances. A Name that someone chose stays.
  - name: Name
    expr: cluster + "-" + tags["eks:nodegroup-name"]

  # Karpenter sets Name itself, to the node's name, so this rule has to replace it.
  - name: Name
    expr: cluster + "-" + tags["karpenter.sh/nodepool"]
    overwrite: true

  # On all that is billed with the node. The volume of a PersistentVolumeClaim is never tagged.
  - name: team
    value: platform
    resources: [instance, volumes, network_interfaces]

  # Replaces any other value.
  - name: purchase-option
    expr: capacityType
    overwrite: true
