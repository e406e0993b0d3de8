"""How the cluster is doing, for `status`, the metrics and the status page."""
