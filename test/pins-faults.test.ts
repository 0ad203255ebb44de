import { afterAll, beforeEach, describe, expect, it } from "vitest";
import { freePort, startSandbox } from "../sandbox/index.ts";
import {
  catchUp,
  FROZEN,
  isPinWrite,
  nextSecond,
  PIN,
  pinned,
  pinScenes,
  watchHolders,
  ZONE,
  ZONES,
} from "./support/pinning.ts";

const sandbox = await startSandbox();
const { kube, fleet, aws, proxy } = sandbox;
const { holders, heldBy, recordOf, holderAndSpare } = pinScenes(sandbox);
beforeEach(() => sandbox.reset());
afterAll(() => sandbox.stop());

const pinWriteTo = (machine) => (request) => isPinWrite(request) && request.name === machine.name;

describe("a pin under faults", () => {
  it("finishes a move after dying between the removal and the addition", async () => {
    const { holder, spare, program, log } = await holderAndSpare();
    const addition = proxy.inject({ kind: "drop", match: pinWriteTo(spare) });
    await fleet.cordon(holder.name);
    await addition.hit;
    await program.stop("SIGKILL");
    addition.lift();
    expect(await holders()).toEqual([]);
    await sandbox.start([], pinned());
    await expect.poll(() => log.moves).toEqual([`-${holder.name}`, `+${spare.name}`]);
  });

  it("adds nothing while the removal fails", async () => {
    const { holder, spare, log } = await holderAndSpare();
    const removal = proxy.inject({ kind: "status", status: 500, match: pinWriteTo(holder) });
    await fleet.cordon(holder.name);
    await expect.poll(() => removal.hits).toBeGreaterThan(2);
    expect(proxy.matching(pinWriteTo(spare))).toEqual([]);
    removal.lift();
    await expect.poll(() => log.moves).toEqual([`-${holder.name}`, `+${spare.name}`]);
  });

  it("passes over a successor whose webhook is down, although that is a 500", async () => {
    const { holder, spare, log } = await holderAndSpare();
    await nextSecond();
    const refuser = await fleet.join({ labels: { [FROZEN]: "true" } });
    await catchUp(sandbox);
    await kube.create("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations", {
      metadata: { name: "down" },
      webhooks: [
        {
          name: "down.example.com",
          clientConfig: { url: `https://127.0.0.1:${await freePort()}/` },
          objectSelector: { matchLabels: { [FROZEN]: "true" } },
          rules: [
            { apiGroups: [""], apiVersions: ["v1"], operations: ["UPDATE"], resources: ["nodes"] },
          ],
          sideEffects: "None",
          admissionReviewVersions: ["v1"],
        },
      ],
    });
    await expect
      .poll(() => fleet.label(refuser.name, { a: "b" }).then(String, String))
      .toContain("failed calling");
    await fleet.cordon(holder.name);
    await expect.poll(() => log.moves).toEqual([`-${holder.name}`, `+${spare.name}`]);
    expect(proxy.matching(pinWriteTo(refuser))).toMatchObject([{ status: 500 }]);
  });

  it("counts only real holders, raises an Event, and lands once any node can take it", async () => {
    const refuser = await fleet.join();
    proxy.inject({ kind: "status", status: 403, match: pinWriteTo(refuser) });
    const address = `127.0.0.1:${await freePort()}`;
    const metrics = async () => (await fetch(`http://${address}/metrics`)).text();
    const rules = [
      { apiGroups: [""], resources: ["nodes"], verbs: ["get", "list", "watch", "patch"] },
      { apiGroups: [""], resources: ["events"], verbs: ["create"] },
    ];
    const { kubeconfig } = await sandbox.serviceAccount({ rules });
    await sandbox.start(["run", "--metrics-address", address], { ...pinned(), kubeconfig });
    await expect.poll(metrics).toContain(`pin_shortfall{pin="${PIN}"} 1`);
    await expect
      .poll(() => kube.list("/api/v1/namespaces/default/events"))
      .toMatchObject([{ reason: "PinShortfall", message: expect.stringContaining("HTTP 403") }]);

    await heldBy(await fleet.join());
    await expect.poll(metrics).toContain(`pin_shortfall{pin="${PIN}"} 0`);
  });

  it("moves in one zone while another zone's holder refuses to give the label up", async () => {
    const [stuck, free] = await fleet.joinMany(2, (index) => ({ zone: ZONES[index] }));
    await sandbox.start([], pinned({ per: ZONE }));
    await heldBy(stuck, free);
    const [, successor] = await fleet.joinMany(2, (index) => ({ zone: ZONES[index] }));
    const log = await watchHolders(sandbox);
    const refusal = proxy.inject({ kind: "status", status: 403, match: pinWriteTo(stuck) });
    await fleet.cordon(stuck.name);
    await refusal.hit;
    await fleet.cordon(free.name);
    await expect.poll(() => log.moves).toEqual([`-${free.name}`, `+${successor.name}`]);
  });

  it("makes no second holder when an addition's reply is lost and a newer node appears", async () => {
    const { holder, spare, log } = await holderAndSpare();
    await nextSecond();
    const newer = await fleet.join({ ready: false });
    const removal = proxy.hold(pinWriteTo(holder));
    await fleet.cordon(holder.name);
    await removal.hit;
    await fleet.setReady(newer.name, true);
    await catchUp(sandbox);
    // With the watch mute too, only asking again can tell that the addition landed.
    proxy.silenceWatches();
    proxy.inject({ kind: "drop-reply", match: pinWriteTo(spare), times: 1 });
    removal.lift();
    await expect.poll(() => proxy.matching({ verb: "get", name: spare.name })).not.toEqual([]);
    proxy.dropConnections();
    await catchUp(sandbox);
    expect(log.moves).toEqual([`-${holder.name}`, `+${spare.name}`]);
  });

  it("chooses again when the successor is cordoned under the addition", async () => {
    const { holder, spare, log } = await holderAndSpare();
    const addition = proxy.hold(pinWriteTo(spare));
    await fleet.cordon(holder.name);
    await addition.hit;
    await fleet.cordon(spare.name);
    const third = await fleet.join();
    addition.lift();
    await expect.poll(() => log.moves).toEqual([`-${holder.name}`, `+${third.name}`]);
  });

  it("drops its addition when someone labels another node during the removal", async () => {
    const { holder, spare, log } = await holderAndSpare();
    const removal = proxy.hold(pinWriteTo(holder));
    await fleet.cordon(holder.name);
    await removal.hit;
    const byHand = await fleet.join();
    await fleet.label(byHand.name, { [PIN]: "true" });
    await catchUp(sandbox);
    removal.lift();
    await expect.poll(() => recordOf(byHand)).toContain(PIN);
    expect(log.moves).not.toContain(`+${spare.name}`);
  });

  it.each(["error", "hang"])("places and moves a pin while AWS calls end in: %s", async (kind) => {
    aws.inject({ kind });
    const holder = await fleet.join();
    await sandbox.start([], pinned());
    await heldBy(holder);
    const spare = await fleet.join();
    await fleet.cordon(holder.name);
    await heldBy(spare);
  });

  it("prefers a node whose labels are known to one that AWS has not described", async () => {
    const selector = "eks.amazonaws.com/nodegroup=workers,eks.amazonaws.com/capacityType!=SPOT";
    const { holder, spare, program, log } = await holderAndSpare(pinned({ selector }));
    await nextSecond();
    const outage = aws.inject({ kind: "error" });
    await fleet.join({ spot: true });
    await program.waitForLog("an AWS call failed");
    await expect.poll(() => outage.hits).toBeGreaterThan(1);
    await fleet.cordon(holder.name);
    await expect.poll(() => log.moves).toEqual([`-${holder.name}`, `+${spare.name}`]);
  });
});
