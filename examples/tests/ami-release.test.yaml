# yaml-language-server: $schema=../../schema/tests.schema.json
#
#   eks-node-labeler --config examples/ami-release.yaml test examples/tests/ami-release.test.yaml
tests:
  - name: Amazon Linux
    image: { Name: amazon-eks-node-al2023-x86_64-standard-1.34-v20260115 }
    node: { info: { osImage: Amazon Linux 2023.10 } }
    expect:
      labels: { example.com/ami-release: v20260115, example.com/bottlerocket: null }

  - name: Bottlerocket
    image: { Name: bottlerocket-aws-k8s-1.34-x86_64-v1.50.0-1a2b3c4d }
    node: { info: { osImage: Bottlerocket OS 1.50.0 } }
    expect:
      labels: { example.com/ami-release: v1.50.0, example.com/bottlerocket: "true" }

  - name: an image whose name has no release
    image: { Name: golden }
    expect:
      labels: { example.com/ami-release: null }
      annotations: { example.com/ami: golden }
      skips: []
