import { spawnSync } from "node:child_process";
import { chmodSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { basename, delimiter, dirname } from "node:path";
import { describe, expect, it } from "vitest";
import { builtProgram } from "../sandbox/index.ts";
import { listen, LOOPBACK, shutDown } from "../sandbox/loopback.ts";
import { CAPACITY_TYPE, complaints, controllerSandbox } from "./support/controller.ts";

const { sandbox, cluster, kube, fleet, proxy, labels, labelled, once, joinAndWait } =
  await controllerSandbox();

const first = sandbox.account.token;
const second = (await sandbox.serviceAccount()).token;
const through = (user) => cluster.kubeconfig(user, { server: proxy.url });
const uses = (token) => (request) => request.headers.authorization === `Bearer ${token}`;
const expire = (token) => proxy.inject({ kind: "status", status: 401, match: uses(token) });
const save = (name, content) => cluster.writeFile(name, JSON.stringify(content));

describe("credentials", () => {
  it("reads a token file again once it is rotated", async () => {
    const tokenFile = basename(cluster.writeFile("token", `${first}\n`));
    const program = await sandbox.start([], { kubeconfig: through({ tokenFile }) });
    await joinAndWait();
    cluster.writeFile("token", `${second}\n`);
    expire(first);
    await joinAndWait();
    expect(proxy.writes().at(-1)).toSatisfy(uses(second));
    expect(complaints(program)).toBe("");
  });

  it("runs an exec plugin once for all concurrent requests, and once more when refused", async () => {
    const credential = (token) =>
      save("credential", { status: { token, expirationTimestamp: "2999-01-01T00:00:00Z" } });
    const runs = cluster.writeFile("runs", "");
    const plugin = cluster.writeFile("plugin", '#!/bin/sh\nprintf x >> "$RUNS"\ncat "$1"\n');
    chmodSync(plugin, 0o700);
    const exec = {
      apiVersion: "client.authentication.k8s.io/v1beta1",
      command: "./plugin",
      args: [credential(first)],
      env: [{ name: "RUNS", value: runs }],
    };
    await fleet.joinMany(40, { bytes: 0 });
    const ec2 = sandbox.aws.inject({ kind: "hang" });
    await sandbox.start([], { kubeconfig: through({ exec }) });
    await expect.poll(() => proxy.openWatches).toBe(1);
    expect(readFileSync(runs, "utf8")).toBe("x");

    credential(second);
    const refusals = expire(first);
    ec2.lift();
    await expect.poll(async () => (await kube.nodes(CAPACITY_TYPE)).length).toBe(40);
    expect(refusals.hits).toBeGreaterThan(1);
    expect(readFileSync(runs, "utf8")).toBe("xx");
  });

  it("passes on what a failing exec plugin says", async () => {
    const exec = { command: "sh", args: ["-c", "echo the SSO session has expired >&2; exit 1"] };
    const program = sandbox.spawn([], { kubeconfig: through({ exec }) });
    await expect
      .poll(() => complaints(program))
      .toContain("credentials: the SSO session has expired");
  });

  it("exits on SIGTERM although an exec plugin hangs", async () => {
    const program = sandbox.spawn([], { kubeconfig: through({ exec: { command: "cat" } }) });
    await program.waitForLog("starting");
    expect(await program.stop()).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("still unanswered"),
    });
  });

  it("does not trust a server that the kubeconfig's authority did not sign", async () => {
    const config = JSON.parse(readFileSync(sandbox.account.kubeconfig, "utf8"));
    delete config.clusters[0].cluster["certificate-authority-data"];
    const program = sandbox.spawn([], { kubeconfig: save("untrusting", config) });
    await expect.poll(() => complaints(program)).toMatch(/certificate/);
    expect(proxy.requests).toEqual([]);
  });
});

