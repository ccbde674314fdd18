#!/usr/bin/env python3
"""A leasesoak driver for a queue in SQLite: sqlite_queue.py DATABASE."""
import json, sqlite3, sys

NOW = "(julianday('now') - 2440587.5) * 86400000"  # milliseconds since 1970
HELD = f"id = :id AND token = :token AND status = 'claimed' AND deadline > {NOW}"
CALLS = {
    "setup": """CREATE TABLE IF NOT EXISTS {run} (id INTEGER PRIMARY KEY, key, payload,
        status DEFAULT 'open', token INTEGER DEFAULT 0, deadline DEFAULT 0)""",
    "cleanup": "DROP TABLE IF EXISTS {run}",
    "create": "INSERT INTO {run} (key, payload) VALUES (:key, :payload) RETURNING id",
    "claim_next": f"""UPDATE {{run}} SET status = 'claimed', token = token + 1, deadline = {NOW} + :lease_ms
        WHERE id = (SELECT min(id) FROM {{run}} WHERE status != 'completed' AND deadline <= {NOW})
        RETURNING id, key, token""",
    "heartbeat": f"UPDATE {{run}} SET deadline = {NOW} + :lease_ms WHERE {HELD} RETURNING id",
    "release": f"UPDATE {{run}} SET status = 'open', deadline = 0 WHERE {HELD} RETURNING id",
    "complete": f"UPDATE {{run}} SET status = 'completed' WHERE {HELD} RETURNING id",
    "get": "SELECT status FROM {run} WHERE id = :id",
}
NO_ROW = {
    "setup": {"outcome": "ok"},
    "cleanup": {"outcome": "ok"},
    "claim_next": {"outcome": "empty"},
    "get": {"outcome": "ok", "status": "missing"},
}
GUARANTEES = {"late_holder": "refused", "tokens": "increasing", "expiry_slack": "0s", "request_lifetime": "10s"}

db = sqlite3.connect(sys.argv[1], timeout=4, isolation_level=None)
db.row_factory = sqlite3.Row


def answer(call):
    if call["op"] == "hello":
        db.execute("PRAGMA journal_mode = WAL")
        return {"protocol": 1, "calls": list(CALLS), "tokens": True, "guarantees": GUARANTEES}
    # A run's id is letters and digits, so it can name a table.
    rows = db.execute(CALLS[call["op"]].format(run=call["run"]), call).fetchall()
    if rows:
        return {"outcome": "ok", **rows[0]}
    return NO_ROW.get(call["op"], {"outcome": "refused"})


for line in sys.stdin:
    call = json.loads(line)
    try:
        reply = answer(call)
    except sqlite3.Error as error:
        # Only a call that never got the lock has surely had no effect.
        reply = {"outcome": "failed" if "locked" in str(error) else "unknown", "error": str(error)}
    print(json.dumps({"request": call["request"], **reply}), flush=True)
