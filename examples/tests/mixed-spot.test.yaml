# yaml-language-server: $schema=../../schema/tests.schema.json
#
#   eks-node-labeler --config examples/mixed-spot.yaml test examples/tests/mixed-spot.test.yaml
tests:
  - name: a Spot node is labelled and tainted
    instance: { InstanceLifecycle: spot }
    spot: { SpotPrice: "0.096000" }
    expect:
      labels:
        eks.amazonaws.com/capacityType: SPOT
        node.kubernetes.io/lifecycle: spot
        example.com/spot-max-price: "0.096000"
      taints: ["example.com/spot=true:PreferNoSchedule"]

  - name: an On-Demand node has no price and no taint
    expect:
      labels:
        eks.amazonaws.com/capacityType: ON_DEMAND
        node.kubernetes.io/lifecycle: on-demand
        example.com/spot-max-price: null
      taints: []
