"""The tool of the example scenario: leases on a fixed list of items, kept in $MYTOOL_DIR."""
import fcntl, json, os, sys, time

_, _, verb, item, *rest = sys.argv
flags = dict(flag[2:].partition("=")[::2] for flag in rest)
with open(os.path.join(os.environ["MYTOOL_DIR"], os.environ["LEASESOAK_RUN"] + item), "a+") as file:
    fcntl.flock(file, fcntl.LOCK_EX)
    file.seek(0)
    lease = json.loads((file.readlines() or ['{"until": 0}'])[-1])
    live = lease["until"] > time.time()
    if live if verb == "claim" else not live or lease["token"] != flags["token"]:
        print(json.dumps({"refused": {"code": "lease-held" if live else "lease-expired"}}))
        sys.exit(2)
    if verb == "claim":
        lease["token"] = os.urandom(8).hex()
    lease["until"] = 0 if verb == "release" else time.time() + float(flags["ttl"])
    print(json.dumps(lease), file=file)
print(json.dumps({"lease": lease}, indent=2))
