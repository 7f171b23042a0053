# Auto mode: the AWS Load Balancer Controller, its role and an IngressClass.

locals {
  balancer_name = "aws-load-balancer-controller"
  balancer_tag  = "elbv2.k8s.aws/cluster"

  # Actions by service, under the condition on which each is granted.
  balancer_grants = {
    Read = {
      condition = {}
      actions = {
        acm         = ["DescribeCertificate", "ListCertificates"]
        cognito-idp = ["DescribeUserPoolClient"]
        ec2 = concat(["GetCoipPoolUsage", "GetSecurityGroupsForVpc"], formatlist("Describe%s", [
          "AccountAttributes", "Addresses", "AvailabilityZones", "CoipPools", "Instances", "InternetGateways", "IpamPools",
          "NetworkInterfaces", "RouteTables", "SecurityGroups", "Subnets", "Tags", "VpcPeeringConnections", "Vpcs",
        ]))
        elasticloadbalancing = ["Describe*"]
        iam                  = ["GetServerCertificate", "ListServerCertificates"]
        shield               = ["DescribeProtection", "GetSubscriptionState"]
        waf-regional         = ["GetWebACL", "GetWebACLForResource"]
        wafv2                = ["GetWebACL", "GetWebACLForResource"]
      }
    }
    # Listeners, rules, nodes' security groups and target groups made elsewhere need not carry the cluster's tag.
    Route = {
      condition = { StringEquals = { "aws:RequestedRegion" = local.region } }
      actions = {
        ec2 = ["AuthorizeSecurityGroupIngress", "CreateSecurityGroup", "RevokeSecurityGroupIngress"]
        elasticloadbalancing = [
          "AddListenerCertificates", "CreateListener", "CreateRule", "DeleteListener", "DeleteRule", "DeregisterTargets",
          "ModifyListener", "ModifyRule", "RegisterTargets", "RemoveListenerCertificates", "SetRulePriorities", "SetWebAcl",
        ]
      }
    }
    Protect = {
      condition = {}
      actions = {
        shield       = ["CreateProtection", "DeleteProtection"]
        waf-regional = ["AssociateWebACL", "DisassociateWebACL"]
        wafv2        = ["AssociateWebACL", "DisassociateWebACL"]
      }
    }
    CreateTagged = {
      condition = { StringEquals = { "aws:RequestTag/${local.balancer_tag}" = var.cluster_name } }
      actions   = { elasticloadbalancing = ["CreateLoadBalancer", "CreateTargetGroup"] }
    }
    TagNewGroups = {
      condition = { StringEquals = { "ec2:CreateAction" = "CreateSecurityGroup" } }
      actions   = { ec2 = ["CreateTags"] }
    }
    TagNewBalancers = {
      condition = { StringEquals = { "elasticloadbalancing:CreateAction" = ["CreateListener", "CreateLoadBalancer", "CreateRule", "CreateTargetGroup"] } }
      actions   = { elasticloadbalancing = ["AddTags"] }
    }
    ChangeOwn = {
      condition = { StringEquals = { "aws:ResourceTag/${local.balancer_tag}" = var.cluster_name } }
      actions = {
        ec2 = ["CreateTags", "DeleteSecurityGroup", "DeleteTags"]
        elasticloadbalancing = [
          "AddTags", "DeleteLoadBalancer", "DeleteTargetGroup", "ModifyCapacityReservation", "ModifyIpPools",
          "ModifyListenerAttributes", "ModifyLoadBalancerAttributes", "ModifyTargetGroup", "ModifyTargetGroupAttributes",
          "RemoveTags", "SetIpAddressType", "SetSecurityGroups", "SetSubnets",
        ]
      }
    }
    LinkService = {
      condition = { StringEquals = { "iam:AWSServiceName" = "elasticloadbalancing.amazonaws.com" } }
      actions   = { iam = ["CreateServiceLinkedRole"] }
    }
  }

  balancer_statements = [
    for sid, grant in local.balancer_grants : merge(
      {
        Sid      = sid
        Effect   = "Allow"
        Action   = flatten([for service, names in grant.actions : formatlist("${service}:%s", names)])
        Resource = "*"
      },
      [for condition in [grant.condition] : { Condition = condition } if length(condition) > 0]...
    )
  ]
  balancer_listener_tags = {
    Sid      = "TagListeners"
    Effect   = "Allow"
    Action   = ["elasticloadbalancing:AddTags", "elasticloadbalancing:RemoveTags"]
    Resource = formatlist("arn:${local.partition}:elasticloadbalancing:${local.region}:${local.account_id}:%s/*", ["listener", "listener-rule"])
  }
}

module "balancer_role" {
  source = "./modules/workload-role"
  count  = local.wanted[local.balancer_name] ? 1 : 0

  name            = "${local.name}-load-balancer"
  trust           = local.trust
  namespace       = "kube-system"
  service_account = local.balancer_name
  inline_policies = {
    load-balancing = jsonencode({ Version = "2012-10-17", Statement = concat(local.balancer_statements, [local.balancer_listener_tags]) })
  }
}

resource "helm_release" "balancer" {
  count = var.install_in_cluster && local.wanted[local.balancer_name] ? 1 : 0

  name       = local.balancer_name
  namespace  = "kube-system"
  repository = var.load_balancer_controller.repository
  chart      = local.balancer_name
  version    = var.load_balancer_controller.version

  values = [yamlencode({
    clusterName                = var.cluster_name
    region                     = local.region
    vpcId                      = local.cluster_vpc.vpc_id
    defaultTargetType          = "ip"
    createIngressClassResource = false
    serviceAccount             = { name = local.balancer_name, annotations = module.balancer_role[0].annotations }
    nodeSelector               = var.system_node_selector
    tolerations                = [{ key = "CriticalAddonsOnly", operator = "Exists" }]
  })]

  # Its webhook refuses every new Service until it runs, and CoreDNS has one.
  depends_on = [aws_eks_addon.node, aws_eks_addon.service, module.balancer_role]
}

resource "kubernetes_ingress_class_v1" "alb" {
  count = var.install_in_cluster && local.wanted["ingress-class"] ? 1 : 0

  metadata {
    name        = "alb"
    annotations = { "ingressclass.kubernetes.io/is-default-class" = "true" }
  }

  spec {
    controller = "ingress.k8s.aws/alb"
  }
}
