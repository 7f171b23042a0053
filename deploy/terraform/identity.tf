# The controller's role, and what lets pods assume roles at all.

locals {
  irsa            = var.identity == "irsa"
  service_account = "moksu"
  oidc_issuer     = local.irsa ? data.aws_eks_cluster.this.identity[0].oidc[0].issuer : null

  trust = {
    identity                 = var.identity
    cluster_name             = var.cluster_name
    cluster_arn              = data.aws_eks_cluster.this.arn
    oidc_provider_arn        = one(concat(aws_iam_openid_connect_provider.this[*].arn, data.aws_iam_openid_connect_provider.this[*].arn))
    oidc_issuer              = local.oidc_issuer
    permissions_boundary_arn = var.permissions_boundary_arn
    tags                     = var.tags
  }

  controller_policy = yamldecode(templatefile("${path.module}/policies/controller.yaml", merge(local.policy_values, {
    queue_arn      = aws_sqs_queue.interruptions.arn
    node_role_arns = jsonencode(concat([local.node_role_arn], aws_iam_role.windows[*].arn, sort(var.other_node_role_arns)))
    parameter_arns = jsonencode(concat(["arn:${local.partition}:ssm:${local.region}::parameter/aws/service/*"], sort(var.ami_parameter_arns)))
  })))
}

resource "aws_iam_openid_connect_provider" "this" {
  count = local.irsa && var.create_oidc_provider ? 1 : 0

  url            = local.oidc_issuer
  client_id_list = ["sts.amazonaws.com"]
  tags           = var.tags
}

data "aws_iam_openid_connect_provider" "this" {
  count = local.irsa && !var.create_oidc_provider ? 1 : 0

  url = local.oidc_issuer
}

module "controller_role" {
  source = "./modules/workload-role"

  name            = "${local.name}-controller"
  trust           = local.trust
  namespace       = var.namespace
  service_account = local.service_account
  inline_policies = { moksu = jsonencode(local.controller_policy) }
}
