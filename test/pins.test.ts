import { readFileSync } from "node:fs";
import { afterAll, beforeEach, describe, expect, it } from "vitest";
import { freePort, startSandbox } from "../sandbox/index.ts";
import {
  bindClaim,
  CLAIM_RULES,
  createClaim,
  holdersIn,
  isPinWrite,
  pinScenes,
  nextSecond,
  PIN,
  pinned,
  watchHolders,
  ZONE,
  ZONES,
} from "./support/pinning.ts";
import { GATE } from "./support/planning.ts";

const sandbox = await startSandbox();
const { kube, fleet, aws, proxy } = sandbox;
const { kubeconfig } = await sandbox.serviceAccount({ rules: CLAIM_RULES });
beforeEach(() => sandbox.reset());
afterAll(() => sandbox.stop());

const RECORD = "eks-node-labeler/managed";
const SHORT = "a pin is short of holders";
const [A, B, C] = ZONES;
const { holders, heldBy, recordOf, staysWith, holderAndSpare } = pinScenes(sandbox);

describe("the choice of holders", () => {
  it("passes over every node that is not eligible", async () => {
    const eligible = await fleet.join();
    const tainted = (key) => ({ taints: [{ key, effect: "NoSchedule" }] });
    const gated = fleet.launch({ taints: [GATE] });
    aws.inject({ kind: "invisible", ids: [gated.instanceId] });
    await fleet.register(gated);
    await fleet.cordon((await fleet.join()).name);
    for (const spec of [
      { nodeGroup: "others" },
      { ready: false },
      { providerID: "aws:///us-east-1a/0123abcd/fargate-ip-10-0-0-1.ec2.internal" },
      tainted("ToBeDeletedByClusterAutoscaler"),
      tainted("karpenter.sh/disrupted"),
      tainted("node.cloudprovider.kubernetes.io/uninitialized"),
    ])
      await fleet.join(spec);

    const program = await sandbox.start([], pinned({ count: 9 }));
    expect(await program.waitForLog(SHORT)).toMatchObject({ pin: PIN, shortfall: 8 });
    await heldBy(eligible);
  });

  it("takes the newest node, and keeps it against newcomers, heartbeats and restarts", async () => {
    await fleet.joinMany(3);
    await nextSecond();
    const newest = await fleet.join();
    const program = await sandbox.start([], pinned());
    await heldBy(newest);
    const log = await watchHolders(sandbox);
    await nextSecond();
    await fleet.join();
    await fleet.heartbeat(newest.name);
    await staysWith(newest);
    await program.stop();
    await sandbox.start([], pinned());
    await staysWith(newest);
    expect(log.moves).toEqual([]);
  });

  it("spreads three holders over three zones, alike on each run", async () => {
    await fleet.joinMany(9, (index) => ({ zone: ZONES[index % 3] }));
    const options = pinned({ count: 3, spread: ZONE });
    const planned = JSON.parse((await sandbox.run(["plan", "-o", "json"], options)).stdout);
    for (let run = 0; run < 2; run++) {
      expect((await sandbox.run(["run", "--once"], options)).code).toBe(0);
      const nodes = await kube.nodes(PIN);
      expect(nodes.map(({ metadata }) => metadata.labels[ZONE]).sort()).toEqual(ZONES);
      expect(await holders()).toEqual(planned.pins[0].holders.sort());
      for (const { metadata } of nodes) {
        const stripped = { labels: { [PIN]: null }, annotations: { [RECORD]: null } };
        await kube.patchNode(metadata.name, { metadata: stripped });
      }
    }
  });

  it("adopts a node labelled by hand, and takes the label from a surplus one", async () => {
    const byHand = await fleet.join({ labels: { [PIN]: "true" } });
    await nextSecond();
    const newer = await fleet.join();
    await sandbox.start([], pinned());
    await expect.poll(() => recordOf(byHand)).toContain(PIN);
    for (const value of ["true", "other"]) {
      await fleet.label(newer.name, { [PIN]: value });
      await heldBy(byHand);
    }
  });

  it("puts a stripped label back on its holder, not on a newer node", async () => {
    const { holder, log } = await holderAndSpare();
    await nextSecond();
    await fleet.join();
    await fleet.label(holder.name, { [PIN]: null });
    await expect.poll(() => log.moves).toEqual([`-${holder.name}`, `+${holder.name}`]);
  });

  it("clears a record that claims the pin without the label", async () => {
    const { holder, spare } = await holderAndSpare();
    const annotations = { [RECORD]: JSON.stringify({ v: 1, pins: [PIN] }) };
    await kube.patchNode(spare.name, { metadata: { annotations } });
    await expect.poll(() => recordOf(spare)).not.toContain(PIN);
    await heldBy(holder);
  });

  it("selects on a label that a rule writes", async () => {
    const onDemand = await fleet.join();
    await nextSecond();
    await fleet.joinMany(3, { spot: true });
    const log = await watchHolders(sandbox);
    await sandbox.start([], pinned({ selector: "eks.amazonaws.com/capacityType!=SPOT" }));
    await expect.poll(() => log.moves).toEqual([`+${onDemand.name}`]);
  });

  it("lets no entry and no tag set the key", async () => {
    const entry = await sandbox.run(
      ["validate"],
      pinned({}, { labels: [{ name: PIN, value: "x" }] }),
    );
    expect([entry.code, entry.stdout + entry.stderr]).toEqual([
      2,
      expect.stringContaining("belongs to a pin"),
    ]);

    await fleet.join({ nodeGroup: "others", tags: { "aws.eks.node/labels": `${PIN}=true` } });
    const { logs } = await sandbox.run(
      ["run", "--once"],
      pinned({}, { from_tags: { lists: true, allow: [PIN] } }),
    );
    expect(logs).toContainEqual(expect.objectContaining({ key: PIN, reason: "reserved-key" }));
    expect(await holders()).toEqual([]);
  });
});

