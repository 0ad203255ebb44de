import * as fc from "fast-check";
import { afterAll, beforeEach, describe, expect, it } from "vitest";
import { hasTools, startSandbox } from "../sandbox/index.ts";
import {
  bindClaim,
  CLAIM_RULES,
  createClaim,
  FROZEN,
  refusePinOnFrozenNodes,
  holdersIn,
  nextSecond,
  PIN,
  pinned,
  watchHolders,
  ZONE,
  ZONES,
} from "./support/pinning.ts";

const sandbox = await startSandbox();
const { kube, fleet, proxy, cluster } = sandbox;
beforeEach(() => sandbox.reset());
afterAll(() => sandbox.stop());

const PODS = "/api/v1/namespaces/default/pods";

/** Creates a pod that needs the pin and the claim, and gives the node that the scheduler picks. */
async function schedule(name) {
  await kube.create(PODS, {
    metadata: { name },
    spec: {
      nodeSelector: { [PIN]: "true" },
      containers: [{ name: "database", image: "database" }],
      volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data" } }],
    },
  });
  const nodeName = async () => (await kube.get(`${PODS}/${name}`)).spec.nodeName;
  await expect.poll(nodeName).toBeDefined();
  return nodeName();
}

describe.skipIf(!(await hasTools("kube-scheduler")))("a rolling upgrade of 30 nodes", () => {
  it("moves each label once, never has too many holders, and the drained pod follows", async () => {
    const CANARY = "example.com/canary";
    await cluster.startScheduler();
    await createClaim(sandbox, "data");
    await bindClaim(sandbox, "data", ZONES[1]);
    const inTurn = (index) => ({ zone: ZONES[index % 3] });
    const old = await fleet.joinMany(30, inTurn);
    const [database, canaries] = [await watchHolders(sandbox), await watchHolders(sandbox, CANARY)];
    const pins = [
      { name: PIN, zone_of_claim: "default/data" },
      { name: CANARY, count: 3, spread: ZONE },
    ];
    const { kubeconfig } = await sandbox.serviceAccount({ rules: CLAIM_RULES });
    await sandbox.start([], { config: { pins }, kubeconfig });
    const first = await schedule("before");
    await expect.poll(() => canaries.moves).toHaveLength(3);

    // As EKS does it: a new node in each zone, then the old ones are drained and replaced in turn.
    await nextSecond();
    const fresh = await fleet.joinMany(3, inTurn);
    let second;
    for (const machine of old) {
      await fleet.cordon(machine.name);
      if (machine.name === first) {
        await kube.delete(`${PODS}/before`);
        second = await schedule("after");
      }
      await fleet.leave(machine);
      if (fresh.length < 30) fresh.push(await fleet.join({ zone: machine.spec.zone }));
    }

    expect(fresh.find(({ name }) => name === second).spec.zone).toBe(ZONES[1]);
    await expect.poll(() => database.moves).toEqual([`+${first}`, `-${first}`, `+${second}`]);
    await expect.poll(() => canaries.moves).toHaveLength(9);
    const zones = (await kube.nodes(CANARY)).map(({ metadata }) => metadata.labels[ZONE]);
    expect(zones.sort()).toEqual(ZONES);
    expect([database.most, canaries.most]).toEqual([1, 3]);
  });
});

