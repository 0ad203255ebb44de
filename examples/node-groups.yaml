# Kubelet settings for four node groups.
#
#   eks-node-labeler --config examples/node-groups.yaml user-data workers
#   eks-node-labeler --config examples/node-groups.yaml lint plan.json
#   eks-node-labeler --config examples/node-groups.yaml verify
cluster_name: prod

node_groups:
  # A managed group with fewer pods and larger reservations than the AMI's.
  - name: workers
    os: al2023
    instance_types: [m6i.2xlarge]
    kubelet:
      max_pods: 40
      kube_reserved: { cpu: 1000m, memory: 1024Mi, ephemeral-storage: 3Gi }
      system_reserved: { cpu: 500m, memory: 500Mi, ephemeral-storage: 1Gi }
      eviction_hard: { memory.available: 200Mi }
      config: { imageGCHighThresholdPercent: 70 } # any other field, by the kubelet's name for it
    labels:
      - { name: example.com/pool, value: workers }

  # 110 pods on small nodes, which takes prefix delegation: pass --prefix-delegation to user-data.
  # Reserved memory follows max_pods.
  - name: dense
    os: bottlerocket
    instance_types: [m6i.large, m7i.large]
    kubelet:
      max_pods: 110
    gate: true # no pod lands until the controller has labelled the node

  # A self-managed group that takes labels and taints from its own tags, with no controller.
  - name: batch
    os: al2023
    kind: self_managed
    selector: example.com/pool=batch
    labels:
      - { name: example.com/pool, value: batch }
    tags_at_boot: true

  # A Karpenter NodePool. user-data prints the EC2NodeClass's spec.kubelet.
  - name: general
    kind: karpenter
    kubelet:
      max_pods: 110
      kube_reserved: { memory: 1465Mi } # under Karpenter, memory does not follow max_pods
