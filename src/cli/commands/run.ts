import { once } from "node:events";
import type { AddressInfo, Server } from "node:net";
import { setFlagsFromString } from "node:v8";
import { describeCredentials } from "../../aws/credentials.ts";
import { Aws } from "../../aws/lookups.ts";
import { pause, systemClock } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import { releaseMemoryWhenIdle } from "../../base/idle-memory.ts";
import { Log, type Logger } from "../../base/log.ts";
import type { Meter } from "../../base/meter.ts";
import { retryAlways, retryBriefly } from "../../base/retry.ts";
import { VERSION } from "../../base/version.ts";
import { loadConfig, readConfig } from "../../config/load.ts";
import { changedAtOf, watchConfig } from "../../config/watch.ts";
import { AwsLog } from "../../controller/aws-log.ts";
import { Controller } from "../../controller/controller.ts";
import { KubeClient } from "../../kube/client.ts";
import { revisionOf } from "../../kube/config-revision.ts";
import { LeaseElector } from "../../kube/lease.ts";
import { refuseIfRivalLeads, RivalLeads } from "../../kube/rival.ts";
import type { Policy } from "../../model/policy.ts";
import { leaseName } from "../../permissions/rbac.ts";
import type { WebhookOptions } from "../../webhook/server.ts";
import type { Address, GlobalOptions } from "../definitions/options.ts";

interface RunOptions extends GlobalOptions {
  once?: boolean;
  dryRun?: boolean;
  leaderElect?: boolean;
  metricsAddress?: Address;
  webhookAddress?: Address;
  webhookCertDir?: string;
}

const LOOPBACK = /^(localhost|127(\.\d{1,3}){3}|::1)$/;
const TOKEN = /^[\w-]{16,256}$/;
// This is long enough to finish the writes in flight and release the Lease, inside a pod's 30 s of grace.
const STOP_LIMIT_SECONDS = 20;
/** What a controller changes in the flags of scripts/launch.ts, once its code is loaded. */
const CONTROLLER_FLAGS = [
  // It gives its memory back when it is idle, so it can collect less often than a command does.
  "--heap-growing-percent=35",
  // Its work is mostly I/O, so two of V8's three compilers would cost memory and save little CPU.
  "--no-turbofan",
  "--no-sparkplug",
];

export async function run(options: RunOptions): Promise<void> {
  const output = new Log({ lossless: options.once });
  const log = output.logger;
  const stopper = new AbortController();
  for (const signal of ["SIGTERM", "SIGINT"]) {
    process.once(signal, () => {
      log.info({ signal }, "stopping");
      stopper.abort();
    });
  }
  try {
    await Promise.race([serve(options, output, stopper.signal), overdue(stopper.signal)]);
  } catch (error) {
    for (const line of messageOf(error).split("\n")) log.error(line);
    process.exitCode = 2;
  }
  // Left to end by itself, the process would wait for a stalled reader for ever.
  if (!(await output.close(stopper.signal))) process.exit();
}

/** Fails some time after the signal, because a call such as a hanging credential plugin cannot be aborted. */
async function overdue(stop: AbortSignal): Promise<never> {
  await once(stop, "abort");
  await pause(STOP_LIMIT_SECONDS * 1000);
  throw new Error(`a call is still unanswered ${STOP_LIMIT_SECONDS} s after the signal; exiting`);
}

