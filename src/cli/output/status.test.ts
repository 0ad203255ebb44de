import { expect, it } from "vitest";
import { factsOf, GATE, nodeOf, NOW, policyOf } from "../../../test/support/planning.ts";
import { revisionOf } from "../../kube/config-revision.ts";
import { PAUSED_LABEL } from "../../model/keys.ts";
import { planFleet } from "../../plan/fleet.ts";
import { diagnose, type Findings } from "./diagnosis.ts";
import { renderStatus } from "./status.ts";

const labels = { "eks.amazonaws.com/capacityType": "ON_DEMAND" };
const deployed = (text: string) => ({ text, source: "ConfigMap ns/labeler", namespace: "ns" });
const leaderOf = (text: string, renewedAt = NOW - 1000) => ({
  namespace: "ns",
  lease: "eks-node-labeler",
  holder: "pod-1_a1b2",
  renewedAt,
  expiresAt: renewedAt + 15_000,
  configDigest: revisionOf(text, 0).digest,
});

async function statusOf(text: string, parts: object[], more: Partial<Findings> = {}) {
  const policy = await policyOf(text);
  const surveyed = await Promise.all(
    parts.map(async ({ tags, ...part }, index) => ({
      node: nodeOf({ name: `node-${index}`, labels, ...part }),
      facts: await factsOf(policy, { tags }),
    })),
  );
  const fleet = {
    policy,
    warnings: [],
    plan: planFleet(policy, surveyed, new Map(), NOW),
    refusals: new Map(),
  };
  const diagnosis = diagnose({
    config: deployed(text),
    leader: leaderOf(text),
    fleet,
    now: NOW,
    ...more,
  });
  return {
    kinds: diagnosis.problems.map(({ kind }) => kind),
    screen: renderStatus(diagnosis).join("\n"),
  };
}

it("finds nothing wrong with a settled fleet that has a Fargate node", async () => {
  const { kinds, screen } = await statusOf("gate: {}", [
    {},
    {},
    { providerID: "aws:///a/b/fargate-ip-1" },
  ]);
  expect(kinds).toEqual([]);
  expect(screen).toContain("Nodes   2 settled, 1 skipped");
});

it("gives each hold, gate and shortfall with its remedy, on one screen for 200 nodes", async () => {
  const text = JSON.stringify({
    labels: [{ name: "team", value: "new" }],
    from_tags: { lists: true },
    pins: [{ name: "db", selector: "missing" }],
  });
  const running = { labels: { ...labels, team: "old" } };
  const gated = {
    labels: { ...labels, team: "new" },
    taints: [GATE],
    tags: { "aws.eks.node/taints": "a:NoSchedul" },
  };
  const paused = { labels: { [PAUSED_LABEL]: "true" } };
  const { kinds, screen } = await statusOf(text, [
    ...Array(100).fill(running),
    ...Array(99).fill(gated),
    paused,
  ]);
  expect(kinds).toEqual(["over-budget", "gate-held", "pin-shortfall", "malformed-tag", "paused"]);
  expect(screen).toContain('- { label: "team", until: ');
  expect(screen).toContain("gate-held, 99 nodes: node-100 and 98 more");
  expect(screen.split("\n").length).toBeLessThan(30);
});

it.each([
  ["an expired Lease", { leader: leaderOf("gate: {}", NOW - 16_000) }, ["no-leader"]],
  ["a released Lease", { leader: { ...leaderOf("gate: {}"), holder: "" } }, ["no-leader"]],
  ["no Lease", { leader: "none" }, ["no-leader"]],
  ["a leader with an older config", { leader: leaderOf("{}") }, ["config-not-loaded"]],
  ["a broken config", { fleet: undefined, invalid: "line 1" }, ["config-invalid"]],
])("reports %s", async (_, findings, expected) => {
  expect((await statusOf("gate: {}", [{}], findings)).kinds).toEqual(expected);
});

it("reports a config that was lost, and does not take an unreadable Lease for no leader", async () => {
  const annotations = { "eks-node-labeler/managed": '{"v":1,"labels":["team"]}' };
  const { kinds, screen } = await statusOf(
    "{}",
    [{ labels: { ...labels, team: "a" }, annotations }],
    { leader: "denied" },
  );
  expect(kinds).toEqual(["config-lost"]);
  expect(screen).toContain("Leader  unknown, because you may not list Leases");
});
