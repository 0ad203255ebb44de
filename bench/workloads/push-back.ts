/** A cluster that pushes back: writes that fail slowly, a tight priority level, and a flood of registrations. */
import { setTimeout as sleep } from "node:timers/promises";
import { concurrently, KubeError, METADATA_ONLY, NODES } from "../../sandbox/index.ts";
import {
  POLICED_LABEL,
  refusal,
  startSiteWebhook,
  tightenPriority,
  untilConsulted,
} from "../../sandbox/kube/push-back.ts";
import { GATE } from "../../test/support/webhook.ts";
import { figure, median } from "../figures.ts";
import { WRITES_IN_FLIGHT, type Workload } from "../rig.ts";
import { ORIGINAL, type Scenario } from "../scenarios.ts";
import { anonymousMiB, peakRssMiB } from "../usage.ts";
import { timeJoins } from "./join.ts";

const REFUSAL_MS = 9_000;
const JOINERS = 12;
const REGISTERED_AT_ONCE = 100;

export const slowFailures: Workload = {
  about: "healthy nodes join, a second apart, while a webhook refuses gated ones after 9 s",
  nodes: 1000,
  async prepare(rig, nodes) {
    const scenario: Scenario = {
      ...ORIGINAL,
      machine: (n) => {
        const spec = { ...ORIGINAL.machine(n), taints: [GATE] };
        return n < nodes ? { ...spec, labels: { ...spec.labels, [POLICED_LABEL]: "" } } : spec;
      },
    };
    await rig.load(scenario, nodes + JOINERS);
    return async () => {
      await rig.populate(rig.machines.slice(0, nodes));
      const webhook = await startSiteWebhook(rig.sandbox.kube);
      await untilConsulted(webhook, rig.account.client, rig.machines[0]?.name ?? "");
      webhook.decide = () => sleep(REFUSAL_MS, refusal(422, "refused by the site"));
      const labeler = await rig.spawn().ready();
      const delays = await timeJoins(rig, labeler, rig.machines.slice(nodes), 1);
      await webhook.stop();
      return [
        figure("until labelled, median", median(delays), "ms"),
        figure("until labelled, slowest", Math.max(...delays), "ms", 1000),
      ];
    };
  },
};

export const tightPriority: Workload = {
  about:
    "a start under a priority level of one share, against a plain client that patches two at a time",
  nodes: 1500,
  async prepare(rig, nodes) {
    await rig.load(
      { ...ORIGINAL, machine: (n) => ({ ...ORIGINAL.machine(n), bytes: 2000 }) },
      nodes,
    );
    return async () => {
      await rig.populate();
      const priority = await tightenPriority(rig.sandbox.kube);
      await sleep(2_000);
      const start = performance.now();
      await concurrently(rig.machines, 2, async ({ name }) => {
        for (;;) {
          try {
            return await rig.account.client.patchNode(name, {
              metadata: { labels: { plain: "client" } },
            });
          } catch (error) {
            if (!(error instanceof KubeError && error.status === 429)) throw error;
            await sleep(20);
          }
        }
      });
      const plainMs = performance.now() - start;
      const { ms } = await rig.settle();
      await priority.lift();
      return [
        figure("until every node is labelled", ms, "ms"),
        figure("the plain client", plainMs, "ms"),
        figure("ratio", ms / plainMs, "×", 3),
      ];
    };
  },
};

export const inventedRegions: Workload = {
  about: "nodes register and leave, each in a region of its own invention",
  nodes: 50_000,
  async prepare(rig, registrations) {
    await rig.load(ORIGINAL, 101);
    const kube = rig.sandbox.kube.with(METADATA_ONLY);
    const letters = (n: number): string =>
      n.toString(26).replace(/\d/g, (digit) => "qrstuvwxyz".charAt(Number(digit)));
    return async () => {
      await rig.populate(rig.machines.slice(0, 100));
      const { labeler } = await rig.settle();
      const before = anonymousMiB(labeler.pid);
      rig.sandbox.aws.forgetCalls();
      const start = performance.now();
      for (let first = 0; first < registrations; first += REGISTERED_AT_ONCE) {
        const batch = Array.from({ length: REGISTERED_AT_ONCE }, (_, n) => first + n);
        await concurrently(batch, WRITES_IN_FLIGHT, (n) =>
          kube.create(NODES, {
            metadata: { name: `invented-${n}` },
            spec: { providerID: `aws:///xx-${letters(n)}-1a/i-${n.toString(16)}` },
          }),
        );
        await concurrently(batch, WRITES_IN_FLIGHT, (n) => kube.delete(`${NODES}/invented-${n}`));
      }
      const callsASecond = (rig.sandbox.aws.calls.length * 1000) / (performance.now() - start);
      const [joinMs = NaN] = await timeJoins(rig, labeler, rig.machines.slice(100), 1);
      // V8 returns memory to the system only once the process has been idle for a while.
      await sleep(45_000);
      return [
        figure("peak RSS", peakRssMiB(labeler.pid), "MiB"),
        figure("anonymous memory before", before, "MiB"),
        figure("anonymous memory 45 s after", anonymousMiB(labeler.pid), "MiB"),
        figure("AWS calls a second", callsASecond),
        figure("a real node's join just after", joinMs, "ms"),
      ];
    };
  },
};
