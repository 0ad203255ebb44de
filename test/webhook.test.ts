import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { request } from "node:https";
import { connect as connectTcp } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { connect } from "node:tls";
import { afterAll, afterEach, beforeAll, describe, expect, it } from "vitest";
import { freePort, NODES, servingCertificate, startSandbox } from "../sandbox/index.ts";
import {
  consult,
  GATE,
  initialize,
  isConsulted,
  newEndpoint,
  occupyLease,
  REPLICA_RULES,
  spawnWebhook,
  TOKEN,
  UNINITIALIZED,
} from "./support/webhook.ts";

const sandbox = await startSandbox({ notReadyTaint: false });
const { kube, fleet, aws, proxy } = sandbox;
const { kubeconfig } = await sandbox.serviceAccount({ rules: REPLICA_RULES });
afterAll(() => sandbox.stop());

const RECORD = "eks-node-labeler/managed";
const ROLE = "node-role.kubernetes.io/spot";
const DEDICATED = { key: "example.com/dedicated", value: "batch", effect: "NoSchedule" };
const CONFIG = {
  labels: [
    { name: "example.com/image", value: "instance.ImageId" },
    { name: ROLE, value: "", when: 'capacityType == "SPOT"' },
  ],
  annotations: [
    { name: "example.com/owner", value: "platform" },
    {
      name: "example.com/where",
      expr: '"topology.kubernetes.io/zone" in node.labels ? node.labels["topology.kubernetes.io/zone"] : "nowhere"',
    },
  ],
  taints: [{ name: DEDICATED.key, value: DEDICATED.value, effect: DEDICATED.effect }],
  eni_config: { annotation: "k8s.amazonaws.com/eniConfig", suffix_label: "example.com/suffix" },
  from_tags: {
    prefixes: [{ tag: "scheduler/", annotation: "scheduler.alpha.kubernetes.io/" }],
    allow: ["scheduler.alpha.kubernetes.io/*"],
  },
};

let endpoint, program, metricsPort;

async function serve(args = [], { config = CONFIG, ...options } = {}) {
  await sandbox.reset();
  if (args.includes("--leader-elect")) await occupyLease(sandbox);
  [endpoint, metricsPort] = [await newEndpoint(), await freePort()];
  const flags = [...args, "--metrics-address", `127.0.0.1:${metricsPort}`];
  program = await spawnWebhook(sandbox, endpoint, flags, { config, kubeconfig }).ready();
  // Long enough that only the program's own deadline can be what lets a node through.
  await consult(sandbox, endpoint, { timeoutSeconds: 30, ...options });
}

async function untilConsulted() {
  const { manifest } = fleet.launch();
  await program.until("the API server consulted it", () => isConsulted(sandbox, manifest));
}

const launch = (spec) => fleet.launch({ asKubelet: true, taints: [GATE], ...spec });
const admission = (name) =>
  program.waitForLog((line) => line.msg === "admitted node" && line.node === name);
const metrics = async () => (await fetch(`http://127.0.0.1:${metricsPort}/metrics`)).text();
const admissions = async () => (await metrics()).match(/^\w+admissions_total.*/gm) ?? [];

/** A busy machine can miss the deadline, which is no fault, so that registration is made anew. */
async function registerInTime(spec) {
  for (let attempt = 1; ; attempt++) {
    const machine = launch(spec);
    const born = await fleet.register(machine);
    const { outcome } = await admission(machine.name);
    if (outcome !== "deadline" || attempt === 5) return { ...machine, born, outcome };
  }
}

function expectUnchanged(born, { manifest }) {
  expect(born.metadata.labels).toEqual(manifest.metadata.labels);
  expect(born.metadata.annotations).toEqual(manifest.metadata.annotations);
  expect(born.spec.taints).toEqual(manifest.spec.taints);
}

function review({ manifest }, fields = {}) {
  const asked = { uid: "1", operation: "CREATE", kind: { kind: "Node" }, object: manifest };
  return JSON.stringify({ request: { ...asked, ...fields } });
}

