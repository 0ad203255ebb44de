locals {
  custom_ami = var.group.kind == "custom_ami"

  os = {
    al2023       = { ami_prefix = "AL2023_", ami_type = "AL2023_x86_64_STANDARD", disk = "/dev/xvda" }
    al2          = { ami_prefix = "AL2_", ami_type = "AL2_x86_64", disk = "/dev/xvda" }
    bottlerocket = { ami_prefix = "BOTTLEROCKET_", ami_type = "BOTTLEROCKET_x86_64", disk = "/dev/xvdb" }
  }[var.group.os]

  ami_type = coalesce(var.ami_type, local.os.ami_type)
  name     = coalesce(var.instance_name, lookup(var.tags, "Name", null), "${var.cluster_name}-${var.group.name}")
  tags     = merge(var.tags, { Name = local.name })

  architecture = length(regexall("ARM", local.ami_type)) > 0 ? "arm64" : "x86_64"
}

resource "aws_launch_template" "this" {
  name_prefix            = "${substr("${var.cluster_name}-${var.group.name}", 0, 90)}-"
  update_default_version = true
  image_id               = var.ami_id
  user_data              = var.group.user_data_base64
  vpc_security_group_ids = var.security_group_ids
  tags                   = var.tags

  # A node group with a launch template takes its disk size only from here.
  block_device_mappings {
    device_name = local.os.disk

    ebs {
      volume_size           = var.disk_size
      volume_type           = "gp3"
      encrypted             = true
      delete_on_termination = true
    }
  }

  metadata_options {
    http_endpoint               = "enabled"
    http_tokens                 = "required"
    http_put_response_hop_limit = var.metadata_hop_limit
    # Tags in metadata forbid "/" in tag keys, and EKS's own keys have one.
    # https://github.com/terraform-aws-modules/terraform-aws-eks/issues/1785
    instance_metadata_tags = "disabled"
  }

  # The first nodes launch before the Auto Scaling group can be tagged, so these are what name them.
  dynamic "tag_specifications" {
    for_each = ["instance", "volume", "network-interface"]

    content {
      resource_type = tag_specifications.value
      tags          = local.tags
    }
  }

  lifecycle {
    precondition {
      condition     = local.custom_ami == (var.ami_id != null)
      error_message = "Set ami_id if and only if the group's kind is custom_ami: EKS adds the cluster's details to user data only when the template names no AMI."
    }

    precondition {
      condition     = startswith(local.ami_type, local.os.ami_prefix)
      error_message = "ami_type ${local.ami_type} would ignore user data written for ${var.group.os}. Change the group's os, or ami_type."
    }

    precondition {
      condition     = local.custom_ami || coalesce(var.group.architecture, local.architecture) == local.architecture
      error_message = "ami_type ${local.ami_type} is for ${local.architecture}, and the group's instance types are not. Set ami_type to one for them."
    }

    precondition {
      # By default a tenth of the disk is the eviction threshold.
      condition     = var.disk_size * pow(2, 30) * 0.9 > var.group.reserved_storage_bytes
      error_message = "The group's ephemeral-storage reservations leave nothing of disk_size for pods."
    }
  }
}

resource "aws_eks_node_group" "this" {
  cluster_name    = var.cluster_name
  node_group_name = var.group.name
  node_role_arn   = var.node_role_arn
  subnet_ids      = var.subnet_ids
  instance_types  = var.group.instance_types
  capacity_type   = var.capacity_type
  ami_type        = local.custom_ami ? null : local.ami_type
  version         = var.kubernetes_version
  release_version = var.release_version
  tags            = var.tags

  # Labels and taints are in the user data. Taints given here would add a flag that can replace it.

  # A number, not "$Latest", so that new user data is a change to the group and rolls its nodes.
  launch_template {
    id      = aws_launch_template.this.id
    version = aws_launch_template.this.latest_version
  }

  scaling_config {
    min_size     = var.scaling.min_size
    max_size     = var.scaling.max_size
    desired_size = coalesce(var.scaling.desired_size, var.scaling.min_size)
  }

  update_config {
    max_unavailable = var.max_unavailable
  }

  lifecycle {
    ignore_changes = [scaling_config[0].desired_size]

    precondition {
      condition     = !local.custom_ami || (var.ami_type == null && var.kubernetes_version == null && var.release_version == null)
      error_message = "With kind custom_ami, ami_id alone decides the image: unset ami_type, kubernetes_version and release_version."
    }
  }
}

resource "aws_autoscaling_group_tag" "this" {
  for_each = local.tags

  autoscaling_group_name = aws_eks_node_group.this.resources[0].autoscaling_groups[0].name

  tag {
    key                 = each.key
    value               = each.value
    propagate_at_launch = true
  }
}
