"""Pull an old message and a fresh one, and restart the server with SIGTERM. Does each keep its AckWait?"""

import time
from tempfile import TemporaryDirectory

from jetstream import Client, nats_server
from loopback import conclude, free_port

ACK_WAIT, OLD, FRESH = 8, 1, 2
port = free_port()
back_after: dict[int, float] = {}

with TemporaryDirectory() as folder:
    with nats_server(folder, port) as server:
        client = Client(port)
        client.create_queue(ACK_WAIT)
        client.publish()
        time.sleep(ACK_WAIT + 1)
        client.publish()
        pulled = time.monotonic()
        assert client.pull(expires=5) == (OLD, 1) and client.pull(expires=5) == (FRESH, 1)
        time.sleep(0.5)  # The deliveries reach the disk.
        server.terminate()
        server.wait()
    with nats_server(folder, port):
        client = Client(port)
        while len(back_after) < 2 and time.monotonic() < pulled + 60:
            if delivery := client.pull(expires=1):
                assert delivery.times_delivered > 1, "the server forgot the first delivery"
                back_after.setdefault(delivery.sequence, time.monotonic() - pulled)

times = f"the old message came again after {back_after[OLD]:.1f} s, and the fresh one after {back_after[FRESH]:.1f} s"
conclude(back_after[OLD] < ACK_WAIT - 2, f"with an AckWait of {ACK_WAIT} s, {times}")