async function post(body, { path = `/mutate/${TOKEN}`, method = "POST" } = {}) {
  const { port, cert: ca } = endpoint;
  const outgoing = request({ host: "127.0.0.1", port, ca, path, method, agent: false });
  const [response] = await once(outgoing.on("error", () => {}).end(body), "response");
  return { status: response.statusCode, body: await text(response) };
}

describe("on the leader", () => {
  beforeAll(async () => {
    await serve();
    await untilConsulted();
  });
  afterEach(() => aws.heal());

  const settled = (name) =>
    expect.poll(async () => (await kube.node(name)).spec.taints).toEqual([DEDICATED]);

  it("stores a node with all that it should have, and writes to it no more", async () => {
    const { name, instance, born } = await registerInTime({
      labels: { "example.com/suffix": "b" },
    });
    expect(born.metadata.labels).toMatchObject({
      "example.com/image": instance.ImageId,
      "eks.amazonaws.com/capacityType": "ON_DEMAND",
    });
    expect(born.metadata.annotations).toMatchObject({
      "example.com/owner": "platform",
      "k8s.amazonaws.com/eniConfig": "us-east-1a-b",
    });
    expect(JSON.parse(born.metadata.annotations[RECORD]).labels).toContain("example.com/image");
    expect(born.spec.taints).toEqual([DEDICATED]);

    // Once a later node has had its write, this one has been planned too.
    await settled((await registerInTime({ spot: true })).name);
    expect(proxy.matching({ verb: "patch", name })).toEqual([]);
    expect((await kube.node(name)).metadata.resourceVersion).toBe(born.metadata.resourceVersion);
  });

  it("leaves a label that a kubelet may not set to the controller, and the gate with it", async () => {
    const { name, born } = await registerInTime({ spot: true });
    expect(born.metadata.labels).not.toHaveProperty([ROLE]);
    expect(born.spec.taints).toEqual([GATE, DEDICATED]);
    await settled(name);
    expect((await kube.node(name)).metadata.labels[ROLE]).toBe("");
  });

  it("defers a rule on the zone label until the cloud controller has added it", async () => {
    const { name, born } = await registerInTime({
      cloudLabels: false,
      taints: [GATE, UNINITIALIZED],
    });
    expect(born.metadata.annotations["example.com/owner"]).toBe("platform");
    expect(born.metadata.annotations).not.toHaveProperty(["example.com/where"]);
    expect(born.spec.taints).toEqual([GATE, UNINITIALIZED, DEDICATED]);
    await initialize(sandbox, name, "us-east-1a");
    await settled(name);
    expect((await kube.node(name)).metadata.annotations["example.com/where"]).toBe("us-east-1a");
  });

  it("admits a node with no providerID unchanged, and asks AWS nothing about it", async () => {
    const machine = launch({ providerID: null });
    expectUnchanged(await fleet.register(machine), machine);
    expect((await admission(machine.name)).outcome).toBe("unchanged");
    expect(aws.calls.flatMap(({ ids }) => ids)).not.toContain(machine.instanceId);
  });

  it.each([
    ["fails", { kind: "error" }, /error|deadline/],
    ["throttles", { kind: "throttle" }, /error|deadline/],
    ["denies", { kind: "unauthorized" }, /error|deadline/],
    ["does not know the instance yet", { kind: "invisible" }, /error|deadline/],
    ["hangs", { kind: "hang" }, /deadline/],
  ])("admits a node unchanged while EC2 %s, and labels it later", async (_, fault, outcome) => {
    const machine = launch();
    const injection = aws.inject({ ...fault, ids: [machine.instanceId] });
    expectUnchanged(await fleet.register(machine), machine);
    expect((await admission(machine.name)).outcome).toMatch(outcome);
    injection.lift();
    await settled(machine.name);
  });
});

