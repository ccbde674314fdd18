"""A Celery app with the safest settings that Redis allows, and what is left of its tasks in Redis."""

import os
import sys
import time
from contextlib import AbstractContextManager

from celery import Celery
from redis import Redis

from loopback import Process, free_port, running

# The worker is another process, which finds the port in its environment.
PORT = int(os.environ.setdefault("CONFIRM_REDIS_PORT", str(free_port())))
redis = Redis("127.0.0.1", PORT)
app = Celery(broker=f"redis://127.0.0.1:{PORT}")
app.conf.update(task_acks_late=True, task_reject_on_worker_lost=True, worker_prefetch_multiplier=1)


def _work(seconds: float, fail: bool) -> None:
    redis.incr("starts")
    time.sleep(seconds)
    if fail:
        raise RuntimeError("the task failed")


work = app.task(_work, name="work", autoretry_for=[RuntimeError], max_retries=5, default_retry_delay=1)


def worker() -> AbstractContextManager[Process]:
    folder = os.path.dirname(os.path.abspath(__file__))
    return running(sys.executable, "-m", "celery", f"--workdir={folder}", "--app=celery_app", "worker", "-c1")


def starts() -> int:
    return int(str(redis.incrby("starts", 0)))


def stored() -> int:
    """Count the tasks that are queued or unacknowledged, which are all that Celery can ever run."""
    with redis.pipeline() as at_once:
        at_once.llen("celery")
        at_once.hlen("unacked")
        return sum(at_once.execute())
