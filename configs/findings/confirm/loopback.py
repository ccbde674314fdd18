"""What the confirmations share: throwaway processes on loopback, and the last line that each prints."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

Process = subprocess.Popen[bytes]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_until(condition: Callable[[], object], seconds: float = 60) -> None:
    """Wait for a condition to hold. One that cannot connect does not hold yet."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if condition():
                return
        time.sleep(0.02)
    raise TimeoutError(f"still waiting after {seconds} s")


def _is_open(port: int) -> bool:
    with socket.create_connection(("127.0.0.1", port)):
        return True


@contextmanager
def running(*command: str, port: int = 0) -> Iterator[Process]:
    """Run a command for the length of the block, which starts once the port, if any, is open."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True)
    try:
        if port:
            wait_until(lambda: _is_open(port))
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def redis_server(folder: str, port: int) -> AbstractContextManager[Process]:
    """Run a Redis that loses no acknowledged write."""
    durable = ["--dir", folder, "--appendonly", "yes", "--appendfsync", "always"]
    return running("redis-server", "--bind", "127.0.0.1", "--port", str(port), *durable, port=port)


def conclude(reproduced: bool, evidence: str) -> None:
    print("REPRODUCED:" if reproduced else "not reproduced:", evidence)
