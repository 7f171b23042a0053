# Where nodes go. Auto mode's class gets the ids that are given, and the controller finds the rest from the
# nodes that run CoreDNS. Tags are opt-in, since the state that owns a subnet removes them at its next apply.

locals {
  discovery_tag      = "karpenter.sh/discovery"
  private_subnet_ids = [for id, subnet in data.aws_subnet.cluster : id if !subnet.map_public_ip_on_launch]
  cluster_subnet_ids = length(local.private_subnet_ids) > 0 ? local.private_subnet_ids : keys(data.aws_subnet.cluster)
}

data "aws_subnet" "cluster" {
  for_each = var.tag_for_discovery && var.subnet_ids == null ? toset(local.cluster_vpc.subnet_ids) : toset([])

  id = each.key
}

# Keyed by ID: with an index, removing one would briefly untag the others, and drift their nodes.
resource "aws_ec2_tag" "selected" {
  for_each = var.tag_for_discovery ? setunion(coalesce(var.subnet_ids, toset(local.cluster_subnet_ids)), coalesce(var.security_group_ids, [])) : toset([])

  resource_id = each.key
  key         = local.discovery_tag
  value       = var.cluster_name
}

resource "aws_ec2_tag" "primary_security_group" {
  count = var.tag_for_discovery && var.security_group_ids == null ? 1 : 0

  resource_id = local.cluster_vpc.cluster_security_group_id
  key         = local.discovery_tag
  value       = var.cluster_name
}

# Classes may select by the tags that an earlier release made, so those stay in AWS.
removed {
  from = aws_ec2_tag.discovery

  lifecycle {
    destroy = false
  }
}

removed {
  from = aws_ec2_tag.cluster_security_group

  lifecycle {
    destroy = false
  }
}
