"""Runs etcd, and calls it through its JSON gateway."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from loopback import Process, free_port, running, wait_until


class Member(NamedTuple):
    port: int
    process: Process

    def call(self, path: str, timeout: float = 30, **request: object) -> Any:  # noqa: ANN401 (it is JSON)
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=timeout)) as connection:
            connection.request("POST", f"/v3/{path}", json.dumps(request))
            response = connection.getresponse()
            if response.status != 200:
                raise ConnectionError(response.read())
            return json.loads(response.readline())

    def leads(self) -> bool:
        status = self.call("maintenance/status")
        return bool(status.get("leader") == status["header"]["member_id"])


@contextmanager
def cluster(size: int) -> Iterator[list[Member]]:
    peers = {f"member{number}": f"http://127.0.0.1:{free_port()}" for number in range(size)}
    everyone = ",".join(f"{name}={url}" for name, url in peers.items())
    with TemporaryDirectory() as folder, ExitStack() as stack:
        members = []
        for name, peer in peers.items():
            port = free_port()
            flags = [f"--name={name}", f"--data-dir={folder}/{name}", f"--initial-cluster={everyone}"]
            flags += [f"--{flag}-peer-urls={peer}" for flag in ("listen", "initial-advertise")]
            flags += [f"--{flag}-client-urls=http://127.0.0.1:{port}" for flag in ("listen", "advertise")]
            members.append(Member(port, stack.enter_context(running("etcd", *flags))))
        wait_until(lambda: all(member.call("kv/range", key="eA==") for member in members))
        yield members
