"""A task with five retries fails while Redis is down. Does it run again, or is it at least still in Redis?"""

import time
from tempfile import TemporaryDirectory

from celery_app import PORT, starts, stored, work, worker
from loopback import conclude, redis_server, wait_until

with TemporaryDirectory() as folder, worker():
    with redis_server(folder, PORT):
        work.delay(3, fail=True)
        wait_until(lambda: starts() == 1 and stored() == 1)
    time.sleep(8)
    with redis_server(folder, PORT):
        time.sleep(20)
        ran, left = starts(), stored()

conclude(ran == 1 and left == 0, f"the task ran {ran} of 6 times, and Redis has {left} tasks queued or unacknowledged")