describe("a move", () => {
  it("follows a cordon, each mark of removal and a deletion, removing before it adds", async () => {
    const taint = (key) => (machine) => fleet.taint(machine.name, { key, effect: "NoSchedule" });
    let holder = await fleet.join();
    await sandbox.start([], pinned());
    await heldBy(holder);
    const log = await watchHolders(sandbox);
    const expected = [];
    for (const retire of [
      (machine) => fleet.cordon(machine.name),
      taint("ToBeDeletedByClusterAutoscaler"),
      taint("karpenter.sh/disrupted"),
      taint("aws-node-termination-handler/spot-itn"),
      (machine) => fleet.label(machine.name, { "eks.amazonaws.com/nodegroup": "others" }),
      (machine) => fleet.leave(machine),
    ]) {
      const successor = await fleet.join();
      await retire(holder);
      expected.push(`-${holder.name}`, `+${successor.name}`);
      await expect.poll(() => log.moves).toEqual(expected);
      holder = successor;
    }
  });

  it("sits out a blip, and follows NotReady past the grace by the clock alone", async () => {
    const { holder, spare, log } = await holderAndSpare(pinned({ not_ready_grace: "1h" }));
    await fleet.setReady(holder.name, false);
    await staysWith(holder);
    await fleet.setReady(holder.name, true);
    await staysWith(holder);

    const graceEnds = Math.ceil(Date.now() / 1000) * 1000 + 2000;
    await fleet.setReady(holder.name, false, new Date(graceEnds - 3_600_000));
    await expect.poll(() => log.moves).toEqual([`-${holder.name}`, `+${spare.name}`]);
    expect(proxy.matching(isPinWrite)[0].time).toBeGreaterThanOrEqual(graceEnds);
  });

  it("stays put when the whole fleet goes NotReady and another node is back first", async () => {
    const { holder, spare, program, log } = await holderAndSpare(pinned({ not_ready_grace: "3s" }));
    for (const { name } of [spare, holder]) await fleet.setReady(name, false, new Date());
    await program.waitForLog(SHORT);
    await fleet.setReady(spare.name, true, new Date(Date.now() + 60_000));
    await staysWith(holder);
    await fleet.setReady(holder.name, true);
    await staysWith(holder);
    expect(log.moves).toEqual([]);
  });

  it("follows the fleet under per and a percentage, and drops no holder for a dip", async () => {
    const [a, b] = [await fleet.join({ zone: A }), await fleet.join({ zone: B })];
    const options = pinned({ count: "50%", per: ZONE });
    const program = await sandbox.start([], options);
    await heldBy(a, b);
    await fleet.joinMany(2, { zone: A });
    await fleet.join({ zone: C });
    await expect.poll(holders).toHaveLength(4);

    const [spare] = await kube.nodes(`!${PIN}`);
    await fleet.cordon(spare.metadata.name);
    // The new zone's holder shows that the pin has been planned since the dip.
    const d = await fleet.join({ zone: "us-east-1d" });
    await expect.poll(holders).toContain(d.name);
    expect(await holders()).toHaveLength(5);

    program.writeConfig(pinned({ count: "49%", per: ZONE }).config);
    await expect.poll(holders).toHaveLength(4);
  });

  it("does not spin on a holder whose clock is years ahead", async () => {
    const { holder, program } = await holderAndSpare();
    await fleet.setReady(holder.name, false, new Date(Date.now() + 1e11));
    await staysWith(holder);
    expect((await program.stop()).stderr).not.toContain("TimeoutOverflowWarning");
  });

  it("waits for a successor, and reports the shortfall meanwhile", async () => {
    const holder = await fleet.join();
    const address = `127.0.0.1:${await freePort()}`;
    const metrics = async () => (await fetch(`http://${address}/metrics`)).text();
    const program = await sandbox.start(["run", "--metrics-address", address], pinned());
    await heldBy(holder);
    await fleet.cordon(holder.name);
    await program.waitForLog(SHORT);
    expect(await metrics()).toContain(`pin_shortfall{pin="${PIN}"} 1`);

    await nextSecond();
    await fleet.join({ nodeGroup: "others", labels: { [PIN]: "true" } });
    await heldBy(holder);
    await heldBy(await fleet.join());
    await expect.poll(metrics).toContain(`pin_shortfall{pin="${PIN}"} 0`);
  });

  it("takes the label, and nothing else, from a holder that leaves node_selector", async () => {
    const options = pinned({}, { node_selector: "!retired" });
    const { holder, spare } = await holderAndSpare(options);
    await fleet.label(holder.name, { retired: "true" });
    await heldBy(spare);
    expect((await kube.node(holder.name)).metadata.labels).toHaveProperty([
      "eks.amazonaws.com/capacityType",
    ]);
  });

  it("follows the config: more holders, another value, fewer, and none once dropped", async () => {
    const { holder, spare, program } = await holderAndSpare();
    program.writeConfig(pinned({ count: 2, value: "blue" }).config);
    await expect.poll(() => kube.nodes(`${PIN}=blue`)).toHaveLength(2);
    program.writeConfig(pinned().config);
    await expect.poll(() => kube.nodes(`${PIN}=true`)).toHaveLength(1);
    expect(await holders()).toHaveLength(1);
    aws.inject({ kind: "error" });
    program.writeConfig({ resync_interval: "5m" });
    await heldBy();
    expect((await recordOf(holder)) + (await recordOf(spare))).not.toContain(PIN);
  });
});

