"""Two clients pull three messages with a 1 ms expiry, and never acknowledge. Does a delivery count fall?"""

import time
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryDirectory

from jetstream import Client, Delivery, nats_server
from loopback import conclude, free_port

port = free_port()
deliveries: list[Delivery] = []


def keep_pulling(client: Client) -> None:
    deadline = time.monotonic() + 15
    while time.monotonic() < deadline:
        if delivery := client.pull(expires=0.001):
            deliveries.append(delivery)


with TemporaryDirectory() as folder, nats_server(folder, port), ThreadPoolExecutor() as pool:
    publisher = Client(port)
    publisher.create_queue(ack_wait=0.05)
    for _ in range(3):
        publisher.publish()
    list(pool.map(keep_pulling, [Client(port) for _ in range(2)]))

# Only one delivery of a message may be its first, in whatever order the threads saw them.
firsts = [delivery for delivery in deliveries if delivery.times_delivered == 1]
repeats = len(firsts) - len(set(firsts))
conclude(repeats > 0, f"a count went back to 1 in {repeats} of {len(deliveries)} deliveries")
