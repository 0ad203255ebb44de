/** Each random node is registered twice: once through the webhook, and once for the controller alone. */
import * as fc from "fast-check";
import { afterAll, beforeAll, beforeEach, expect, it, vi } from "vitest";
import { addGroup, hasTools, NODES, startSandbox } from "../sandbox/index.ts";
import { stateOf as flatten } from "../soak/model.ts";
import { render } from "./support/chart.ts";
import {
  consult,
  GATE,
  initialize,
  isConsulted,
  newEndpoint,
  occupyLease,
  REPLICA_RULES,
  spawnWebhook,
  UNINITIALIZED,
} from "./support/webhook.ts";

const SEEDS = Number(process.env.WEBHOOK_SEEDS ?? 5);
const NODES_PER_CONFIG = 30;
const RECORD = "eks-node-labeler/managed";
const ADMISSION = "/apis/admissionregistration.k8s.io/v1";
const ZONE = "topology.kubernetes.io/zone";
const ROLE = "node-role.kubernetes.io/worker";

const sandbox = await startSandbox();
const { kube, fleet, aws } = sandbox;
const { kubeconfig } = await sandbox.serviceAccount({ rules: REPLICA_RULES });
beforeEach(() => sandbox.reset());
afterAll(() => sandbox.stop());

// The chart's admission policy must admit every record that the webhook writes. It refuses most
// records that a kubelet supplies, so those nodes are exempt.
beforeAll(async () => {
  if (!(await hasTools("helm"))) return;
  const [policy, binding] = await render(undefined, "--show-only=templates/admission-policy.yaml");
  const expression = '!object.metadata.name.contains("forged")';
  policy.spec.matchConditions.push({ name: "honest", expression });
  await kube.create(`${ADMISSION}/validatingadmissionpolicies`, policy);
  await kube.create(`${ADMISSION}/validatingadmissionpolicybindings`, binding);
  const node = { metadata: { name: "probe", annotations: { [RECORD]: "" } } };
  const register = () => kube.asKubelet("probe").create(`${NODES}?dryRun=All`, node);
  await vi.waitFor(() => expect(register()).rejects.toThrow(RECORD), { timeout: 30_000 });
});

const oneOf = fc.constantFrom;
const rarely = fc.integer({ min: 0, max: 9 }).map((n) => n === 5);
const some = (item, maxLength) => fc.array(item, { maxLength });
const mapOf = (key, value, maxKeys) =>
  fc.dictionary(key, value, { maxKeys, noNullPrototype: true });

// The pools are small, so that config, tags and node keep meeting on one key.
const plainKey = oneOf("a", "constructor", "example.com/b", "node.kubernetes.io/lifecycle");
const restrictedKey = oneOf(ROLE, "kubernetes.io/role", "x.k8s.io/y", "topology.kubernetes.io/x");
const key = fc.oneof({ arbitrary: plainKey, weight: 4 }, restrictedKey);
const hostileKey = fc.oneof(
  key,
  oneOf("", "__proto__", "a/b/c", "a~1b", "-", "A.com/x", "k".repeat(64), "é", RECORD, GATE.key),
  oneOf("node.kubernetes.io/not-ready", "kubernetes.io/hostname", "example.com/pin"),
);
const plainValue = oneOf("", "x", "y", "007");
const hostileValue = fc.oneof(
  plainValue,
  oneOf("v".repeat(63), "v".repeat(64), "-x-", "a b", "a=b,c", '"}]', "<&>", "日本", "a\nb"),
  fc.string({ unit: "grapheme", maxLength: 8 }),
);
const effect = oneOf("NoSchedule", "NoExecute", "PreferNoSchedule");
const hostileEffect = fc.oneof(effect, effect, oneOf("NO_SCHEDULE", "NoSchedul", ""));