describe.skipIf(!(await hasTools("kube-scheduler", "kube-controller-manager")))(
  "a StatefulSet",
  () => {
    const SETS = "/apis/apps/v1/namespaces/default/statefulsets";
    const CLAIM = "/api/v1/namespaces/default/persistentvolumeclaims/data-db-0";
    const pod = () => kube.get(`${PODS}/db-0`).catch(() => undefined);

    it("starts on a new claim, and follows the pin past tainted and unwritable nodes", async ({
      onTestFinished,
    }) => {
      await Promise.all([
        cluster.startScheduler(),
        cluster.startControllerManager([
          "statefulset-controller",
          "persistentvolume-binder-controller",
        ]),
        refusePinOnFrozenNodes(sandbox),
      ]);
      onTestFinished(async () => {
        await cluster.controllerManager.stop("SIGKILL");
        await kube.delete(SETS);
      });
      await kube.create("/apis/storage.k8s.io/v1/storageclasses", {
        metadata: { name: "gp3" },
        provisioner: "ebs.csi.aws.com",
        volumeBindingMode: "WaitForFirstConsumer",
      });
      await fleet.joinMany(3, (index) => ({ zone: ZONES[index] }));
      const log = await watchHolders(sandbox);
      const { kubeconfig } = await sandbox.serviceAccount({ rules: CLAIM_RULES });
      const config = {
        pins: [{ name: PIN, zone_of_claim: "default/data-db-0" }],
        taints: [
          { name: "gpu", effect: "NoSchedule", when: 'instance.InstanceType == "g5.xlarge"' },
        ],
      };
      await sandbox.start([], { config, kubeconfig });
      const labels = { app: "db" };
      const storage = { accessModes: ["ReadWriteOnce"], storageClassName: "gp3" };
      await kube.create(SETS, {
        metadata: { name: "db" },
        spec: {
          selector: { matchLabels: labels },
          template: {
            metadata: { labels },
            spec: {
              nodeSelector: { [PIN]: "true" },
              terminationGracePeriodSeconds: 0,
              containers: [{ name: "db", image: "db" }],
            },
          },
          volumeClaimTemplates: [
            {
              metadata: { name: "data" },
              spec: { ...storage, resources: { requests: { storage: "1Gi" } } },
            },
          ],
        },
      });

      // Plays the CSI driver, which makes the volume in the zone of the node that the scheduler chose.
      const selected = async () =>
        (await kube.get(CLAIM).catch(() => undefined))?.metadata.annotations?.[
          "volume.kubernetes.io/selected-node"
        ];
      await expect.poll(selected, { timeout: 60_000 }).toBeDefined();
      const first = await selected();
      const zone = (await kube.node(first)).metadata.labels[ZONE];
      const matchExpressions = [{ key: ZONE, operator: "In", values: [zone] }];
      await kube.create("/api/v1/persistentvolumes", {
        metadata: { name: "db" },
        spec: {
          ...storage,
          capacity: { storage: "1Gi" },
          csi: { driver: "ebs.csi.aws.com", volumeHandle: "vol-db" },
          claimRef: {
            namespace: "default",
            name: "data-db-0",
            uid: (await kube.get(CLAIM)).metadata.uid,
          },
          nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions }] } },
        },
      });
      const runsOn = (name) =>
        expect.poll(async () => (await pod())?.spec.nodeName, { timeout: 60_000 }).toBe(name);
      const drain = async (name) => {
        await fleet.cordon(name);
        await kube.delete(`${PODS}/db-0`);
      };
      await runsOn(first);

      const second = await fleet.join({ zone });
      await nextSecond();
      await fleet.join({ zone, labels: { [FROZEN]: "true" } });
      const gpu = await fleet.join({ zone, type: "g5.xlarge" });
      await drain(first);
      await runsOn(second.name);

      // Now no usable node is left in the zone until the replacement joins.
      await drain(second.name);
      await expect.poll(() => holdersIn(sandbox)).toEqual([gpu.name]);
      const third = await fleet.join({ zone });
      await runsOn(third.name);
      const gained = log.moves.filter((move) => move.startsWith("+"));
      expect(gained).toEqual([first, second.name, gpu.name, third.name].map((name) => `+${name}`));
      expect(log.most).toBe(1);
    }, 180_000);
  },
);

it("never has too many holders over random joins, cordons, failures and restarts", async () => {
  const count = 3;
  const options = pinned({ count, spread: ZONE, not_ready_grace: "0s" });
  const live = await fleet.joinMany(6, (index) => ({ zone: ZONES[index % 3] }));
  const log = await watchHolders(sandbox);
  let program = await sandbox.start([], options);
  const fault = (rest) => () => proxy.inject({ match: { verb: "patch" }, times: 1, ...rest });
  const join = async (_, pick) => live.push(await fleet.join({ zone: ZONES[pick % 3] }));
  const events = [
    join,
    join,
    ({ name }) => fleet.cordon(name),
    ({ name }) => fleet.cordon(name),
    ({ name }) => fleet.setReady(name, false),
    ({ name }) => fleet.heartbeat(name),
    (machine) => live.length > count && fleet.leave(live.splice(live.indexOf(machine), 1)[0]),
    (_, pick) => fleet.uncordon(live[pick % live.length].name),
    (_, pick) => fleet.setReady(live[pick % live.length].name, true),
    fault({ kind: "drop-reply" }),
    fault({ kind: "status", status: 500 }),
    () => proxy.expireWatches(),
  ];
  const eligible = async (selector) =>
    (await kube.nodes(selector)).filter(({ spec }) => !spec.unschedulable && !spec.taints).length;
  const settle = () =>
    expect.poll(async () => Math.min(count, await eligible("")) - (await eligible(PIN))).toBe(0);

  const step = fc.tuple(fc.noBias(fc.nat(events.length - 1)), fc.noBias(fc.nat(999)));
  const steps = await fc.sample(step, { seed: 4, numRuns: 120 });
  for (const [index, [event, pick]] of steps.entries()) {
    // Trouble goes to a holder, since that is what makes a pin move.
    const holders = await holdersIn(sandbox);
    const target = live.find(({ name }) => name === holders[pick % holders.length]) ?? live[0];
    await events[event](target, pick);
    if (index % 30 === 14) {
      await program.stop("SIGKILL");
      program = await sandbox.start([], options);
    } else if (index % 10 === 9) await settle();
  }
  expect(log.most).toBe(count);
  expect(log.moves.length).toBeGreaterThan(20);
});
