"""Rules on Terraform's node groups."""

import re
from collections.abc import Iterator

from moksu.advice.check.finding import Fault, rule
from moksu.advice.check.fixes import Fix
from moksu.advice.check.subject import Subject
from moksu.advice.check.terraform import TerraformBlock

# The block that holds the sizes, if any, and the name of the desired one.
_GROUPS = {
    "aws_eks_node_group": ("scaling_config", "desired_size"),
    "aws_autoscaling_group": ("", "desired_capacity"),
}
_MODULE = "terraform-aws-modules/autoscaling/aws"
_MODULE_SWITCH = "ignore_desired_capacity_changes"


@rule(
    "desired-size-not-ignored",
    "warning",
    "Terraform manages a node group's desired size",
    why="The next apply puts the size back. Growing undoes a migration, and shrinking ends nodes without "
    "regard to PDBs.",
    remedy="List the desired size under `lifecycle.ignore_changes`.",
    details="Covers `aws_eks_node_group`, `aws_autoscaling_group` and the `terraform-aws-modules/autoscaling` "
    "module, in `.tf` and `.tofu` files. A group whose minimum equals its maximum is left alone.",
)
def desired_size_not_ignored(subject: Subject) -> Iterator[Fault]:
    for block in subject.terraform:
        is_module = block.kind == "module" and _MODULE in str(block.body.get("source"))
        if not is_module and block.kind not in _GROUPS:
            continue
        parent, size = _GROUPS["aws_autoscaling_group" if is_module else block.kind]
        sizes = block.nested(parent) if parent else block.body
        fixed = "min_size" in sizes and sizes["min_size"] == sizes.get("max_size")
        if fixed or sizes.get(size) in (None, "null"):
            continue
        if is_module and str(block.body.get(_MODULE_SWITCH, False)).lower() == "false":
            fix = Fix("Add to the module. This replaces the group.", code=f"{_MODULE_SWITCH} = true")
            yield Fault(block, (), f"sets {size} without {_MODULE_SWITCH}", fix)
        elif not is_module and not _ignored(block) & {"all", parent or size, f"{parent}.{size}"}:
            reference = f"{parent}[0].{size}" if parent else size
            fix = Fix("Add to the resource.", code=f"lifecycle {{\n  ignore_changes = [{reference}]\n}}")
            yield Fault(block, (), f"{reference} is not under ignore_changes", fix)


def _ignored(block: TerraformBlock) -> set[str]:
    """References without their quotes and indexes: `scaling_config[0].x` and `scaling_config.0.x` are one."""
    listed = block.nested("lifecycle").get("ignore_changes", [])
    references = (
        re.sub(r'\["(\w+)"\]', r".\1", str(each))
        for each in (listed if isinstance(listed, list) else [listed])
    )
    return {re.sub(r'[${}"\s]|\[0\]|\.0\b', "", each) for each in references}
