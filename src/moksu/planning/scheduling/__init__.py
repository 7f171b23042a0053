"""Places pods on existing and new nodes, and turns the result into claims and refusals."""
