"""EC2's instance types, and what they offer under a node class. Nothing here calls AWS."""
