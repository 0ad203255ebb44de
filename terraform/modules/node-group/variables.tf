variable "group" {
  description = "The output of `eks-node-labeler user-data GROUP -o json`, decoded."
  nullable    = false
  type = object({
    name                   = string
    os                     = string
    kind                   = string
    instance_types         = list(string)
    architecture           = optional(string)
    reserved_storage_bytes = number
    user_data_base64       = string
  })

  validation {
    condition     = contains(["al2023", "al2", "bottlerocket"], var.group.os)
    error_message = "group.os must be al2023, al2 or bottlerocket."
  }

  validation {
    condition     = contains(["managed", "custom_ami"], var.group.kind)
    error_message = "This module creates a managed node group, so the group's kind must be managed or custom_ami."
  }

  validation {
    condition     = length(var.group.instance_types) > 0
    error_message = "List the group's instance_types in the config, so that its reservations are checked against them."
  }

  validation {
    condition     = can(regex("^[A-Za-z0-9+/]+=*$", var.group.user_data_base64))
    error_message = "group.user_data_base64 is empty or is not base64."
  }
}

variable "cluster_name" {
  description = "The EKS cluster to join."
  type        = string
}

variable "node_role_arn" {
  description = "The nodes' IAM role."
  type        = string
}

variable "subnet_ids" {
  description = "The subnets to launch nodes in."
  type        = list(string)
}

variable "scaling" {
  description = "The group's size. After creation desired_size is left to the autoscaler."
  type = object({
    min_size     = optional(number, 1)
    max_size     = optional(number, 3)
    desired_size = optional(number)
  })
  default  = {}
  nullable = false
}

variable "capacity_type" {
  description = "ON_DEMAND or SPOT."
  type        = string
  default     = "ON_DEMAND"
}

variable "ami_type" {
  description = "One of EKS's AMI types for the group's OS. Default: the standard x86_64 one. Not for kind custom_ami."
  type        = string
  default     = null
}

variable "ami_id" {
  description = "The AMI, for kind custom_ami only."
  type        = string
  default     = null
}

variable "kubernetes_version" {
  description = "The nodes' Kubernetes version. Default: the cluster's at creation. Not for kind custom_ami."
  type        = string
  default     = null
}

variable "release_version" {
  description = "The AMI release. Default: the latest at creation. Not for kind custom_ami."
  type        = string
  default     = null
}

variable "max_unavailable" {
  description = "How many nodes an update replaces at once."
  type        = number
  default     = 1
}

variable "disk_size" {
  description = "GiB of the volume that holds images and pods' ephemeral storage."
  type        = number
  default     = 50
  nullable    = false
}

variable "security_group_ids" {
  description = "Default: the cluster's security group. EKS does not add that one to a list given here."
  type        = list(string)
  default     = null
}

variable "metadata_hop_limit" {
  description = "1 keeps pods from the node's credentials, unless they use the host's network. 2 lets them through."
  type        = number
  default     = 1
}

variable "instance_name" {
  description = "The Name tag of instances, volumes, interfaces and the Auto Scaling group. Default: tags.Name, or else CLUSTER-GROUP."
  type        = string
  default     = null
}

variable "tags" {
  description = "Tags for every resource, instances and the Auto Scaling group included."
  type        = map(string)
  default     = {}
  nullable    = false
}
