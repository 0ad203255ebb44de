import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { text as readBody } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import {
  freePort,
  hasTools,
  runProgram,
  scratchDirectory,
  startSandbox,
} from "../sandbox/index.ts";
import { listen, LOOPBACK, shutDown } from "../sandbox/loopback.ts";
import { ENVIRONMENT, NODE_FLAGS } from "../scripts/launch.ts";
import { CHART } from "../scripts/manifests.ts";
import { helm, loopbackArgs, ofKind, podOf, RELEASE, render } from "./support/chart.ts";
import { EVERY_FEATURE, exerciseEveryFeature } from "./support/every-feature.ts";
import { buildImage, canRunImage, containerCommand } from "./support/image.ts";

const PROBE = `
let write = "allowed";
try { fs.writeFileSync("/app/probe", ""); } catch (error) { write = error.code; }
const [, capabilities] = /CapEff:\\s(\\w+)/.exec(fs.readFileSync("/proc/self/status", "utf8"));
JSON.stringify({ uid: process.getuid(), gid: process.getgid(), write, capabilities, node: process.version });
`;

describe.skipIf(!canRunImage() || !(await hasTools("helm")))("the image", () => {
  let scratch, image, sandbox;
  const mount = (path, files) => {
    mkdirSync(join(image.root, path), { recursive: true });
    for (const [name, text] of Object.entries(files))
      writeFileSync(join(image.root, path, name), text);
  };

  beforeAll(async () => {
    scratch = scratchDirectory();
    image = await buildImage(scratch.path);
    sandbox = await startSandbox();
  });
  afterAll(() => Promise.all([sandbox?.stop(), scratch?.remove()]));

  it("holds the bundle and its licences, readable by anyone, and no sources", () => {
    const app = join(image.root, "app");
    const files = readdirSync(app);
    expect(files.filter((file) => !file.endsWith(".js")).sort()).toEqual([
      "LICENSE",
      "THIRD_PARTY_LICENSES.txt",
      "package.json",
    ]);
    expect([".", ...files].filter((file) => !(statSync(join(app, file)).mode & 0o004))).toEqual([]);
  });

  it("launches the program as scripts/launch.ts says", () => {
    expect(image.entrypoint.slice(1, -1)).toEqual(NODE_FLAGS);
    expect(Object.fromEntries(image.env.map((pair) => pair.split("=")))).toEqual(ENVIRONMENT);
  });

  it("starts Node.js as the chart's user, with no capabilities and nowhere to write", async () => {
    const { runAsUser, runAsGroup } = podOf(await render()).spec.securityContext;
    const command = containerCommand({ ...image, entrypoint: image.entrypoint.slice(0, 1) });
    const { stdout, stderr } = await runProgram(["--print", PROBE], { command });
    expect(stderr).toBe("");
    expect(JSON.parse(stdout)).toEqual({
      uid: runAsUser,
      gid: runAsGroup,
      write: "EROFS",
      capabilities: "0000000000000000",
      node: process.version,
    });
  });

  it("runs every feature as the chart's pod, with a mounted config and service account", async () => {
    const { cluster, proxy } = sandbox;
    const values = { labelerConfig: EVERY_FEATURE, metrics: { port: await freePort() } };
    await helm(["install", RELEASE, CHART, "--no-hooks"], {
      values,
      kubeconfig: cluster.adminKubeconfig,
    });
    const objects = await render(values);
    const [container] = podOf(objects).spec.containers;
    const { token, kubeconfig } = await sandbox.serviceAccount({ existing: RELEASE });
    mount(container.volumeMounts[0].mountPath, ofKind(objects, "ConfigMap")[0].data);
    mount("/var/run/secrets/kubernetes.io/serviceaccount", {
      token,
      "ca.crt": cluster.certificate.cert,
      namespace: "default",
    });

    const command = containerCommand(image);
    const { hostname, port } = new URL(proxy.url);
    const env = {
      KUBECONFIG: undefined,
      KUBERNETES_SERVICE_HOST: hostname,
      KUBERNETES_SERVICE_PORT: port,
    };
    const { program } = await exerciseEveryFeature(sandbox, {
      kubeconfig,
      start: () => sandbox.spawn(loopbackArgs(container), { command, env }),
    });
    const { code, stderr } = await program.stop();
    expect(code).toBe(0);
    expect(stderr.split("\n").filter((line) => line && !line.startsWith("{"))).toEqual([]);
  });

  describe("gets its AWS credentials", () => {
    const TOKEN = "projected-token";
    const Expiration = "2099-01-01T00:00:00Z";
    const credentials = { AccessKeyId: "role", SecretAccessKey: "role", Expiration };
    const fields = Object.entries({ ...credentials, SessionToken: "role" })
      .map(([name, value]) => `<${name}>${value}</${name}>`)
      .join("");

    it.for([
      {
        name: "Pod Identity",
        variables: ["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"],
        reply: JSON.stringify({ ...credentials, Token: "role" }),
      },
      {
        name: "IRSA",
        variables: ["AWS_ENDPOINT_URL_STS", "AWS_WEB_IDENTITY_TOKEN_FILE"],
        reply: `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>${fields}</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`,
      },
    ])("through $name", async ({ variables: [address, tokenFile], reply }, { onTestFinished }) => {
      await sandbox.reset();
      const presented = [];
      const issuer = createServer((request, response) => {
        void readBody(request).then((body) => {
          presented.push(
            request.headers.authorization ?? new URLSearchParams(body).get("WebIdentityToken"),
          );
          response.end(reply);
        });
      });
      const url = `http://${LOOPBACK}:${await listen(issuer)}`;
      onTestFinished(() => shutDown(issuer));
      mount("/mounted", { token: TOKEN, kubeconfig: readFileSync(sandbox.account.kubeconfig) });
      const { name } = await sandbox.fleet.join({ spot: true });

      const result = await sandbox.run(["run", "--once"], {
        command: containerCommand(image),
        kubeconfig: "/mounted/kubeconfig",
        env: {
          AWS_ACCESS_KEY_ID: undefined,
          AWS_SECRET_ACCESS_KEY: undefined,
          AWS_ROLE_ARN: "arn:aws:iam::111122223333:role/labeler",
          [address]: url,
          [tokenFile]: "/mounted/token",
        },
      });
      expect(result.code, result.stderr).toBe(0);
      expect(presented).toContain(TOKEN);
      const { labels } = (await sandbox.kube.node(name)).metadata;
      expect(labels["eks.amazonaws.com/capacityType"]).toBe("SPOT");
    });
  });
});
