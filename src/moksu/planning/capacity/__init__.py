"""The nodes that exist, those that could be launched, the room on each, and the limits on buying."""
