"""A cluster in daily use: load swings, Deployments roll out, and nodes take time to boot."""