async function serve(options: RunOptions, output: Log, stop: AbortSignal): Promise<void> {
  const log = output.logger;
  const { once: isOnce = false, dryRun = false, metricsAddress, webhookAddress } = options;
  const path = options.config || undefined;
  const webhook = webhookOptions(options);
  const meter = metricsAddress && new (await import("../../controller/metrics.ts")).Metrics(output);
  const text = await readConfig(path);
  const policy = await loadPolicy(path, text, log, meter);
  const kube = await KubeClient.connect(options, meter);
  const awsLog = new AwsLog(log);
  const aws = new Aws({ meter, onResult: (action, failure) => awsLog.record(action, failure) });
  // A dry run takes no Lease: that would be a write, and would unseat a real controller.
  const revision = revisionOf(text, await changedAtOf(path));
  const shared = { kube, log, clock: systemClock };
  const elector =
    options.leaderElect && !dryRun
      ? new LeaseElector(shared, leaseName(policy), revision)
      : undefined;
  const controller = new Controller({
    ...shared,
    policy,
    aws,
    leadership: elector ?? { isLeader: true },
    meter,
    dryRun,
    retries: isOnce ? retryBriefly : retryAlways,
  });
  log.info(
    { version: VERSION, config: path, dryRun, awsCredentials: await describeCredentials() },
    "starting",
  );

  if (webhook && webhookAddress) {
    const { createWebhookServer } = await import("../../webhook/server.ts");
    await listen(
      "webhook",
      await createWebhookServer(controller.context, webhook, stop),
      webhookAddress,
      log,
    );
  }
  if (meter && metricsAddress) {
    const { createStatusServer } = await import("../../controller/status-server.ts");
    meter.observe(controller, () => awsLog.lastGoodRead);
    await listen("metrics", createStatusServer(controller, meter, stop), metricsAddress, log);
  }

  if (!dryRun) {
    const check = { campaigns: elector !== undefined, signal: stop };
    await refuseIfRivalLeads(kube, leaseName(policy), check).catch((error: unknown) => {
      // The controller must outlast an API server that is down at its start.
      if (error instanceof RivalLeads || (isOnce && !stop.aborted)) throw error;
      log.warn({ error: messageOf(error) }, "cannot check whether another controller is running");
    });
  }

  if (isOnce) await runOnce(controller, stop);
  else {
    if (path !== undefined) void followConfig(path, text, controller, elector, stop);
    setFlagsFromString(CONTROLLER_FLAGS.join(" "));
    void releaseMemoryWhenIdle(stop);
    const election = elector?.run(stop, () => controller.becameLeader());
    await controller.run(stop);
    await election;
    await elector?.release();
  }
  log.info("stopped");
}

async function runOnce(controller: Controller, stop: AbortSignal): Promise<void> {
  const undone = [...Map.groupBy(await controller.runOnce(stop), ({ what }) => what)];
  const causes = undone.map(([what, { length }]) => `${what}: ${length}`);
  if (controller.context.isConfigLost) causes.push("the config is lost");
  if (causes.length > 0) throw new Error(`the pass is incomplete: ${causes.join(", ")}`);
  if (controller.reporter.holds.length > 0) process.exitCode = 1;
}

async function loadPolicy(
  path: string | undefined,
  text: string,
  log: Logger,
  meter: Meter | undefined,
  current?: Policy,
): Promise<Policy> {
  const { policy, warnings } = await loadConfig(path, text, true);
  if (current && policy.owner !== current.owner)
    throw new Error("a change of owner needs a restart");
  for (const warning of warnings) log.warn(warning);
  meter?.configLoaded(policy.hasTypos ? "warnings" : "ok");
  return policy;
}

async function followConfig(
  path: string,
  initial: string,
  controller: Controller,
  elector: LeaseElector | undefined,
  stop: AbortSignal,
): Promise<void> {
  const { context } = controller;
  const { log, meter } = context;
  for await (const text of watchConfig(path, initial, stop)) {
    try {
      if (text instanceof Error) throw text;
      const revision = revisionOf(text, await changedAtOf(path));
      controller.reload(await loadPolicy(path, text, log, meter, context.policy));
      if (elector) elector.config = revision;
      log.info({ config: path }, "reloaded the config");
    } catch (error) {
      meter?.configLoaded("error");
      log.error({ error: messageOf(error) }, "keeping the last good config");
    }
  }
}

function webhookOptions({
  webhookAddress,
  webhookCertDir: certDir,
}: RunOptions): WebhookOptions | undefined {
  if (!webhookAddress && certDir === undefined) return undefined;
  if (!webhookAddress || certDir === undefined)
    throw new Error("--webhook-address and --webhook-cert-dir go together");
  const token = process.env.WEBHOOK_TOKEN?.trim() || undefined;
  if (token === undefined && !LOOPBACK.test(webhookAddress.host ?? "")) {
    throw new Error(
      "off loopback the webhook needs a secret in WEBHOOK_TOKEN, or anyone could read instance facts through it",
    );
  }
  if (token !== undefined && !TOKEN.test(token))
    throw new Error('WEBHOOK_TOKEN must be 16 to 256 letters, digits, "-" or "_"');
  return { certDir, token };
}

async function listen(
  what: string,
  server: Server,
  { host, port }: Address,
  log: Logger,
): Promise<void> {
  await once(server.listen(port, host), "listening");
  const { address, port: bound } = server.address() as AddressInfo;
  log.info({ address, port: bound }, `serving ${what}`);
}
