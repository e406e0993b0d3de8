"""How the cluster is doing, for `status`, `failures`, the metrics and the status page.

Nothing here may import Celery or the models: `status` has to start quickly.
"""
