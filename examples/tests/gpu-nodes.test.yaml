# yaml-language-server: $schema=../../schema/tests.schema.json
#
#   eks-node-labeler --config examples/gpu-nodes.yaml test examples/tests/gpu-nodes.test.yaml
tests:
  - name: an NVIDIA node is described and tainted
    instanceType:
      GpuInfo: { Gpus: [{ Name: A10G, Manufacturer: NVIDIA, Count: 4 }] }
    expect:
      labels: { example.com/gpu-model: a10g, example.com/gpu-count: 4 }
      taints: ["nvidia.com/gpu=true:NoSchedule"]
      gate: open

  - name: another maker's GPU is described, but not tainted
    instanceType:
      GpuInfo: { Gpus: [{ Name: Radeon Pro V520, Manufacturer: AMD, Count: 1 }] }
    expect:
      labels: { example.com/gpu-model: radeon-pro-v520 }
      taints: []

  - name: a node with no GPU gets nothing
    expect:
      labels: { example.com/gpu-model: null, example.com/gpu-count: null }
      taints: []
      skips: []
