import { readFileSync } from "node:fs";
import { request } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { parse } from "yaml";
import { concurrently, freePort, servingCertificate, type Machine } from "../../sandbox/index.ts";
import { CHART } from "../../scripts/manifests.ts";
import { MAX_BODY_BYTES } from "../../src/webhook/review.ts";
import { figure } from "../figures.ts";
import type { Workload } from "../rig.ts";
import { ORIGINAL } from "../scenarios.ts";
import { anonymousMiB, peakRssMiB } from "../usage.ts";

const AT_ONCE = 256;
const WAVES = 4;
/** Long enough for the controller to notice that it is idle, and give memory back. */
const REST_MS = 45_000;

/** A review just under the limit. Many short labels take more memory than one long value does. */
function largestReview({ manifest }: Machine): string {
  const count = Math.floor((MAX_BODY_BYTES - JSON.stringify(manifest).length - 200) / 12);
  const labels = Object.fromEntries(
    Array.from({ length: count }, (_, n) => [`l${10_000 + n}`, ""]),
  );
  const object = { ...manifest, metadata: { ...manifest.metadata, labels } };
  return JSON.stringify({
    request: { uid: "1", operation: "CREATE", kind: { kind: "Node" }, object },
  });
}

/** Whether the webhook answered with a review. */
function send(port: number, ca: string, body: Buffer): Promise<boolean> {
  return new Promise((resolve) => {
    request({ host: "127.0.0.1", port, ca, path: "/mutate", method: "POST" })
      .on("response", (response) => resolve(response.resume().statusCode === 200))
      .on("error", () => resolve(false))
      .end(body);
  });
}

export const webhookFlood: Workload = {
  about: `${AT_ONCE} of the largest admission reviews at once, ${WAVES} times over`,
  nodes: 100,
  async prepare(rig, nodes) {
    await rig.load(ORIGINAL, nodes);
    const body = Buffer.from(largestReview(rig.sandbox.fleet.launch(ORIGINAL.machine(nodes))));
    const { resources } = parse(readFileSync(`${CHART}/values.yaml`, "utf8"));
    const { cert, key } = await servingCertificate();
    return async () => {
      await rig.populate();
      const port = await freePort();
      const args = ["run", `--webhook-address=127.0.0.1:${port}`, "--webhook-cert-dir=."];
      const { labeler } = await rig.settle(args, { files: { "tls.crt": cert, "tls.key": key } });
      await sleep(REST_MS);
      const before = anonymousMiB(labeler.pid);
      const reviews = Array.from({ length: AT_ONCE * WAVES }, () => body);
      const answered = await concurrently(reviews, AT_ONCE, (each) => send(port, cert, each));
      await sleep(REST_MS);
      const after = anonymousMiB(labeler.pid);
      if (!(await send(port, cert, body))) throw new Error("the webhook no longer answers");
      return [
        figure("reviews served, the rest refused", answered.filter(Boolean).length),
        figure("peak RSS", peakRssMiB(labeler.pid), "MiB", parseInt(resources.limits.memory)),
        figure("anonymous memory before", before, "MiB"),
        figure(`anonymous memory ${REST_MS / 1000} s after`, after, "MiB", before + 10),
      ];
    };
  },
};
