// Graphile Worker under leasesoak. Edit the settings to match production.
import { Logger, makeWorkerUtils, run as runWorker } from "graphile-worker";
import { concurrency, handle, leaseMs, produce, producing, run, safest, url } from "./leasesoak.mjs";

// The settings. By default a job has 25 attempts, and a worker polls every 2 s. No setting
// shortens a lock. At its safest, a job gives up when the shutdown's signal tells it to.
const maxAttempts = 3;
const pollInterval = Math.ceil(leaseMs / 4);
const gracefulShutdownAbortTimeout = safest ? 25_000 : 5000; // SIGKILL follows SIGTERM after 30 s
// Without batching, a job that ends while the database is down crashes the whole worker.
const batchDelay = safest ? 0 : -1;
// LOCAL_QUEUE in the environment is how many jobs a worker fetches at once. It also puts each group
// in a named queue. Run that with no failing jobs, since later jobs pass one that awaits its retry.
const localQueue = { size: Number(process.env.LOCAL_QUEUE ?? -1) };
const features = ["delay", "priority", ...(localQueue.size > 0 ? ["group"] : [])];

// What Graphile Worker promises with them.
const guarantees = {
  // A job stays locked for 4 hours, even if its worker is killed, which is longer than
  // a run waits: https://worker.graphile.org/docs/error-handling
  heartbeats: "automatic",
  recover_within: "never",
  // Every start spends an attempt, and the wait after the nth is e to the n seconds.
  attempts: maxAttempts,
  attempts_count: "mixed",
  backoff: "2.718s",
  max_backoff: `${Math.exp(maxAttempts - 1).toFixed(3)}s`,
};

// Its own logger writes to stdout, which a producer must keep for its replies.
const logger = new Logger(() => (level, message) => level !== "debug" && console.error(level, message));
const database = { connectionString: url, schema: "leasesoak_graphile", logger };

if (producing) {
  const utils = await makeWorkerUtils(database);
  await utils.migrate();
  await produce({ features, guarantees }, async ({ key, delay_ms = 0, priority = 0, group }) => {
    const runAt = new Date(Date.now() + delay_ms);
    const job = await utils.addJob(run, key, { maxAttempts, runAt, priority: -priority, queueName: group });
    return job.id;
  });
} else {
  // It handles SIGTERM itself.
  const runner = await runWorker({
    ...database,
    concurrency,
    pollInterval,
    gracefulShutdownAbortTimeout,
    preset: { worker: { completeJobBatchDelay: batchDelay, failJobBatchDelay: batchDelay, localQueue } },
    taskList: { [run]: (key, helpers) => handle(String(key), safest ? helpers.abortSignal : undefined) },
  });
  await runner.promise;
}
