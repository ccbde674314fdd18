"""Just enough of the NATS protocol to publish to a work queue and pull from it."""

import json
import socket
import uuid
from contextlib import AbstractContextManager
from typing import NamedTuple

from loopback import Process, running


def nats_server(folder: str, port: int) -> AbstractContextManager[Process]:
    return running("nats-server", "-js", "-sd", folder, "-a", "127.0.0.1", "-p", str(port), port=port)


class Delivery(NamedTuple):
    sequence: int
    times_delivered: int


class Client:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.received = b""
        self.inbox = f"_INBOX.{uuid.uuid4().hex}"
        self.socket.sendall(f'CONNECT {{"verbose":false,"headers":true}}\r\nSUB {self.inbox} 1\r\n'.encode())

    def request(self, subject: str, body: object, timeout: float = 10) -> list[str]:
        """Send JSON, and return the words of the line that announces the next message."""
        payload = json.dumps(body)
        self.socket.settimeout(timeout)
        self.socket.sendall(f"PUB {subject} {self.inbox} {len(payload)}\r\n{payload}\r\n".encode())
        while True:
            while b"\r\n" not in self.received:
                if not (more := self.socket.recv(65536)):
                    raise ConnectionError("the server hung up")
                self.received += more
            line, self.received = self.received.split(b"\r\n", 1)
            if line == b"PING":
                self.socket.sendall(b"PONG\r\n")
            elif line.startswith((b"MSG ", b"HMSG ")):
                return line.decode().split()

    def create_queue(self, ack_wait: float) -> None:
        self.request("$JS.API.STREAM.CREATE.jobs", {"name": "jobs", "subjects": ["jobs"], "retention": "workqueue"})
        config = {"durable_name": "workers", "ack_policy": "explicit", "ack_wait": int(ack_wait * 1e9)}
        self.request("$JS.API.CONSUMER.DURABLE.CREATE.jobs.workers", {"stream_name": "jobs", "config": config})

    def publish(self) -> None:
        self.request("jobs", "a job")

    def pull(self, expires: float) -> Delivery | None:
        try:
            request = {"batch": 1, "expires": int(expires * 1e9)}
            words = self.request("$JS.API.CONSUMER.MSG.NEXT.jobs.workers", request, expires + 0.1)
        except TimeoutError:
            return None
        if not words[3].startswith("$JS.ACK."):
            return None
        # The subject ends with the delivery count, two sequences, a time and the number pending.
        count, sequence = words[3].split(".")[-5:-3]
        return Delivery(int(sequence), int(count))
