"""Send SIGTERM to a worker with a queue of short jobs, again and again. Is each job either run or still queued?"""

import random
import sys
import time
from tempfile import TemporaryDirectory

from redis import Redis
from rq import Queue

from loopback import conclude, free_port, redis_server, running, wait_until

SHUTDOWNS = 40
port = free_port()
redis = Redis("127.0.0.1", port)


def dropped_by_a_shutdown(queue: Queue) -> int:
    jobs = queue.enqueue_many([Queue.prepare_data("os.getpid") for _ in range(100)])
    with running(sys.executable, "-m", "rq.cli", "worker", f"--url=redis://127.0.0.1:{port}", queue.name) as worker:
        wait_until(lambda: jobs[0].is_finished)
        time.sleep(random.uniform(0, 0.1))
        worker.terminate()
        worker.wait()
    queued = queue.job_ids
    return sum(job.id not in queued and not job.is_finished for job in jobs)


with TemporaryDirectory() as folder, redis_server(folder, port):
    dropped = sum(dropped_by_a_shutdown(Queue(f"queue{number}", redis)) for number in range(SHUTDOWNS))

conclude(dropped > 0, f"{SHUTDOWNS} warm shutdowns took {dropped} jobs off their queue without running them")
