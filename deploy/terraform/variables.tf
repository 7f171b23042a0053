variable "cluster_name" {
  description = "The EKS cluster. For one made in the same apply, pass its `id`, which is unknown until it exists."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^[0-9A-Za-z][-_0-9A-Za-z]{0,99}$", var.cluster_name))
    error_message = "cluster_name must be the name of an EKS cluster, not its ARN or endpoint."
  }
}

variable "image" {
  description = "The image that `make image` pushed, as REPOSITORY:TAG, with @sha256:DIGEST if you like."
  type        = string
  nullable    = false

  validation {
    condition     = can(regex("^([-a-zA-Z0-9.]+(:[0-9]+)?/)?[a-z0-9][-a-z0-9._/]*:\\w[-\\w.]{0,127}(@sha256:[0-9a-f]{64})?$", var.image))
    error_message = "image must be REPOSITORY:TAG, such as registry.example.com/moksu:0.1.0."
  }
}

variable "name" {
  description = "What the names of roles, rules and the queue start with. By default: moksu-CLUSTER. IAM is global, so set it for namesake clusters in two regions."
  type        = string
  default     = null

  validation {
    condition     = var.name == null || can(regex("^[-_0-9A-Za-z]{1,40}$", var.name))
    error_message = "name must be 1 to 40 letters, digits, hyphens or underscores."
  }
}

variable "namespace" {
  description = "Where the controller runs. Changing it replaces the release, which removes the nodes."
  type        = string
  default     = "kube-system"
  nullable    = false

  validation {
    condition     = can(regex("^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$", var.namespace))
    error_message = "namespace must be a valid namespace name."
  }
}

variable "tags" {
  description = "Tags for all that the module creates in AWS."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "install_in_cluster" {
  description = "Install the charts and classes. With `false`, the module makes only the AWS side: give `chart_values` to Argo CD or Flux. Turning it off later uninstalls moksu."
  type        = bool
  default     = true
  nullable    = false
}

variable "helm_values" {
  description = "Values for the chart, which win over the module's."
  type        = any
  default     = {}
  nullable    = false

  validation {
    condition     = can(keys(var.helm_values))
    error_message = "helm_values must be an object, such as { settings = { bindPods = false } }."
  }
}

variable "system_node_selector" {
  description = "Labels of the nodes that hold the controller and, in auto mode, CoreDNS and the add-ons' controllers."
  type        = map(string)
  default     = {}
  nullable    = false
}

variable "remove_nodes_on_destroy" {
  description = "Remove every pool and node before the controller. To hand nodes to Karpenter, apply `false` first."
  type        = bool
  default     = true
  nullable    = false
}

# Identity

variable "identity" {
  description = "How pods assume their roles: `pod-identity` or `irsa`. Fargate needs `irsa`."
  type        = string
  default     = "pod-identity"
  nullable    = false

  validation {
    condition     = contains(["pod-identity", "irsa"], var.identity)
    error_message = "identity must be \"pod-identity\" or \"irsa\"."
  }
}

variable "install_pod_identity_agent" {
  description = "With Pod Identity, install its agent. Turn this off if the cluster has that add-on."
  type        = bool
  default     = true
  nullable    = false
}

variable "create_oidc_provider" {
  description = "With IRSA, create the cluster's IAM OIDC provider rather than look it up."
  type        = bool
  default     = false
  nullable    = false
}

variable "permissions_boundary_arn" {
  description = "A permissions boundary for every role."
  type        = string
  default     = null

  validation {
    condition     = var.permissions_boundary_arn == null || can(regex("^arn:[-a-z]+:iam::\\w+:policy/", var.permissions_boundary_arn))
    error_message = "permissions_boundary_arn must be the ARN of an IAM policy."
  }
}

variable "ami_parameter_arns" {
  description = "Your own SSM parameters that node classes name in `ssmParameter`."
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for arn in var.ami_parameter_arns : can(regex("^arn:[-a-z]+:ssm:.*:parameter/", arn))])
    error_message = "ami_parameter_arns must hold ARNs of SSM parameters."
  }
}

# Nodes

variable "existing_node_role" {
  description = "A node role to use in place of a new one, as { arn = ARN }. Its policies and its access to the cluster are left alone."
  # An object is known to be set even when its ARN comes from the same apply.
  type    = object({ arn = string })
  default = null

  validation {
    condition     = var.existing_node_role == null || can(regex("^arn:[-a-z]+:iam::[0-9]{12}:role/", var.existing_node_role.arn))
    error_message = "existing_node_role.arn must be the ARN of an IAM role, not its name."
  }
}

variable "windows_nodes" {
  description = "Make a role and an EC2_WINDOWS access entry for Windows nodes."
  type        = bool
  default     = false
  nullable    = false
}

