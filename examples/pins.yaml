# Labels that stay on a fixed number of nodes while the nodes are replaced.
#
#   eks-node-labeler --config examples/pins.yaml plan
pins:
  # One node in the zone of the database's EBS volume. No kubelet can give itself this key.
  - name: node-restriction.kubernetes.io/database
    selector: eks.amazonaws.com/nodegroup=workers
    zone_of_claim: default/data
    not_ready_grace: 2m

  # A tenth of the on-demand nodes in each zone, rounded up, for the canary of a DaemonSet.
  - name: node-restriction.kubernetes.io/canary
    count: 10%
    per: topology.kubernetes.io/zone
    selector: eks.amazonaws.com/capacityType=ON_DEMAND