describe("on a standby", () => {
  beforeAll(async () => {
    await serve(["--leader-elect"]);
    await untilConsulted();
  });
  afterEach(() => aws.heal());

  it("labels a registering node, although it may write nothing", async () => {
    expect((await registerInTime()).born.spec.taints).toEqual([DEDICATED]);
    expect(proxy.writes()).toEqual([]);
  });

  it("says why it left a node unchanged", async () => {
    aws.inject({ kind: "unauthorized" });
    const { name } = await registerInTime();
    expect(await admission(name)).toMatchObject({
      outcome: "error",
      error: expect.stringContaining("DescribeInstances"),
    });
  });

  it("registers a node whose annotations leave no room for the record", async () => {
    const filler = "x".repeat(256 * 1024 - 120);
    const { born, manifest } = await registerInTime({ annotations: { filler } });
    expect(born.metadata.annotations).toEqual(manifest.metadata.annotations);
  });

  it.each(["taints", "preferAvoidPods"])(
    "registers a node whose tag asks for a %s annotation that the API server would refuse",
    async (key) => {
      const { born } = await registerInTime({ tags: { [`scheduler/${key}`]: "not JSON" } });
      expect(born.metadata.annotations).not.toHaveProperty([
        `scheduler.alpha.kubernetes.io/${key}`,
      ]);
    },
  );

  it("does not run rules on a node whose name is still to be generated", async () => {
    const { manifest } = launch();
    const metadata = { ...manifest.metadata, name: undefined, generateName: "node-" };
    expectUnchanged(await kube.create(NODES, { ...manifest, metadata }), { manifest });
  });

  it("answers a dry run in full, and leaves no trace of it", async () => {
    const before = await admissions();
    const { name, manifest } = launch();
    await expect.poll(() => isConsulted(sandbox, manifest)).toBe(true);
    expect(await admissions()).toEqual(before);
    expect(program.stderr).not.toContain(name);
    expect(proxy.writes()).toEqual([]);
  });

  it("gives a caller without the token nothing, calls no AWS API for it, and warns once", async () => {
    const machine = launch();
    const paths = ["/", "/mutate", "/mutate/", `/mutate/${TOKEN}x`, `/mutate?token=${TOKEN}`];
    for (const path of paths)
      expect(await post(review(machine), { path })).toEqual({ status: 404, body: "" });
    await registerInTime();
    expect(aws.calls.flatMap(({ ids }) => ids)).not.toContain(machine.instanceId);
    expect(program.logs.filter(({ status }) => status === 404)).toMatchObject([{ level: "warn" }]);
    expect(program.stderr).not.toContain(TOKEN);
  });

  it("refuses what is not a review, and goes on serving", async () => {
    expect((await post("", { method: "GET" })).status).toBe(405);
    for (const body of ["", "{", "null", "{}", '{"request":{"uid":1}}', "[".repeat(100_000)])
      expect((await post(body)).status).toBe(400);
    const odd = [{ object: null }, { object: {} }, { operation: "UPDATE" }, { kind: null }];
    for (const fields of odd) {
      const { body } = await post(review(launch(), fields));
      expect(JSON.parse(body).response).toEqual({ uid: "1", allowed: true });
    }
  });

  it("refuses a review over 512 KiB, and the API server registers the node all the same", async () => {
    const machine = launch({ bytes: 600 * 1024 });
    expect((await post(review(machine))).status).toBe(413);
    expect(aws.calls.flatMap(({ ids }) => ids)).not.toContain(machine.instanceId);
    expectUnchanged(await fleet.register(machine), machine);
  });

  it("turns large reviews away while others wait for AWS, and still serves an ordinary one", async () => {
    const large = launch({ bytes: 450 * 1024 });
    const hang = aws.inject({ kind: "hang", ids: [large.instanceId] });
    const body = review(large);
    // A refusal closes the connection, perhaps before the client has read it.
    const statusOf = () =>
      post(body).then(
        ({ status }) => status,
        () => 503,
      );
    const statuses = await Promise.all(Array.from({ length: 12 }, statusOf));
    expect(statuses.filter((status) => status === 200)).toHaveLength(4);
    await program.waitForLog(({ status }) => status === 503);
    expect((await post(review(launch()))).status).toBe(200);
    hang.lift();
    await expect.poll(statusOf).toBe(200);
  });

  it("logs a kubelet that keeps registering once, and no more of its name than a node can have", async () => {
    const object = { metadata: { name: "n".repeat(20_000) } };
    for (let count = 0; count < 3; count++) await post(review(launch(), { object }));
    await registerInTime();
    const logged = program.logs.filter(({ node }) => node?.startsWith("nnn"));
    expect(logged.map(({ node }) => node.length)).toEqual([253]);
  });

  it("serves a review that arrives behind many clients that send nothing", async () => {
    const silent = Array.from({ length: 50 }, () => connectTcp(endpoint.port, "127.0.0.1"));
    await Promise.all(silent.map((socket) => once(socket, "connect")));
    expect((await post(review(launch()))).status).toBe(200);
    for (const socket of silent) socket.resetAndDestroy();
    expect((await post(review(launch()))).status).toBe(200);
  });

  it("hangs up on a client that sends nothing", async () => {
    const socket = connect({ host: "127.0.0.1", port: endpoint.port, ca: endpoint.cert });
    await once(socket.resume(), "secureConnect");
    await expect.poll(() => socket.closed).toBe(true);
  });

  it("admits nodes unchanged while 256 lookups hang, and recovers", async () => {
    const hang = aws.inject({ kind: "hang" });
    const body = review(launch({ bytes: 0 }), { dryRun: true });
    // Hanging calls time out and free their places, so a slow machine may need another wave.
    await expect
      .poll(
        async () => {
          await Promise.all(Array.from({ length: 256 }, () => post(body).catch(() => {})));
          const machine = launch();
          expectUnchanged(await fleet.register(machine), machine);
          return (await admission(machine.name)).outcome;
        },
        { timeout: 90_000 },
      )
      .toBe("overloaded");
    expect(await admissions()).toContainEqual(expect.stringContaining('outcome="overloaded"'));
    hang.lift();
    await untilConsulted();
  });

  it("serves a rotated certificate, but not half of one", async () => {
    const verifiesAs = async (ca) => {
      const socket = connect({ host: "127.0.0.1", port: endpoint.port, ca });
      await once(socket, "secureConnect").finally(() => socket.destroy());
      return socket.authorized;
    };
    const save = (name, content) => writeFileSync(join(program.directory, name), content);
    const next = await servingCertificate();
    const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

    // OpenSSL itself notices a mismatch only between keys of one type.
    save("tls.key", privateKey.export({ type: "pkcs8", format: "pem" }));
    await program.waitForLog("keeping the webhook's old certificate", 20_000);
    expect(await verifiesAs(endpoint.cert)).toBe(true);

    save("tls.crt", next.cert);
    save("tls.key", next.key);
    await expect.poll(() => verifiesAs(next.cert)).toBe(true);
  });
});