variable "node_access" {
  description = "How nodes are let into the cluster: `access-entry`, `aws-auth`, or `none` if you see to it."
  type        = string
  default     = "access-entry"
  nullable    = false

  validation {
    condition     = contains(["access-entry", "aws-auth", "none"], var.node_access)
    error_message = "node_access must be \"access-entry\", \"aws-auth\" or \"none\"."
  }
}

variable "node_policy_arns" {
  description = "More policies for the node role, under names of your choice."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for arn in var.node_policy_arns : can(regex("^arn:[-a-z]+:iam::\\w+:policy/", arn))])
    error_message = "node_policy_arns must hold ARNs of IAM policies."
  }
}

variable "other_node_role_arns" {
  description = "Other roles that node classes may name, such as the one that Karpenter's nodes have."
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = alltrue([for arn in var.other_node_role_arns : can(regex("^arn:[-a-z]+:iam::[0-9]{12}:role/", arn))])
    error_message = "other_node_role_arns must hold ARNs of IAM roles, not their names."
  }
}

variable "subnet_ids" {
  description = "The subnets that auto mode's class starts with. By default: those with the discovery tag, or else those of the nodes that run CoreDNS."
  type        = set(string)
  default     = null

  validation {
    condition     = alltrue([for id in coalesce(var.subnet_ids, []) : can(regex("^subnet-[0-9a-f]+$", id))])
    error_message = "subnet_ids must hold IDs such as subnet-0123abcd."
  }
}

variable "security_group_ids" {
  description = "The security groups that auto mode's class starts with. By default they are found as its subnets are."
  type        = set(string)
  default     = null

  validation {
    condition     = alltrue([for id in coalesce(var.security_group_ids, []) : can(regex("^sg-[0-9a-f]+$", id))])
    error_message = "security_group_ids must hold IDs such as sg-0123abcd."
  }
}

variable "tag_for_discovery" {
  description = "Put the karpenter.sh/discovery tag on `subnet_ids` and `security_group_ids`, or without them on the cluster's own. Only for those that no other state owns."
  type        = bool
  default     = false
  nullable    = false
}

variable "create_spot_service_linked_role" {
  description = "Create the role that Spot needs. An account has one; any account that has used Spot has it already."
  type        = bool
  default     = false
  nullable    = false
}

# Auto mode

variable "auto_mode" {
  description = "Keep a default node class and the built-in pools, and install networking, storage and load balancing."
  type        = bool
  default     = false
  nullable    = false
}

variable "auto_pools" {
  description = "The built-in pools to keep. Taking one out removes its nodes."
  type        = set(string)
  default     = ["general-purpose", "system"]
  nullable    = false

  validation {
    condition     = length(setsubtract(var.auto_pools, ["general-purpose", "system"])) == 0
    error_message = "auto_pools may hold only \"general-purpose\" and \"system\"."
  }
}

variable "ami_soak_time" {
  description = "In auto mode, how old a new image must be before nodes move to it."
  type        = string
  default     = "72h"
  nullable    = false

  validation {
    condition     = can(regex("^([0-9]+[smh])+$", var.ami_soak_time))
    error_message = "ami_soak_time must be a duration in hours, minutes or seconds, such as \"72h\"."
  }
}

variable "skip_addons" {
  description = "Parts of auto mode that you manage yourself."
  type        = set(string)
  default     = []
  nullable    = false

  validation {
    condition     = length(setsubtract(var.skip_addons, ["vpc-cni", "kube-proxy", "coredns", "aws-ebs-csi-driver", "aws-load-balancer-controller", "storage-class", "ingress-class"])) == 0
    error_message = "skip_addons may hold vpc-cni, kube-proxy, coredns, aws-ebs-csi-driver, aws-load-balancer-controller, storage-class and ingress-class."
  }
}

variable "overwrite_addon_settings" {
  description = "Let a new add-on reset the settings of a self-managed copy. Otherwise a conflict fails the apply, and changes nothing."
  type        = bool
  default     = false
  nullable    = false
}

variable "kubernetes_version" {
  description = "The version that add-ons follow. By default: the cluster's at plan time, so they follow an upgrade one apply later."
  type        = string
  default     = null

  validation {
    condition     = var.kubernetes_version == null || can(regex("^1\\.[0-9]{2}$", var.kubernetes_version))
    error_message = "kubernetes_version must look like \"1.34\"."
  }
}

variable "load_balancer_controller" {
  description = "The chart of the AWS Load Balancer Controller. It is no EKS add-on, and this release runs on Kubernetes 1.22 and later."
  type = object({
    repository = optional(string, "https://aws.github.io/eks-charts")
    version    = optional(string, "3.5.0")
  })
  default  = {}
  nullable = false
}
