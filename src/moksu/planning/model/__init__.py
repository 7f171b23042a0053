"""What the cluster's objects and annotations mean, and the plain values and indexes that hold them."""
