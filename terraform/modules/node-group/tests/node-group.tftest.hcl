mock_provider "aws" {
  mock_resource "aws_launch_template" {
    defaults = {
      id             = "lt-0123456789abcdef0"
      latest_version = 7
    }
  }

  mock_resource "aws_eks_node_group" {
    defaults = {
      resources = [{
        autoscaling_groups              = [{ name = "eks-workers-1234" }]
        remote_access_security_group_id = ""
      }]
    }
  }
}

variables {
  cluster_name  = "prod"
  node_role_arn = "arn:aws:iam::111122223333:role/node"
  subnet_ids    = ["subnet-0123456789abcdef0"]
  tags          = { team = "platform" }
  disk_size     = 100

  group = {
    name                   = "workers"
    os                     = "al2023"
    kind                   = "managed"
    instance_types         = ["m6i.2xlarge"]
    reserved_storage_bytes = 0
    user_data_base64       = "dXNlciBkYXRh"
  }
}

run "carries_the_user_data_and_names_nodes" {
  assert {
    condition     = aws_launch_template.this.user_data == "dXNlciBkYXRh"
    error_message = "The launch template must carry the user data unchanged."
  }

  assert {
    condition     = aws_eks_node_group.this.launch_template[0].id == "lt-0123456789abcdef0" && aws_eks_node_group.this.launch_template[0].version == "7"
    error_message = "The node group must use the newest version of the launch template."
  }

  assert {
    condition     = aws_eks_node_group.this.ami_type == "AL2023_x86_64_STANDARD" && aws_eks_node_group.this.node_group_name == "workers"
    error_message = "The node group must have the config's name and OS."
  }

  assert {
    condition     = aws_launch_template.this.block_device_mappings[0].device_name == "/dev/xvda" && aws_launch_template.this.block_device_mappings[0].ebs[0].volume_size == 100
    error_message = "The root volume must have disk_size."
  }

  assert {
    condition     = aws_launch_template.this.metadata_options[0].http_tokens == "required"
    error_message = "IMDSv2 must be required."
  }

  assert {
    condition     = [for spec in aws_launch_template.this.tag_specifications : spec.resource_type if spec.tags.Name == "prod-workers" && spec.tags.team == "platform"] == ["instance", "volume", "network-interface"]
    error_message = "Instances, volumes and interfaces must be named and tagged at launch."
  }

  assert {
    condition     = aws_autoscaling_group_tag.this["Name"].autoscaling_group_name == "eks-workers-1234" && aws_autoscaling_group_tag.this["Name"].tag[0].value == "prod-workers" && aws_autoscaling_group_tag.this["Name"].tag[0].propagate_at_launch
    error_message = "The Auto Scaling group must pass its Name on."
  }
}

run "sizes_the_data_volume_on_bottlerocket" {
  command = plan

  variables {
    group = {
      name                   = "workers"
      os                     = "bottlerocket"
      kind                   = "managed"
      instance_types         = ["m6i.2xlarge"]
      reserved_storage_bytes = 0
      user_data_base64       = "dXNlciBkYXRh"
    }
  }

  assert {
    condition     = aws_launch_template.this.block_device_mappings[0].device_name == "/dev/xvdb" && aws_eks_node_group.this.ami_type == "BOTTLEROCKET_x86_64"
    error_message = "Bottlerocket keeps images and pods on its second volume."
  }
}

run "uses_a_custom_ami" {
  command = plan

  variables {
    ami_id = "ami-0123456789abcdef0"
    group = {
      name                   = "workers"
      os                     = "al2023"
      kind                   = "custom_ami"
      instance_types         = ["m6i.2xlarge"]
      reserved_storage_bytes = 0
      user_data_base64       = "dXNlciBkYXRh"
    }
  }

  assert {
    condition     = aws_launch_template.this.image_id == "ami-0123456789abcdef0"
    error_message = "The launch template must name the AMI."
  }
}

run "keeps_a_name_given_in_tags" {
  command = plan

  variables {
    tags = { Name = "blue" }
  }

  assert {
    condition     = aws_autoscaling_group_tag.this["Name"].tag[0].value == "blue"
    error_message = "tags.Name must beat the default name."
  }
}

run "refuses_another_os" {
  command = plan

  variables {
    ami_type = "AL2_x86_64"
  }

  expect_failures = [aws_launch_template.this]
}

run "refuses_an_ami_for_user_data_without_cluster_details" {
  command = plan

  variables {
    ami_id = "ami-0123456789abcdef0"
  }

  expect_failures = [aws_launch_template.this]
}

run "refuses_custom_ami_without_an_ami" {
  command = plan

  variables {
    group = {
      name                   = "workers"
      os                     = "al2023"
      kind                   = "custom_ami"
      instance_types         = ["m6i.2xlarge"]
      reserved_storage_bytes = 0
      user_data_base64       = "dXNlciBkYXRh"
    }
  }

  expect_failures = [aws_launch_template.this]
}

run "refuses_a_disk_smaller_than_its_reservations" {
  command = plan

  variables {
    disk_size = 20
    group = {
      name                   = "workers"
      os                     = "al2023"
      kind                   = "managed"
      instance_types         = ["m6i.2xlarge"]
      reserved_storage_bytes = 21474836480
      user_data_base64       = "dXNlciBkYXRh"
    }
  }

  expect_failures = [aws_launch_template.this]
}

run "refuses_empty_user_data" {
  command = plan

  variables {
    group = {
      name                   = "workers"
      os                     = "al2023"
      kind                   = "managed"
      instance_types         = ["m6i.2xlarge"]
      reserved_storage_bytes = 0
      user_data_base64       = ""
    }
  }

  expect_failures = [var.group]
}

run "refuses_a_self_managed_group" {
  command = plan

  variables {
    group = {
      name                   = "workers"
      os                     = "al2023"
      kind                   = "self_managed"
      instance_types         = ["m6i.2xlarge"]
      reserved_storage_bytes = 0
      user_data_base64       = "dXNlciBkYXRh"
    }
  }

  expect_failures = [var.group]
}

run "refuses_arm_types_on_an_x86_ami" {
  command = plan

  variables {
    group = {
      name                   = "workers"
      os                     = "al2023"
      kind                   = "managed"
      instance_types         = ["m7g.large"]
      architecture           = "arm64"
      reserved_storage_bytes = 0
      user_data_base64       = "dXNlciBkYXRh"
    }
  }

  expect_failures = [aws_launch_template.this]
}