const entry = (name) =>
  fc
    .tuple(
      name,
      fc.oneof(
        fc.record({ value: plainValue }),
        fc.record({
          value: oneOf(
            "instance.Placement.AvailabilityZone",
            "instance.CpuOptions.CoreCount",
            "instance.EbsOptimized",
            "instance.IamInstanceProfile.Arn",
            "instance.spot.SpotPrice",
          ),
        }),
        fc.record({
          expr: oneOf('tags["Team"]', `node.labels["${ZONE}"]`, 'node.labels["a"]', "cluster"),
        }),
      ),
      fc.option(
        oneOf(
          'capacityType == "SPOT"',
          '"Team" in tags',
          `!("${ZONE}" in node.labels)`,
          `node.labels["${ZONE}"] == "us-east-1a"`,
          `!("${ROLE}" in node.labels)`,
          '!node.labels.exists(k, k.startsWith("topology."))',
          '"a" in node.annotations',
        ),
        { nil: undefined, freq: 2 },
      ),
    )
    .map(([name, source, when]) => ({ name, ...source, when }));

const config = fc.record({
  labels: some(entry(key), 5),
  annotations: some(entry(key), 4),
  taints: some(
    fc.tuple(entry(plainKey), effect).map(([rule, effect]) => ({ ...rule, effect })),
    3,
  ),
  eni_config: oneOf(undefined, { annotation: "k8s.amazonaws.com/eniConfig", suffix_label: "a" }),
  from_tags: fc.record({
    lists: oneOf(true, true, false),
    cluster_autoscaler: oneOf(true, true, false),
    group_tags: fc.boolean(),
    prefixes: fc.constant([{ tag: "note/", annotation: "" }]),
    allow: oneOf([], ["node-role.kubernetes.io/*"], ["*"]),
  }),
  ec2_tags: oneOf([], [{ name: "Name", value: "n", resources: ["instance", "volumes"] }]),
  node_selector: oneOf("", "", "", "!unmanaged", `${ZONE}!=us-east-1b`),
});

const TEMPLATE = "k8s.io/cluster-autoscaler/node-template";
const taintText = fc.tuple(hostileValue, hostileEffect).map((parts) => parts.join(":"));
const listOf = (value) =>
  some(fc.tuple(hostileKey, value), 3).map((items) => items.map((item) => item.join("=")).join());
const prefixed = (prefix, value) =>
  fc.tuple(
    hostileKey.map((name) => prefix + name),
    value,
  );
const tags = some(
  fc.oneof(
    fc.tuple(fc.constant("Team"), hostileValue),
    fc.tuple(fc.constant("aws.eks.node/labels"), listOf(hostileValue)),
    fc.tuple(fc.constant("aws.eks.node/taints"), listOf(taintText)),
    prefixed(`${TEMPLATE}/label/`, hostileValue),
    prefixed(`${TEMPLATE}/taint/`, taintText),
    prefixed("note/", hostileValue),
  ),
  5,
).map(Object.fromEntries);

const suppliedRecord = fc.oneof(
  oneOf("{", "null", '{"v":2}', '{"v":1,"labels":[1]}'),
  fc
    .record({
      labels: some(hostileKey, 3),
      annotations: some(hostileKey, 3),
      taints: some(
        fc.tuple(hostileKey, effect).map((parts) => parts.join(":")),
        3,
      ),
      pins: some(plainKey, 1),
    })
    .map((lists) => JSON.stringify({ v: 1, ...lists })),
);

const machine = fc.record({
  spot: fc.boolean(),
  zone: oneOf("us-east-1a", "us-east-1b"),
  tags,
  groupTags: fc.oneof(fc.constant({}), tags),
  labels: mapOf(fc.oneof(plainKey, plainKey, plainKey, fc.constant("unmanaged")), plainValue, 2),
  annotations: mapOf(key, hostileValue, 2),
  record: fc.option(suppliedRecord, { nil: undefined, freq: 2 }),
  fillerKiB: oneOf(0, 0, 0, 0, 0, 0, 0, 0, 223.8, 250),
  taints: fc.uniqueArray(fc.record({ key: plainKey, value: plainValue, effect }), {
    maxLength: 3,
    selector: ({ key, effect }) => `${key}:${effect}`,
  }),
  gates: oneOf([], [GATE], [GATE], [GATE, { ...GATE, effect: "NoExecute" }]),
  cloud: oneOf("initialized", "initialized", "uninitialized"),
  lacksLabels: rarely,
  lacksAnnotations: rarely,
  isImpostor: rarely,
});

