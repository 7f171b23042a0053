# The module's choices and refusals, with every provider mocked.

mock_provider "aws" {
  mock_data "aws_partition" {
    defaults = { partition = "aws", dns_suffix = "amazonaws.com" }
  }
  mock_data "aws_region" {
    defaults = { region = "eu-west-1" }
  }
  mock_data "aws_caller_identity" {
    defaults = { account_id = "111122223333" }
  }
  mock_data "aws_subnet" {
    defaults = { map_public_ip_on_launch = false }
  }
  mock_data "aws_eks_addon_version" {
    defaults = { version = "v1.2.3-eksbuild.1" }
  }
  mock_data "aws_iam_openid_connect_provider" {
    defaults = { arn = "arn:aws:iam::111122223333:oidc-provider/oidc.example.test/id/1" }
  }
  mock_data "aws_eks_cluster" {
    defaults = {
      arn           = "arn:aws:eks:eu-west-1:111122223333:cluster/demo"
      version       = "1.34"
      identity      = [{ oidc = [{ issuer = "https://oidc.example.test/id/1" }] }]
      access_config = [{ authentication_mode = "API_AND_CONFIG_MAP", bootstrap_cluster_creator_admin_permissions = true }]
      vpc_config = [{
        vpc_id                    = "vpc-1"
        subnet_ids                = ["subnet-a", "subnet-b"]
        cluster_security_group_id = "sg-c"
        security_group_ids        = []
        public_access_cidrs       = []
        endpoint_private_access   = true
        endpoint_public_access    = false
      }]
    }
  }
  mock_resource "aws_iam_role" {
    defaults = { arn = "arn:aws:iam::111122223333:role/mock" }
  }
  mock_resource "aws_sqs_queue" {
    defaults = { arn = "arn:aws:sqs:eu-west-1:111122223333:mock" }
  }
}

mock_provider "helm" {}
mock_provider "kubernetes" {}

variables {
  cluster_name = "demo"
  image        = "registry.example.test:5000/team/moksu:1.0"
}

run "defaults" {
  assert {
    condition     = jsondecode(module.controller_role.trust_policy).Statement[0].Condition.StringEquals["aws:RequestTag/kubernetes-service-account"] == local.values.serviceAccount.name
    error_message = "Only the chart's ServiceAccount may assume the controller's role."
  }
  assert {
    condition     = module.controller_role.association_id != null && keys(aws_eks_addon.node) == ["eks-pod-identity-agent"]
    error_message = "Pod Identity needs its association and its agent, and nothing else is installed."
  }
  assert {
    condition     = aws_eks_access_entry.node[0].type == "EC2_LINUX" && local.values.awsAuth.nodeRoleArn == ""
    error_message = "Nodes join by an access entry."
  }
  assert {
    condition     = length(aws_ec2_tag.selected) + length(aws_ec2_tag.primary_security_group) == 0 && local.values.settings.autoSubnetIds == ""
    error_message = "Nothing is tagged, and the controller finds the network."
  }
  assert {
    condition     = aws_eks_addon.node["eks-pod-identity-agent"].resolve_conflicts_on_create == "NONE"
    error_message = "No add-on overwrites a self-managed copy's settings."
  }
  assert {
    condition     = local.values.controller.image == { repository = "registry.example.test:5000/team/moksu", tag = "1.0", digest = "" }
    error_message = "A registry's port is no tag."
  }
  assert {
    condition     = contains(keys(aws_iam_role_policy_attachment.node), "cni") && length(aws_iam_service_linked_role.spot) == 0
    error_message = "Without a role of its own, the CNI uses the node's; Spot's role is opt-in."
  }
  assert {
    condition     = local.values.uninstall.removeNodes && !local.values.settings.auto
    error_message = "A destroy removes the nodes, and auto mode is opt-in."
  }
}

run "auto_mode" {
  variables {
    auto_mode            = true
    auto_pools           = ["general-purpose"]
    system_node_selector = { role = "system" }
  }

  assert {
    condition     = concat(keys(aws_eks_addon.node), keys(aws_eks_addon.service)) == ["eks-pod-identity-agent", "kube-proxy", "vpc-cni", "aws-ebs-csi-driver", "coredns"]
    error_message = "Auto mode installs every add-on."
  }
  assert {
    condition     = alltrue([for each in data.aws_eks_addon_version.this : each.kubernetes_version == "1.34"])
    error_message = "Add-ons follow the cluster's version."
  }
  assert {
    condition     = aws_eks_addon.service["coredns"].preserve && aws_eks_addon.node["vpc-cni"].preserve && aws_eks_addon.node["kube-proxy"].preserve
    error_message = "A destroy leaves the cluster its network and DNS."
  }
  assert {
    condition     = jsondecode(aws_eks_addon.service["coredns"].configuration_values).nodeSelector.role == "system"
    error_message = "CoreDNS stays on the system nodes."
  }
  assert {
    condition     = kubernetes_storage_class_v1.gp3[0].parameters.encrypted == "true" && length(kubernetes_ingress_class_v1.alb) == 1 && length(helm_release.balancer) == 1
    error_message = "Storage is encrypted, and load balancing is there."
  }
  assert {
    condition     = !contains(keys(aws_iam_role_policy_attachment.node), "cni") && keys(module.addon_role) == ["aws-ebs-csi-driver", "vpc-cni"]
    error_message = "The CNI has a role of its own, so nodes do not get its rights."
  }
  assert {
    condition     = local.values.settings.auto && local.values.settings.autoGeneralPurposePool && !local.values.settings.autoSystemPool
    error_message = "A built-in pool can be switched off."
  }
}

