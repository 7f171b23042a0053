locals {
  chart = "${path.module}/../chart"
  image = regex("^(?P<repository>[^@]+):(?P<tag>[^:/@]+)(?:@(?P<digest>.+))?$", var.image)

  values = {
    controller = {
      image = { repository = local.image.repository, tag = local.image.tag, digest = local.image.digest == null ? "" : local.image.digest }
    }
    serviceAccount = { name = local.service_account, annotations = module.controller_role.annotations }
    nodeSelector   = var.system_node_selector
    uninstall      = { removeNodes = var.remove_nodes_on_destroy }
    awsAuth        = { nodeRoleArn = local.node_access == "aws-auth" ? local.node_role_arn : "" }

    settings = {
      clusterName            = var.cluster_name
      region                 = local.region
      eksControlPlane        = true
      interruptionQueue      = aws_sqs_queue.interruptions.name
      auto                   = var.auto_mode
      autoGeneralPurposePool = contains(var.auto_pools, "general-purpose")
      autoSystemPool         = contains(var.auto_pools, "system")
      autoNodeRole           = local.node_role_name
      autoSubnetIds          = join(",", coalesce(var.subnet_ids, []))
      autoSecurityGroupIds   = join(",", coalesce(var.security_group_ids, []))
      autoAmiSoakTime        = var.ami_soak_time
    }
  }
}

# Renders the chart, so that a bad entry in helm_values fails the plan rather than the apply.
data "helm_template" "check" {
  count = var.install_in_cluster ? 1 : 0

  name  = "moksu"
  chart = local.chart
  values = [
    yamlencode({ settings = { clusterName = "check" }, controller = { image = { repository = "check" } }, crds = { install = false } }),
    yamlencode(var.helm_values),
  ]
}

resource "helm_release" "moksu" {
  count = var.install_in_cluster ? 1 : 0

  name             = "moksu"
  namespace        = var.namespace
  create_namespace = true
  chart            = local.chart
  values           = [yamlencode(local.values), yamlencode(var.helm_values)]
  max_history      = 10

  # The provider notices a change to a local chart only through a changed argument.
  description = "chart ${sha1(join("", [for name in fileset(local.chart, "**") : filesha1("${local.chart}/${name}")]))}"

  # This also bounds the chart's pre-delete hook, which waits until every node has gone.
  timeout = 1200

  # A destroy goes the other way: nodes are removed while all of this is still there.
  depends_on = [
    aws_cloudwatch_event_target.interruptions,
    aws_ec2_tag.primary_security_group,
    aws_ec2_tag.selected,
    aws_eks_access_entry.node,
    aws_eks_access_entry.windows,
    aws_eks_addon.node,
    aws_eks_addon.service,
    aws_iam_role_policy.node_ipv6,
    aws_iam_role_policy_attachment.node,
    aws_iam_role_policy_attachment.windows,
    aws_iam_service_linked_role.spot,
    aws_sqs_queue_policy.interruptions,
    helm_release.balancer,
    module.controller_role,
  ]

  lifecycle {
    precondition {
      condition     = local.node_access != "aws-auth" || local.authentication_mode != "API"
      error_message = "node_access is \"aws-auth\", but the cluster's authentication mode is API: set node_access = \"access-entry\"."
    }
    precondition {
      condition     = !try(data.aws_eks_cluster.this.compute_config[0].enabled, false)
      error_message = "cluster_name names a cluster with EKS Auto Mode on, which owns the NodePool and NodeClaim CRDs: turn it off first."
    }
  }
}

moved {
  from = helm_release.moksu
  to   = helm_release.moksu[0]
}
