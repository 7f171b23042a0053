"""What moksu would save on a real cluster, and at what risk."""