run "irsa_and_aws_auth" {
  variables {
    identity                        = "irsa"
    node_access                     = "aws-auth"
    auto_mode                       = true
    skip_addons                     = ["coredns", "aws-load-balancer-controller"]
    subnet_ids                      = ["subnet-1"]
    security_group_ids              = []
    tag_for_discovery               = true
    create_spot_service_linked_role = true
    other_node_role_arns            = ["arn:aws:iam::111122223333:role/KarpenterNodeRole-demo"]
  }

  assert {
    condition     = jsondecode(module.controller_role.trust_policy).Statement[0].Condition.StringEquals["oidc.example.test/id/1:sub"] == "system:serviceaccount:kube-system:moksu"
    error_message = "Only the chart's ServiceAccount may assume the controller's role."
  }
  assert {
    condition     = local.values.serviceAccount.annotations["eks.amazonaws.com/role-arn"] == module.controller_role.arn && module.controller_role.association_id == null
    error_message = "IRSA goes by annotation."
  }
  assert {
    condition     = aws_eks_addon.service["aws-ebs-csi-driver"].service_account_role_arn != null && keys(aws_eks_addon.node) == ["kube-proxy", "vpc-cni"]
    error_message = "Add-ons get their roles by IRSA too, and need no agent."
  }
  assert {
    condition     = length(aws_eks_access_entry.node) == 0 && local.values.awsAuth.nodeRoleArn == aws_iam_role.node[0].arn
    error_message = "Nodes join through aws-auth."
  }
  assert {
    condition     = keys(aws_eks_addon.service) == ["aws-ebs-csi-driver"] && length(helm_release.balancer) == 0 && length(module.balancer_role) == 0
    error_message = "What is skipped is not installed."
  }
  assert {
    condition     = keys(aws_ec2_tag.selected) == ["subnet-1"] && length(aws_ec2_tag.primary_security_group) == 0
    error_message = "Only what is named is tagged."
  }
  assert {
    condition     = contains(one([for each in local.controller_policy.Statement : each.Resource if each.Sid == "PassNodeRoles"]), "arn:aws:iam::111122223333:role/KarpenterNodeRole-demo")
    error_message = "The controller may launch nodes with Karpenter's role."
  }
  assert {
    condition     = aws_iam_service_linked_role.spot[0].aws_service_name == "spot.amazonaws.com"
    error_message = "Spot's role is created on request."
  }
}

run "only_the_aws_side" {
  variables {
    install_in_cluster = false
    auto_mode          = true
    windows_nodes      = true
    existing_node_role = { arn = "arn:aws:iam::111122223333:role/team/nodes" }
    subnet_ids         = ["subnet-2", "subnet-1"]
  }

  assert {
    condition     = length(helm_release.moksu) + length(helm_release.balancer) + length(kubernetes_storage_class_v1.gp3) + length(kubernetes_ingress_class_v1.alb) == 0
    error_message = "Nothing is installed in the cluster."
  }
  assert {
    condition     = length(aws_iam_role.node) + length(aws_iam_role_policy_attachment.node) + length(aws_eks_access_entry.node) == 0
    error_message = "An existing role is left as it is."
  }
  assert {
    condition     = yamldecode(output.chart_values).settings.autoNodeRole == "nodes" && yamldecode(output.chart_values).settings.autoSubnetIds == "subnet-1,subnet-2"
    error_message = "The chart's values name the role and the subnets."
  }
  assert {
    condition     = aws_eks_access_entry.windows[0].type == "EC2_WINDOWS" && output.windows_node_role_name == "moksu-demo-windows-node"
    error_message = "Windows nodes have a role and an entry of their own."
  }
}

run "longest_cluster_name" {
  variables {
    cluster_name = join("", [for _ in range(10) : "abcdefghij"])
    auto_mode    = true
  }

  assert {
    condition     = alltrue([for role in module.addon_role : length(role.name) <= 64]) && length(jsonencode(local.controller_policy)) <= 10240
    error_message = "Names and the policy stay within IAM's limits."
  }
}

run "invalid_values" {
  command = plan

  variables {
    image                = "moksu"
    name                 = "has space"
    namespace            = "Kube_System"
    identity             = "kiam"
    node_access          = "all"
    other_node_role_arns = ["KarpenterNodeRole"]
    subnet_ids           = ["sg-1"]
    security_group_ids   = ["subnet-1"]
    auto_pools           = ["gpu"]
    ami_soak_time        = "3d"
    skip_addons          = ["cni"]
    kubernetes_version   = "latest"
    helm_values          = "replicas: 1"
  }

  expect_failures = [
    var.image, var.name, var.namespace, var.identity, var.node_access, var.other_node_role_arns, var.subnet_ids,
    var.security_group_ids, var.auto_pools, var.ami_soak_time, var.skip_addons, var.kubernetes_version, var.helm_values,
  ]
}

run "access_entry_on_a_cluster_without_them" {
  command = plan

  override_data {
    target = data.aws_eks_cluster.this
    values = {
      arn           = "arn:aws:eks:eu-west-1:111122223333:cluster/demo"
      access_config = [{ authentication_mode = "CONFIG_MAP", bootstrap_cluster_creator_admin_permissions = true }]
      vpc_config = [{
        vpc_id                    = "vpc-1"
        subnet_ids                = ["subnet-a"]
        cluster_security_group_id = "sg-c"
        security_group_ids        = []
        public_access_cidrs       = []
        endpoint_private_access   = true
        endpoint_public_access    = false
      }]
    }
  }

  expect_failures = [aws_eks_access_entry.node]
}
