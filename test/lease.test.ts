/** The election's timings, on a real API server and a clock that the test moves. */
import { pino } from "pino";
import { afterAll, afterEach, expect, it } from "vitest";
import { borrowControlPlane, returnControlPlane } from "../sandbox/kube/pool.ts";
import { KubeClient } from "../src/kube/client.ts";
import { revisionOf } from "../src/kube/config-revision.ts";
import { LeaseElector } from "../src/kube/lease.ts";
import { FakeClock } from "./support/fake-clock.ts";

const cluster = await borrowControlPlane();
const kube = await KubeClient.connect({ kubeconfig: cluster.adminKubeconfig });
const [OLD, NEW] = [revisionOf("old", 1_000), revisionOf("new", 2_000)];
afterEach(() => cluster.admin.delete("/apis/coordination.k8s.io/v1/namespaces/default/leases"));
afterAll(() => returnControlPlane(cluster));

/** Each replica has its own clock, so one whose clock stands still is as good as frozen. */
async function replica(config = OLD) {
  const clock = new FakeClock();
  const elector = new LeaseElector(
    { kube, clock, log: pino({ level: "silent" }) },
    "lease",
    config,
  );
  let onPause;
  const after = clock.after.bind(clock);
  clock.after = (ms, callback) => {
    if (ms !== 1_000 && ms !== 2_000) return after(ms, callback);
    onPause();
    return after(ms, () => ((round = new Promise((resolve) => (onPause = resolve))), callback()));
  };
  let round = new Promise((resolve) => (onPause = resolve));
  void elector.run(new AbortController().signal, () => {});
  await round;
  /** How many seconds pass until this replica leads. */
  async function secondsToLead(most = 200) {
    let seconds = 0;
    for (; !elector.isLeader && seconds < most; seconds++)
      await clock.advance(1_000).then(() => round);
    return elector.isLeader ? seconds : "never";
  }
  return { elector, clock, secondsToLead };
}

it("takes over 15 s after the last renewal that it saw, and at once after a release", async () => {
  await replica();
  const [second, third] = [await replica(), await replica()];
  expect(await second.secondsToLead()).toBe(15);
  await second.elector.release();
  expect(await third.secondsToLead()).toBe(1);
});

it("stops leading 10 s after its last renewal, although only the wall clock has moved", async () => {
  const { elector, clock } = await replica();
  clock.jump(9_999);
  expect(elector.isLeader).toBe(true);
  clock.jump(1);
  expect(elector.isLeader).toBe(false);
});

it("waits for the last leader's newer config, and for two minutes at most", async () => {
  await (await replica(NEW)).elector.release();
  const stale = await replica(OLD);
  expect(await stale.secondsToLead(30)).toBe("never");
  stale.elector.config = revisionOf("new", 1_500);
  expect(await stale.secondsToLead()).toBe(1);

  await stale.elector.release();
  expect(await (await replica(OLD)).secondsToLead()).toBe(120);
});

it("does not wait with a config that is newer than the last leader's", async () => {
  await (await replica(OLD)).elector.release();
  expect((await replica(NEW)).elector.isLeader).toBe(true);
});
