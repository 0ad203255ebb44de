# yaml-language-server: $schema=../schema/config.schema.json
#
# Show each node's managed node group or Karpenter NodePool in the ROLES column of
# `kubectl get nodes`. The names come from the instance's tags, which a kubelet cannot edit.
labels:
  - name: node-role.kubernetes.io/
    name_suffix: tags["eks:nodegroup-name"]
  - name: node-role.kubernetes.io/
    name_suffix: tags["karpenter.sh/nodepool"]
