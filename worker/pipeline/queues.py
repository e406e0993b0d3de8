"""The three queues on Redis. A message is empty: it only tells a worker to look in the ledger."""

import re

import redis
from celery import Celery
from kombu.exceptions import OperationalError

from worker.db.connection import Database
from worker.ledger import claims
from worker.ledger.job import Stage
from worker.settings import Settings, foreign_celery_variables
from worker.sources import ratelimit


def create_app(settings: Settings) -> Celery:
    assert settings.redis_url is not None
    # `worker.enqueue` may be called in a program that has a Celery app, or Django, of its own.
    app = Celery("gitiles_ingest", set_as_current=False, fixups=[])
    app.conf.update(
        broker_url=_broker_url(settings.redis_url),
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,  # Redis's "READONLY" after a failover is one
        broker_transport_options={
            "queue_order_strategy": "priority",  # finish work before starting more
            "priority_steps": [0],
            "ack_emulation": False,  # a lost message is sent again from the ledger
            "socket_timeout": 5,
            "socket_connect_timeout": 2,
            "socket_keepalive": not settings.redis_url.startswith("unix"),
            "health_check_interval": 10,
            "max_retries": 0,  # of a publisher's first connection
        },
        task_ignore_result=True,
        task_publish_retry=False,
        worker_disable_prefetch=True,  # a busy worker leaves messages for an idle one
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_lost_wait=0.01,  # for a dead process's result; until then its successor is idle
        worker_proc_alive_timeout=30,
    )
    return app


class Queues:
    def __init__(self, app: Celery, client: redis.Redis) -> None:
        self._app = app
        self.redis = client

    def wake(self, stage: Stage) -> bool:
        """One unread message is as good as many, so Redis stays small. False if Redis is down."""
        try:
            if not self.redis.llen(stage):
                self._app.send_task(
                    f"gitiles_ingest.{stage}", queue=stage, ignore_result=True, add_to_parent=False
                )
        except (redis.RedisError, OperationalError, OSError):
            return False
        return True


def wake_workers(settings: Settings, database: Database) -> None:
    """Only a short cut: if Redis is down, the scheduler wakes them once it is back."""
    if settings.redis_url is None or foreign_celery_variables():
        return
    with database.transaction() as tx:
        stages = claims.stages_with_work(tx)
    with create_app(settings) as app, ratelimit.connect(settings) as client:
        all(map(Queues(app, client).wake, stages))


def _broker_url(url: str) -> str:
    """kombu spells a unix socket, and its database number, in its own way."""
    if url.startswith("unix://"):
        return "redis+socket" + re.sub(r"([?&])db=", r"\1virtual_host=", url.removeprefix("unix"))
    if url.startswith("rediss://") and "ssl_cert_reqs=" not in url:
        return f"{url}{'&' if '?' in url else '?'}ssl_cert_reqs=required"  # else it checks nothing
    return url