describe("zone_of_claim", () => {
  const following = (claim) => ({ ...pinned({ zone_of_claim: `default/${claim}` }), kubeconfig });

  it("reads each zone key, on the volume and on the node", async () => {
    const keys = [ZONE, "topology.ebs.csi.aws.com/zone", "failure-domain.beta.kubernetes.io/zone"];
    const machines = await fleet.joinMany(3, (index) => ({
      zone: ZONES[index],
      labels: { [ZONE]: null, [keys[index]]: ZONES[index] },
    }));
    const volumes = keys.flatMap((key) =>
      [false, true].flatMap((asLabel) => ZONES.map((zone) => ({ key, asLabel, zone }))),
    );
    const pins = [];
    for (const [index, { zone, ...how }] of volumes.entries()) {
      await createClaim(sandbox, `keys-${index}`);
      await bindClaim(sandbox, `keys-${index}`, zone, how);
      pins.push({ name: `example.com/pin-${index}`, zone_of_claim: `default/keys-${index}` });
    }
    await sandbox.start([], { config: { pins }, kubeconfig });
    for (const [index, { name }] of pins.entries())
      await expect.poll(() => holdersIn(sandbox, name)).toEqual([machines[index % 3].name]);
  });

  it("waits for a missing claim, is placed while it is pending, and then follows its volume", async () => {
    const elsewhere = await fleet.join({ zone: C });
    const log = await watchHolders(sandbox);
    const program = await sandbox.start([], following("late"));
    const reports = (text) =>
      program.waitForLog((line) => line.shortfall === 1 && line.message.includes(text));
    await reports("default/late was not found");
    expect(log.moves).toEqual([]);
    await createClaim(sandbox, "late");
    await heldBy(elsewhere);
    await bindClaim(sandbox, "late", A);
    await reports("0 of 1");
    const inZone = await fleet.join({ zone: A });
    await expect.poll(() => log.moves.slice(1)).toEqual([`-${elsewhere.name}`, `+${inZone.name}`]);

    proxy.inject({ kind: "status", status: 500, match: { resource: "persistentvolumeclaims" } });
    await program.waitForLog("cannot read a pin's claim");
    const successor = await fleet.join({ zone: A });
    await fleet.cordon(inZone.name);
    await heldBy(successor);
  });

  it("keeps the holder and names the cause when it may not read the claim", async () => {
    const holder = await fleet.join({ labels: { [PIN]: "true" } });
    await fleet.join();
    await fleet.cordon(holder.name);
    const { code, stderr } = await sandbox.run(
      ["run", "--once"],
      pinned({ zone_of_claim: "default/x" }),
    );
    expect([code, stderr]).toEqual([2, expect.stringContaining("persistentvolumeclaims")]);
    await heldBy(holder);
  });

  it("asks again in one pass when a reading fails", async () => {
    const inZone = await fleet.join({ zone: B });
    await createClaim(sandbox, "flaky");
    await bindClaim(sandbox, "flaky", B);
    proxy.inject({
      kind: "status",
      status: 503,
      match: { resource: "persistentvolumes" },
      times: 2,
    });
    expect((await sandbox.run(["run", "--once"], following("flaky"))).code).toBe(0);
    await heldBy(inZone);
  });
});

