# yaml-language-server: $schema=../schema/config.schema.json
#
# See which release of its AMI each node runs:
#
#   kubectl get nodes -L example.com/ami-release
labels:
  # v20260115 from amazon-eks-node-al2023-x86_64-standard-1.34-v20260115, and v1.50.0 from
  # bottlerocket-aws-k8s-1.34-x86_64-v1.50.0-1a2b3c4d. A name with no such part gives no label.
  - name: example.com/ami-release
    expr: image.Name.split("-").filter(part, part.matches("^v[0-9]"))[0]
  - name: example.com/bottlerocket
    value: "true"
    when: node.info.osImage.startsWith("Bottlerocket")

# A whole name can be too long for a label.
annotations:
  - name: example.com/ami
    expr: image.Name
