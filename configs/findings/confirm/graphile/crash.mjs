// The database becomes unreachable while two jobs run. When the short one ends, does the long one survive?
// Usage: node crash.mjs URL, of a throwaway database.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { run } from "graphile-worker";

// The worker connects through a relay, whose closing is to it what a restart of the server is.
const url = new URL(process.argv[2]);
const server = { host: url.hostname, port: Number(url.port || 5432) };
const outage = new AbortController();
const relay = createServer((near) => {
  const far = connect(server);
  near.pipe(far).pipe(near);
  outage.signal.addEventListener("abort", () => [near, far].forEach((socket) => socket.destroy()));
}).listen({ host: "127.0.0.1", port: 0, signal: outage.signal });
await once(relay, "listening");
url.host = `127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (relay.address()).port}`;

// This only watches: the process ends as it would without it.
let started = 0;
process.on("uncaughtExceptionMonitor", (error, origin) => {
  if (origin === "unhandledRejection" && started === 2) console.log(`REPRODUCED: an unhandled rejection ended the process under a running job: ${error}`);
});

/** @param {unknown} seconds */
async function work(seconds) {
  if (++started === 2) setTimeout(() => outage.abort(), 1000);
  await sleep(Number(seconds) * 1000);
  if (seconds !== 10) return;
  console.log("not reproduced: the long job ran to its end");
  process.exit(0);
}
const runner = await run({ connectionString: url.href, schema: `crash_${process.pid}`, concurrency: 2, taskList: { work } });
// The runner's own promise is handled, so the rejection is one that no caller could catch.
runner.promise.catch(console.error);
await runner.addJob("work", 3);
await runner.addJob("work", 10);
