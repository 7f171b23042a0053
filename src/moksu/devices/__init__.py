"""Dynamic resource allocation without a cluster: selectors, the allocator, and the devices of types."""
