"""Stop the leader for 7 s, while 5 s leases are renewed at its successor. Do they survive its waking?"""

import signal
import time
from threading import Timer

from etcd import Member, cluster
from loopback import conclude, wait_until

TTL, LEASES, PAUSE, TRIES = 5, 40, 7, 10


def revoked_by_a_pause(members: list[Member]) -> int:
    wait_until(lambda: any(member.leads() for member in members))
    leader = next(member for member in members if member.leads())
    others = [member for member in members if member != leader]
    leases = [leader.call("lease/grant", TTL=TTL)["ID"] for _ in range(LEASES)]

    leader.process.send_signal(signal.SIGSTOP)
    Timer(PAUSE, leader.process.send_signal, [signal.SIGCONT]).start()
    # Some revocations wait for earlier ones to time out, which takes 7 s.
    watch_until = time.monotonic() + PAUSE + 9
    wait_until(lambda: any(member.leads() for member in others))

    renewed_at: dict[str, float] = {}
    revoked = 0
    while time.monotonic() < watch_until:
        for lease in leases:
            asked_at = time.monotonic()
            if "TTL" in others[0].call("lease/keepalive", ID=lease)["result"]:
                renewed_at[lease] = asked_at
            elif lease in renewed_at:
                # On a machine so slow that the lease may have run out, its loss shows nothing.
                revoked += time.monotonic() - renewed_at.pop(lease) < TTL - 1
        time.sleep(0.5)
    return revoked


with cluster(3) as members:
    losses = [revoked_by_a_pause(members) for _ in range(TRIES)]

conclude(any(losses), f"of {LEASES} leases of {TTL} s, each pause took these many within 4 s of a renewal: {losses}")
