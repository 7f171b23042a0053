output "node_role_name" {
  description = "For an EC2NodeClass's `role`."
  value       = local.node_role_name
}

output "node_role_arn" {
  description = "The node role."
  value       = local.node_role_arn
}

output "windows_node_role_name" {
  description = "With `windows_nodes`: for a Windows EC2NodeClass's `role`."
  value       = one(aws_iam_role.windows[*].name)
}

output "controller_role_name" {
  description = "The controller's role, to attach more policies to."
  value       = module.controller_role.name
}

output "controller_role_arn" {
  description = "The controller's role."
  value       = module.controller_role.arn
}

output "interruption_queue_name" {
  description = "The queue of Spot, health and state-change events."
  value       = aws_sqs_queue.interruptions.name
}

output "discovery_tags" {
  description = "With `tag_for_discovery`: for an EC2NodeClass's subnet and security group selector terms."
  value       = { (local.discovery_tag) = var.cluster_name }
}

output "chart_values" {
  description = "The chart's values as YAML, for Argo CD or Flux. `helm_values` is not among them."
  value       = yamlencode(local.values)
}

output "load_balancer_controller_role_arn" {
  description = "In auto mode: the role for the ServiceAccount kube-system/aws-load-balancer-controller."
  value       = one(module.balancer_role[*].arn)
}