function launch(spec, index, way) {
  const group = `group-${index}`;
  addGroup(aws, group);
  aws.setTags(group, spec.groupTags);
  const host = `${way}-${index}${spec.record ? "-forged" : ""}`;
  const isEarly = spec.cloud === "uninitialized";
  const launched = fleet.launch({
    ...spec,
    group,
    bytes: 0,
    instance: { PrivateDnsName: `${host}.ec2.internal` },
    name: spec.isImpostor ? `${host}-impostor` : undefined,
    labels: { ...spec.labels, "kubernetes.io/hostname": null },
    annotations: {
      ...spec.annotations,
      ...(spec.record && { [RECORD]: spec.record }),
      ...(spec.fillerKiB > 0 && { filler: "x".repeat(spec.fillerKiB * 1024) }),
    },
    taints: [...spec.taints, ...spec.gates, ...(isEarly ? [UNINITIALIZED] : [])],
    cloudLabels: !isEarly,
  });
  // Without the uninitialized taint, nothing would tell the controller that labels are to come.
  if (spec.lacksLabels && isEarly) delete launched.manifest.metadata.labels;
  if (spec.lacksAnnotations) delete launched.manifest.metadata.annotations;
  return launched;
}

/** Its length stands for the filler, which would drown a failure's diff. */
function stateOf(node) {
  const state = flatten(node);
  return { ...state, "annotation filler": state["annotation filler"]?.length };
}

const isGated = (state) => `taint ${GATE.key}:NoSchedule` in state;

it.each(Array.from({ length: SEEDS }, (_, index) => index + 1))(
  "rejects no registration, and ends where the controller alone does (seed %i)",
  async (seed) => {
    const [rules] = await fc.sample(fc.noBias(config), { seed, numRuns: 1 });
    const specs = await fc.sample(fc.noBias(machine), { seed, numRuns: NODES_PER_CONFIG });
    const pairs = specs.map((spec, index) => ({
      spec,
      hooked: launch(spec, index, "hooked"),
      plain: launch(spec, index, "plain"),
    }));

    // A standby, so that what a node is born with can be told from what the controller adds.
    await occupyLease(sandbox);
    const endpoint = await newEndpoint();
    const standby = spawnWebhook(sandbox, endpoint, ["--leader-elect"], {
      config: rules,
      kubeconfig,
    });
    await consult(sandbox, endpoint, { condition: '!object.metadata.name.startsWith("plain")' });
    await standby.ready();
    const probe = fleet.launch().manifest;
    await expect.poll(() => isConsulted(sandbox, probe)).toBe(true);

    const register = async ({ name, manifest }) =>
      stateOf(await kube.asKubelet(name).create(NODES, manifest));
    const births = [];
    for (let start = 0; start < pairs.length; start += 5) {
      const wave = pairs.slice(start, start + 5).map(async ({ hooked, plain }) => ({
        born: await register(hooked),
        sent: await register(plain),
      }));
      births.push(...(await Promise.all(wave)));
    }
    await standby.stop("SIGKILL");

    const pass = async () => {
      const { code, logs } = await sandbox.run(["run", "--once"], { config: rules });
      expect(logs.filter(({ level, error }) => level === "error" || error)).toEqual([]);
      expect(code).toBe(0);
    };
    await pass();
    for (const { spec, hooked, plain } of pairs.filter(({ spec }) => spec.cloud !== "initialized"))
      for (const { name } of [hooked, plain]) await initialize(sandbox, name, spec.zone);
    await pass();

    const nodes = new Map((await kube.nodes()).map((node) => [node.metadata.name, node]));
    let patched = 0;
    pairs.forEach(({ spec, hooked, plain }, index) => {
      const { born, sent } = births[index];
      const final = stateOf(nodes.get(hooked.name));
      const context = JSON.stringify({ rules, spec });
      expect(final, context).toEqual(stateOf(nodes.get(plain.name)));

      const touched = Object.keys({ ...sent, ...born }).filter((id) => sent[id] !== born[id]);
      if (touched.length > 0) patched += 1;
      for (const id of touched.filter((id) => id !== `annotation ${RECORD}`))
        expect(born[id], `${id} was decided too early: ${context}`).toBe(final[id]);
      if (isGated(sent) && !isGated(born))
        expect(born, `the gate opened with work left: ${context}`).toEqual(final);
    });
    expect(patched).toBeGreaterThan(0);
  },
);
