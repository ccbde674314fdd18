// Twelve jobs wait in one named queue, and the worker has a localQueue. Do they run one at a time?
// Usage: node named-queue.mjs URL, of a throwaway database.
import { setTimeout as sleep } from "node:timers/promises";
import { makeWorkerUtils, run } from "graphile-worker";

const database = { connectionString: process.argv[2], schema: `named_queue_${process.pid}` };
const utils = await makeWorkerUtils(database);
await utils.migrate();
let unfinished = 12;
for (let job = 0; job < unfinished; job++) await utils.addJob("work", {}, { queueName: "serial" });
await utils.release();

let running = 0;
let most = 0;
async function work() {
  most = Math.max(most, ++running);
  await sleep(200);
  running--;
  unfinished--;
}
const runner = await run({ ...database, concurrency: 4, pollInterval: 100, preset: { worker: { localQueue: { size: 4 } } }, taskList: { work } });
while (unfinished > 0) await sleep(100);
await runner.stop();
console.log(most > 1 ? "REPRODUCED:" : "not reproduced:", `at most ${most} jobs of one named queue ran at once`);