describe("looking before writing", () => {
  it("shows one move in plan, explain and a dry run, and then makes that move", async () => {
    const [holder, spare] = [await fleet.join({ labels: { [PIN]: "true" } }), await fleet.join()];
    await fleet.cordon(holder.name);

    const plan = await sandbox.run(["plan"], pinned());
    expect(plan.code).toBe(1);
    expect(plan.stdout).toMatch(new RegExp(`- label ${PIN} .*${holder.name}`));
    expect(plan.stdout).toMatch(new RegExp(`\\+ label ${PIN}=true .*${spare.name}`));
    const explained = await sandbox.run(["explain", holder.name], pinned());
    expect(explained.stdout).toContain(`it is cordoned; it is held by ${spare.name}`);
    const { logs } = await sandbox.run(["run", "--once", "--dry-run"], pinned());
    expect(logs.filter(({ changes }) => String(changes).includes(PIN))).toMatchObject([
      { msg: "would update node", node: holder.name, changes: [`-label ${PIN}`] },
      { msg: "would update node", node: spare.name, changes: [`+label ${PIN}=true`] },
    ]);
    expect(proxy.writes()).toEqual([]);

    await sandbox.run(["run", "--once"], pinned());
    await heldBy(spare);
    expect((await sandbox.run(["plan"], pinned())).code).toBe(0);
  });

  it("plans the example, and shows what its pins lack", async () => {
    await fleet.joinMany(4, (index) => ({ zone: ZONES[index % 3] }));
    const config = readFileSync(new URL("../examples/pins.yaml", import.meta.url));
    const { stdout } = await sandbox.run(["plan"], { config, kubeconfig });
    expect(stdout).toMatch(/3 nodes +\+ label node-restriction.kubernetes.io\/canary=true/);
    expect(stdout).toContain("the claim default/data was not found; shortfall 1");
  });
});