describe("kubeconfig files", () => {
  const context = (name, user) => ({ name, context: { cluster: "here", user } });
  const authority = { server: proxy.url, "certificate-authority": "serving.crt" };
  const kubeconfig = [
    "/no/such/kubeconfig",
    cluster.writeFile("empty", ""),
    save("contexts", {
      "current-context": "one",
      contexts: [
        context("one", "a"),
        context("two", "b"),
        { name: "stale", context: { cluster: "" } },
      ],
      users: [{ name: "a", user: { token: first } }],
    }),
    "",
    save("clusters", {
      "current-context": "two",
      clusters: [{ name: "here", cluster: authority }],
      users: [
        { name: "a", user: { token: "shadowed" } },
        { name: "b", user: { token: second } },
      ],
    }),
  ].join(delimiter);

  it("merges the files of KUBECONFIG as kubectl does, and obeys --context", async () => {
    await once(undefined, { kubeconfig });
    const { code } = await sandbox.run(["run", "--once", "--context", "two"], { kubeconfig });
    expect(code).toBe(0);
    expect([...new Set(proxy.requests.map(({ headers }) => headers.authorization))]).toEqual([
      `Bearer ${first}`,
      `Bearer ${second}`,
    ]);
  });

  it("prefers --kubeconfig to KUBECONFIG", async () => {
    await sandbox.run(["run", "--once", "--kubeconfig", through({ token: second })]);
    expect(new Set(proxy.requests.map(uses(second)))).toEqual(new Set([true]));
  });

  it("follows YAML's merge keys, in a file with a BOM and CRLF", async () => {
    const lines = [
      "current-context: one",
      `contexts: [${JSON.stringify(context("one", "b"))}]`,
      "clusters:",
      `- { name: there, cluster: &there ${JSON.stringify(authority)} }`,
      "- { name: here, cluster: { <<: *there } }",
      "users:",
      `- { name: a, user: &a { token: ${second} } }`,
      "- { name: b, user: { <<: *a } }",
    ];
    const kubeconfig = cluster.writeFile("merged", `\uFEFF${lines.join("\r\n")}`);
    const { code, stderr } = await sandbox.run(["run", "--once"], { kubeconfig });
    expect(code, stderr).toBe(0);
    expect(new Set(proxy.requests.map(uses(second)))).toEqual(new Set([true]));
  });

  it("speaks plain HTTP where told to, as to kubectl proxy", async ({ onTestFinished }) => {
    const relay = createServer((request, response) => {
      void sandbox.account.client.text("GET", request.url).then((body) => response.end(body));
    });
    const server = `http://${LOOPBACK}:${await listen(relay)}`;
    onTestFinished(() => shutDown(relay));
    const machine = await fleet.join();
    const { logs } = await sandbox.run(["run", "--once", "--dry-run"], {
      kubeconfig: cluster.kubeconfig({}, { server }),
    });
    expect(logs).toContainEqual(
      expect.objectContaining({ msg: "would update node", node: machine.name }),
    );
  });

  it.each([
    ["an unknown context", ["--context", "three"], kubeconfig, 'has no context "three"'],
    ["a missing file", [], "/no/such/kubeconfig", "/no/such/kubeconfig"],
    [
      "a broken file",
      [],
      cluster.writeFile("broken", "users: [{token: s3cret"),
      "cannot read the kubeconfig",
    ],
    ["having none", [], "", "no cluster to talk to"],
  ])("exits 2 on %s, and quotes no secret", async (_, args, files, message) => {
    const result = await sandbox.run(["run", ...args], { kubeconfig: files });
    expect(result.code).toBe(2);
    expect(complaints(result)).toContain(message);
    expect(result.stderr).not.toContain("s3cret");
  });
});

// The account's path is fixed, so it is made on a tmpfs that only the program can see.
const PRIVATE_RUN = "mount -t tmpfs tmpfs /var/run";
const canMount = spawnSync("unshare", ["-rm", "sh", "-c", PRIVATE_RUN]).status === 0;

it.runIf(canMount || process.env.CI === "true")(
  "uses a pod's service account, and follows its rotation",
  async () => {
    const directory = dirname(cluster.writeFile("token", first));
    cluster.writeFile("ca.crt", cluster.certificate.cert);
    cluster.writeFile("namespace", "default");
    const script = [
      PRIVATE_RUN,
      "mkdir -p /var/run/secrets/kubernetes.io",
      'ln -s "$0" /var/run/secrets/kubernetes.io/serviceaccount',
      'exec "$@"',
    ].join(" && ");
    const machine = await fleet.join();
    await sandbox.start([], {
      command: ["unshare", "-rm", "sh", "-c", script, directory, ...builtProgram()],
      env: {
        KUBECONFIG: undefined,
        KUBERNETES_SERVICE_HOST: LOOPBACK,
        KUBERNETES_SERVICE_PORT: new URL(proxy.url).port,
      },
    });
    await labelled(machine);
    cluster.writeFile("token", second);
    expire(first);
    expect(await labels(await joinAndWait())).toHaveProperty([CAPACITY_TYPE], "ON_DEMAND");
    expect(proxy.writes().at(-1)).toSatisfy(uses(second));
  },
);
