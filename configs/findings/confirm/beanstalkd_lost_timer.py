"""Each of 100 connections reserves a job with a time to run of 1 s, and falls silent. Do all time out?"""

import re
import socket
import time

from loopback import conclude, free_port, running

HOLDERS = 100
port = free_port()


def ask(connection: socket.socket, command: str) -> str:
    connection.sendall(f"{command}\r\n".encode())
    return connection.recv(65536).decode()


with running("beanstalkd", "-l", "127.0.0.1", "-p", str(port), port=port):
    observer, *holders = [socket.create_connection(("127.0.0.1", port)) for _ in range(HOLDERS + 1)]
    for number, holder in enumerate(holders):
        # With a tube each, no holder takes a job that another has let lapse.
        ask(holder, f"use tube{number}")
        ask(holder, f"watch tube{number}")
        ask(holder, "put 0 0 1 1\r\nx")
        assert ask(holder, "reserve").startswith("RESERVED")
    time.sleep(5)
    stuck = int(re.findall(r"current-jobs-reserved: (\d+)", ask(observer, "stats"))[0])

conclude(stuck > 0, f"{stuck} of {HOLDERS} jobs are still reserved 4 s after their time to run")
