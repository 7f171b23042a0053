# EKS add-ons, each at the version that EKS recommends for the cluster's, and a StorageClass.

locals {
  wanted = merge(
    {
      for part in ["vpc-cni", "kube-proxy", "coredns", "aws-ebs-csi-driver", "aws-load-balancer-controller", "storage-class", "ingress-class"] :
      part => var.auto_mode && !contains(var.skip_addons, part)
    },
    { eks-pod-identity-agent = !local.irsa && var.install_pod_identity_agent },
  )

  # With NONE, EKS fails the add-on rather than reset what a self-managed copy had set, such as prefix delegation.
  on_conflict = var.overwrite_addon_settings ? "OVERWRITE" : "NONE"

  # The first kind runs on every node, and the second needs the first.
  node_addons    = toset([for name in ["eks-pod-identity-agent", "kube-proxy", "vpc-cni"] : name if local.wanted[name]])
  service_addons = toset([for name in ["aws-ebs-csi-driver", "coredns"] : name if local.wanted[name]])

  # Both tolerate CriticalAddonsOnly as they come.
  service_addon_settings = {
    aws-ebs-csi-driver = jsonencode({ controller = { nodeSelector = var.system_node_selector } })
    coredns            = jsonencode({ nodeSelector = var.system_node_selector })
  }

  # The managed policy covers IPv4 only.
  cni_policy_arn = "${local.aws_policies}/AmazonEKS_CNI_Policy"
  cni_ipv6_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "ec2:AssignIpv6Addresses", Resource = "*" }]
  })

  addon_roles = {
    vpc-cni = {
      service_account = "aws-node"
      policy_arn      = local.cni_policy_arn
      inline_policies = { ipv6 = local.cni_ipv6_policy }
    }
    aws-ebs-csi-driver = {
      service_account = "ebs-csi-controller-sa"
      policy_arn      = "${local.aws_policies}/service-role/AmazonEBSCSIDriverPolicy"
      inline_policies = {}
    }
  }
}

module "addon_role" {
  source   = "./modules/workload-role"
  for_each = { for name, role in local.addon_roles : name => role if local.wanted[name] }

  name            = "${local.name}-${each.key}"
  trust           = local.trust
  namespace       = "kube-system"
  service_account = each.value.service_account
  policy_arns     = { main = each.value.policy_arn }
  inline_policies = each.value.inline_policies
}

data "aws_eks_addon_version" "this" {
  for_each = setunion(local.node_addons, local.service_addons)

  addon_name         = each.key
  kubernetes_version = local.kubernetes_version
}

# `preserve` leaves an add-on's pods running after a destroy: a cluster that lives on needs its network and DNS.
resource "aws_eks_addon" "node" {
  for_each = local.node_addons

  cluster_name                = var.cluster_name
  addon_name                  = each.key
  addon_version               = data.aws_eks_addon_version.this[each.key].version
  service_account_role_arn    = local.irsa && each.key == "vpc-cni" ? module.addon_role[each.key].arn : null
  resolve_conflicts_on_create = local.on_conflict
  resolve_conflicts_on_update = "PRESERVE"
  preserve                    = true
  tags                        = var.tags

  depends_on = [module.addon_role]
}

resource "aws_eks_addon" "service" {
  for_each = local.service_addons

  cluster_name                = var.cluster_name
  addon_name                  = each.key
  addon_version               = data.aws_eks_addon_version.this[each.key].version
  service_account_role_arn    = local.irsa && each.key == "aws-ebs-csi-driver" ? module.addon_role[each.key].arn : null
  configuration_values        = length(var.system_node_selector) > 0 ? local.service_addon_settings[each.key] : null
  resolve_conflicts_on_create = local.on_conflict
  resolve_conflicts_on_update = "PRESERVE"
  preserve                    = each.key == "coredns"
  tags                        = var.tags

  depends_on = [aws_eks_addon.node]
}

resource "kubernetes_storage_class_v1" "gp3" {
  count = var.install_in_cluster && local.wanted["storage-class"] ? 1 : 0

  metadata {
    name        = "gp3"
    annotations = { "storageclass.kubernetes.io/is-default-class" = "true" }
  }

  storage_provisioner    = "ebs.csi.aws.com"
  parameters             = { type = "gp3", encrypted = "true" }
  volume_binding_mode    = "WaitForFirstConsumer"
  allow_volume_expansion = true
}
