"""Kill a worker after Redis has answered its BRPOP, and before it reads the answer. Is the task anywhere?"""

import signal
import time
from tempfile import TemporaryDirectory

from celery_app import PORT, starts, stored, work, worker
from loopback import conclude, redis_server, wait_until

with TemporaryDirectory() as folder, redis_server(folder, PORT):
    with worker() as process:
        work.delay(0, fail=False)
        wait_until(lambda: starts() == 1 and stored() == 0)
        time.sleep(0.2)  # It is now early in a BRPOP of 1 s. The stop holds the window open.
        process.send_signal(signal.SIGSTOP)
        work.delay(0, fail=False)
    ran, left = starts() - 1, stored()

conclude(ran + left == 0, f"the task ran {ran} times, and Redis has {left} tasks queued or unacknowledged")
