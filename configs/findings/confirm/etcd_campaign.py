"""A candidate's lease runs out while it waits. Does its Campaign still succeed, beside the next leader's?

The server's election service calls the Go client's Election.Campaign, so this needs no Go.
"""

import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

from etcd import cluster
from loopback import conclude, wait_until

NAME = b64encode(b"election").decode()

with ThreadPoolExecutor() as pool, cluster(1) as (etcd,):
    first, lapsing, last = (etcd.call("lease/grant", TTL=ttl)["ID"] for ttl in (600, 3, 600))
    leader = etcd.call("election/campaign", name=NAME, lease=first)["leader"]
    campaigns = []
    for lease in (lapsing, last):
        campaigns.append(pool.submit(etcd.call, "election/campaign", name=NAME, lease=lease))
        time.sleep(0.5)
    wait_until(lambda: etcd.call("lease/timetolive", ID=lapsing).get("TTL") == "-1")
    etcd.call("election/resign", leader=leader)
    winners = sum(campaign.exception() is None for campaign in campaigns)

conclude(winners > 1, f"after the leader resigned, {winners} of the 2 candidates were told that they lead")