describe("the API server registers a node", () => {
  it("when the webhook is frozen, is stopped in mid-request, and is gone", async () => {
    await serve(["--leader-elect"], { timeoutSeconds: 2 });
    await untilConsulted();
    const [frozen, interrupted, late] = [launch(), launch(), launch()];

    program.signal("SIGSTOP");
    expectUnchanged(await fleet.register(frozen), frozen);
    program.signal("SIGCONT");

    const hang = aws.inject({
      kind: "hang",
      when: ({ ids }) => ids.includes(interrupted.instanceId),
    });
    const registration = fleet.register(interrupted);
    await hang.hit;
    expect((await program.stop()).code).toBe(0);
    expectUnchanged(await registration, interrupted);

    expectUnchanged(await fleet.register(late), late);
  });

  it("when its own token is out of date", async () => {
    await serve(["--leader-elect"], { token: "the-token-of-last-year" });
    await expect
      .poll(async () => {
        const machine = launch();
        expectUnchanged(await fleet.register(machine), machine);
        return program.logs.some(({ status }) => status === 404);
      })
      .toBe(true);
  });

  it("unchanged, when the program runs with --dry-run", async () => {
    await serve(["--dry-run"]);
    await expect
      .poll(async () => {
        const machine = launch();
        expectUnchanged(await fleet.register(machine), machine);
        return program.logs.some(({ outcome }) => outcome === "unchanged");
      })
      .toBe(true);
  });
});

it("serves /mutate on loopback without a token", async () => {
  endpoint = await newEndpoint();
  await spawnWebhook(sandbox, endpoint, [], { env: { WEBHOOK_TOKEN: undefined } }).ready();
  const machine = launch();
  const answer = async () => JSON.parse((await post(review(machine), { path: "/mutate" })).body);
  await expect.poll(answer).toMatchObject({ response: { patchType: "JSONPatch" } });
});
