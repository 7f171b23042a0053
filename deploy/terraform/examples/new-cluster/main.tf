# A new VPC and cluster in auto mode. Two small tainted nodes hold CoreDNS and the controllers,
# and moksu launches all the others.

variable "region" {
  type = string
}

variable "cluster_name" {
  type    = string
  default = "moksu"
}

variable "kubernetes_version" {
  description = "By default: EKS's default for new clusters, which is in standard support. The cluster then stays on it."
  type        = string
  default     = null
}

variable "image" {
  description = "What `make image` pushed."
  type        = string
}

module "moksu" {
  source = "../.."

  # These three references also order the apply. `depends_on` would do so too, but would put off the
  # module's look-ups whenever anything else changes, and then plan to replace what uses them.
  cluster_name         = aws_eks_cluster.this.id
  kubernetes_version   = aws_eks_cluster.this.version
  system_node_selector = aws_eks_node_group.system.labels

  image              = var.image
  auto_mode          = true
  subnet_ids         = aws_subnet.private[*].id
  security_group_ids = [aws_eks_cluster.this.vpc_config[0].cluster_security_group_id]

  # The cluster is new, so its network and DNS have no settings of yours to lose.
  overwrite_addon_settings = true
}

output "kubeconfig_command" {
  value = "aws eks update-kubeconfig --region ${var.region} --name ${var.cluster_name}"
}
