# What a node needs: a role, and a way into the cluster.

locals {
  makes_node_role = var.existing_node_role == null
  node_role_arn   = local.makes_node_role ? aws_iam_role.node[0].arn : var.existing_node_role.arn
  node_role_name  = local.makes_node_role ? aws_iam_role.node[0].name : basename(var.existing_node_role.arn)
  node_access     = local.makes_node_role ? var.node_access : "none"

  common_node_policy_arns = {
    worker   = "${local.aws_policies}/AmazonEKSWorkerNodePolicy"
    registry = "${local.aws_policies}/AmazonEC2ContainerRegistryPullOnly"
    sessions = "${local.aws_policies}/AmazonSSMManagedInstanceCore"
  }
  node_policy_arns = merge(
    local.common_node_policy_arns,
    local.wanted["vpc-cni"] ? {} : { cni = local.cni_policy_arn },
    var.node_policy_arns,
  )

  node_trust_policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Effect    = "Allow"
      Action    = "sts:AssumeRole"
      Principal = { Service = "ec2.${data.aws_partition.current.dns_suffix}" }
    }]
  })

  # A cluster from before access entries reports no mode.
  authentication_mode = try(data.aws_eks_cluster.this.access_config[0].authentication_mode, "CONFIG_MAP")
}

resource "aws_iam_role" "node" {
  count = local.makes_node_role ? 1 : 0

  name                 = "${local.name}-node"
  description          = "Nodes that moksu launches for ${var.cluster_name}"
  assume_role_policy   = local.node_trust_policy
  permissions_boundary = var.permissions_boundary_arn
  tags                 = var.tags
}

moved {
  from = aws_iam_role.node
  to   = aws_iam_role.node[0]
}

resource "aws_iam_role_policy_attachment" "node" {
  for_each = { for name, arn in local.node_policy_arns : name => arn if local.makes_node_role }

  role       = local.node_role_name
  policy_arn = each.value
}

resource "aws_iam_role_policy" "node_ipv6" {
  count = local.makes_node_role && !local.wanted["vpc-cni"] ? 1 : 0

  name   = "ipv6"
  role   = local.node_role_name
  policy = local.cni_ipv6_policy
}

resource "aws_eks_access_entry" "node" {
  count = local.node_access == "access-entry" ? 1 : 0

  cluster_name  = var.cluster_name
  principal_arn = local.node_role_arn
  type          = "EC2_LINUX"
  tags          = var.tags

  lifecycle {
    precondition {
      condition     = local.authentication_mode != "CONFIG_MAP"
      error_message = "node_access is \"access-entry\", but the cluster's authentication mode is CONFIG_MAP: set node_access = \"aws-auth\"."
    }
  }
}

# A role can have only one access entry, and Windows needs its own type, so it gets a role of its own.
resource "aws_iam_role" "windows" {
  count = var.windows_nodes ? 1 : 0

  name                 = "${local.name}-windows-node"
  description          = "Windows nodes that moksu launches for ${var.cluster_name}"
  assume_role_policy   = local.node_trust_policy
  permissions_boundary = var.permissions_boundary_arn
  tags                 = var.tags
}

resource "aws_iam_role_policy_attachment" "windows" {
  for_each = { for name, arn in merge(local.common_node_policy_arns, var.node_policy_arns) : name => arn if var.windows_nodes }

  role       = aws_iam_role.windows[0].name
  policy_arn = each.value
}

resource "aws_eks_access_entry" "windows" {
  count = var.windows_nodes && var.node_access != "none" ? 1 : 0

  cluster_name  = var.cluster_name
  principal_arn = aws_iam_role.windows[0].arn
  type          = "EC2_WINDOWS"
  tags          = var.tags

  lifecycle {
    precondition {
      condition     = local.authentication_mode != "CONFIG_MAP"
      error_message = "windows_nodes needs access entries, and the cluster's authentication mode is CONFIG_MAP: change it to API_AND_CONFIG_MAP."
    }
  }
}

resource "aws_iam_service_linked_role" "spot" {
  count = var.create_spot_service_linked_role ? 1 : 0

  aws_service_name = "spot.amazonaws.com"
  tags             = var.tags
}
