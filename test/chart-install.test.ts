import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, it, vi } from "vitest";
import {
  freePort,
  hasTools,
  NODES,
  servingCertificate,
  startSandbox,
  tool,
} from "../sandbox/index.ts";
import { CHART, MANIFESTS } from "../scripts/manifests.ts";
import { formatNodeRecord, historyAnnotation } from "../src/model/record.ts";
import { helm, loopbackArgs, objectsIn, ofKind, RELEASE, render } from "./support/chart.ts";
import { outputOf } from "./support/commands.ts";
import { EVERY_FEATURE, exerciseEveryFeature, GATE, GATED, PIN } from "./support/every-feature.ts";
import { alertQueries, dashboardQueries, unserved } from "./support/queries.ts";

const NAMESPACE = "platform";
const CORE = `/api/v1/namespaces/${NAMESPACE}`;
const WEBHOOK = `/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/${RELEASE}`;
const RECORD = "eks-node-labeler/managed";

describe.skipIf(!(await hasTools("helm", "kube-scheduler")))("the installed chart", () => {
  let sandbox, kube, fleet, kubeconfig;
  // No kubelet would run the config check here. chart-rollback.test.ts has one.
  const release = (values, ...flags) =>
    helm(["upgrade", "--install", RELEASE, CHART, "-n", NAMESPACE, "--no-hooks", ...flags], {
      values,
      kubeconfig,
    });
  const kubectl = async (...args) =>
    outputOf(await tool("kubectl"), args, {
      env: { KUBECONFIG: kubeconfig, KUBECACHEDIR: `${kubeconfig}.cache` },
    });
  const template = async () =>
    (await kube.get(`/apis/apps/v1/namespaces/${NAMESPACE}/deployments/${RELEASE}`)).spec.template;
  const secret = async (name) =>
    Object.fromEntries(
      Object.entries((await kube.get(`${CORE}/secrets/${name}`)).data).map(([key, value]) => [
        key,
        Buffer.from(value, "base64").toString(),
      ]),
    );
  const enforce = (level) =>
    kube.patch(CORE, { metadata: { labels: { "pod-security.kubernetes.io/enforce": level } } });

  /** As the Deployment's controller would. The API server's view of the namespace may lag. */
  async function createPods(count) {
    const { metadata, spec } = await template();
    for (let index = 0; index < count; index++) {
      const pod = { metadata: { ...metadata, name: `replica-${index}` }, spec };
      await expect.poll(() => kube.create(`${CORE}/pods`, pod)).toBeDefined();
    }
  }
  const hosts = async () => (await kube.list(`${CORE}/pods`)).map(({ spec }) => spec.nodeName);

  /** Plays the kubelet: the pod's account, arguments, environment and volumes, on loopback. */
  async function podOptions() {
    const { serviceAccountName, containers, volumes } = (await template()).spec;
    const [container] = containers;
    const env = {};
    for (const { name, value, valueFrom: from } of container.env ?? [])
      env[name] = value ?? (await secret(from.secretKeyRef.name))[from.secretKeyRef.key];
    const files = {};
    let args = loopbackArgs(container);
    for (const { name, mountPath } of container.volumeMounts) {
      const { configMap, secret: source } = volumes.find((volume) => volume.name === name);
      const content = configMap
        ? (await kube.get(`${CORE}/configmaps/${configMap.name}`)).data
        : await secret(source.secretName);
      Object.assign(files, content);
      args = args.map((arg) => arg.replace(mountPath, "."));
    }
    const account = await sandbox.serviceAccount({
      existing: serviceAccountName,
      namespace: NAMESPACE,
    });
    return { args, env, files, kubeconfig: account.kubeconfig, container };
  }

  beforeAll(async () => {
    sandbox = await startSandbox({ scheduler: true });
    ({ kube, fleet } = sandbox);
    kubeconfig = sandbox.cluster.adminKubeconfig;
    await kube.create("/api/v1/namespaces", { metadata: { name: NAMESPACE } });
    await enforce("restricted");
    await helm(["install", RELEASE, CHART, "-n", NAMESPACE], { kubeconfig });
  });
  beforeEach(async () => {
    await sandbox.reset();
    await kube.delete(`${CORE}/pods`);
    await kube.delete(`/apis/coordination.k8s.io/v1/namespaces/${NAMESPACE}/leases`);
  });
  afterAll(() => sandbox?.stop());

  it("needs no values, and its pods pass `restricted` and share a lone gated node", async () => {
    const { name } = await fleet.join(GATED);
    await createPods(2);
    await expect.poll(hosts).toEqual([name, name]);

    const { spec } = await template();
    const careless = { metadata: { name: "careless" }, spec: { ...spec, securityContext: {} } };
    await expect(kube.create(`${CORE}/pods`, careless)).rejects.toThrow("restricted");
  });

  it("spreads its pods over two nodes", async () => {
    const machines = await fleet.joinMany(2, GATED);
    // The scheduler must have seen both nodes as they now are.
    for (const { name } of machines) {
      const { spec } = await template();
      const pinned = { ...spec, nodeSelector: { "kubernetes.io/hostname": name } };
      await kube.create(`${CORE}/pods`, { metadata: { name: "probe" }, spec: pinned });
      await expect.poll(hosts).toEqual([name]);
      await kube.delete(`${CORE}/pods`);
    }
    await createPods(2);
    await expect
      .poll(async () => (await hosts()).sort())
      .toEqual(machines.map(({ name }) => name).sort());
  });

  it("starts on the host network of a gated node that has no pod network yet", async ({
    onTestFinished,
  }) => {
    await release({ hostNetwork: true, labelerConfig: { gate: { taint: "example.com/gate" } } });
    await enforce("privileged");
    onTestFinished(() => enforce("restricted"));
    const taints = [
      { key: "example.com/gate", effect: "NoSchedule" },
      { key: "ebs.csi.aws.com/agent-not-ready", effect: "NoExecute" },
    ];
    const { name } = await fleet.join({ taints, ready: false });
    await createPods(1);
    await expect.poll(hosts).toEqual([name]);
  });

  it("runs every feature with its own account, arguments and config, and passes its probes", async () => {
    const port = await freePort();
    await release({ labelerConfig: EVERY_FEATURE, metrics: { port } });
    const { args, container, ...options } = await podOptions();
    const { program } = await exerciseEveryFeature(sandbox, {
      kubeconfig: options.kubeconfig,
      start: () => sandbox.spawn(args, options),
    });
    expect(sandbox.proxy.requests.filter(({ status }) => status === 403)).toEqual([]);

    for (const probe of ["startupProbe", "livenessProbe", "readinessProbe"]) {
      const { path, port: portName } = container[probe].httpGet;
      const { containerPort } = container.ports.find(({ name }) => name === portName);
      expect((await fetch(`http://127.0.0.1:${containerPort}${path}`)).status).toBe(200);
    }
    const served = await (await fetch(`http://127.0.0.1:${port}/metrics`)).text();
    expect(unserved([...alertQueries(), ...dashboardQueries()], served)).toEqual([]);
    const misspelt =
      'sum by (stat) (eks_node_labeler_nodes{state="pause"}) + eks_node_labeler_nod{}';
    expect(unserved([misspelt], served)).toHaveLength(3);
    expect(await program.stop()).toMatchObject({ code: 0 });
  });

  describe("admission policy", () => {
    const OURS = `${RECORD}.blue`;
    const HISTORY = historyAnnotation("blue");
    const asKubelet = ({ name }, subresource, metadata) =>
      kube.asKubelet(name).patch(`${NODES}/${name}${subresource}`, { metadata });
    const tryRegistering = (metadata) =>
      kube
        .asKubelet("new")
        .create(`${NODES}?dryRun=All`, { metadata: { name: "new", ...metadata } });

    beforeAll(async () => {
      await release({ labelerConfig: { owner: "blue", pins: [{ name: PIN }, { name: "spare" }] } });
      const refusesPin = () =>
        expect(tryRegistering({ labels: { spare: "" } })).rejects.toThrow("belongs to a pin");
      await vi.waitFor(refusesPin, { timeout: 30_000 });
    });

    it.each(["", "/status"])(
      "refuses a kubelet's edit of the record, the history or a pin, on nodes%s",
      async (path) => {
        const node = await fleet.join({ asKubelet: true });
        const refused = async (metadata, key) =>
          expect(asKubelet(node, path, metadata)).rejects.toThrow(
            new RegExp(`403 .*may not .*${key}`),
          );
        await refused({ annotations: { [OURS]: "" } }, OURS);
        await refused({ annotations: { [HISTORY]: "" } }, HISTORY);
        await refused({ labels: { [PIN]: "" } }, PIN);

        await kube.patchNode(node.name, {
          metadata: {
            annotations: { [OURS]: '{"v":1}', [HISTORY]: "{}" },
            labels: { [PIN]: "true" },
          },
        });
        await refused({ annotations: { [OURS]: "{}" } }, OURS);
        await refused({ annotations: { [HISTORY]: "[]" } }, HISTORY);
        await refused({ annotations: { [HISTORY]: null } }, HISTORY);
        await refused({ annotations: null }, OURS);
        await refused({ labels: { [PIN]: "false" } }, PIN);
        await refused({ labels: { [PIN]: null } }, PIN);
      },
    );

    it.each([
      ['{"v":1,"taints":["quarantine:NoExecute"]}', "a key that the node lacks"],
      ['{"v":1,"labels":["a","node-role.kubernetes.io/db"]}', "a key that the node lacks"],
      ['{"v":1,"labels":["spare"]}', "a key that the node lacks"],
      [`{"v":1,"annotations":["${HISTORY}"]}`, "a key that the node lacks"],
      ['{"v":1,"pins":["spare"]}', "this value"],
      ['{"v":1, "taints":["quarantine:NoExecute"]}', "this value"],
      ['{"v":1,"t\\u0061ints":["quarantine:NoExecute"]}', "this value"],
      ['{"v":1,"labels":["a"],"labels":["kubernetes.io/role"]}', "this value"],
      ['{"v":1}\n', "this value"],
      ['{"v":2}', "this value"],
    ])("refuses a kubelet that registers with the record %s", async (record, message) => {
      await expect(tryRegistering({ annotations: { [OURS]: record } })).rejects.toThrow(message);
    });

    it("admits a record of keys that the node has, or that a kubelet could remove anyway", async () => {
      const record = formatNodeRecord({
        labels: ["dropped", "node.kubernetes.io/lifecycle"],
        annotations: ["Example.com/Dropped"],
        taints: ["example.com/a_b:NoSchedule"],
        pins: [],
        tagged: ["volumes", "network_interfaces"],
      });
      await kube.asKubelet("new").create(`${NODES}?dryRun=All`, {
        metadata: {
          name: "new",
          labels: { "node.kubernetes.io/lifecycle": "spot" },
          annotations: { [OURS]: record },
        },
        spec: { taints: [{ key: "example.com/a_b", effect: "NoSchedule" }] },
      });
    });

    it("refuses a kubelet that registers with a history", async () => {
      await expect(tryRegistering({ annotations: { [HISTORY]: "" } })).rejects.toThrow(
        `may not set or change the annotation ${HISTORY}`,
      );
    });

    it("lets a kubelet do everything else, with or without labels and annotations", async () => {
      await tryRegistering({});
      await tryRegistering({ annotations: { [OURS]: '{"v":1}' } });
      const bare = { name: "bare" };
      const kubelet = kube.asKubelet(bare.name);
      await kubelet.create(NODES, { metadata: bare });
      const holder = await fleet.join({ asKubelet: true });
      await kube.patchNode(holder.name, {
        metadata: {
          annotations: { [OURS]: '{"v":1}', [HISTORY]: "{}" },
          labels: { [PIN]: "true" },
        },
      });

      for (const node of [bare, holder]) {
        const client = kube.asKubelet(node.name);
        await client.patchNodeStatus(node.name, {
          conditions: [{ type: "Ready", status: "True" }],
        });
        await client.replace(`${NODES}/${node.name}/status`, await kube.node(node.name));
        for (const [path, value] of [
          ["", "a"],
          ["/status", "b"],
        ]) {
          const metadata = { labels: { mine: value }, annotations: { [RECORD]: value } };
          expect(await asKubelet(node, path, metadata)).toMatchObject({ metadata });
        }
      }
    });

    it("refuses nothing in a dry run", async () => {
      await release({ dryRun: true, labelerConfig: { owner: "blue", pins: [{ name: "spare" }] } });
      const registers = () => tryRegistering({ labels: { spare: "" } });
      await vi.waitFor(registers, { timeout: 30_000 });
      const binding = `/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/${RELEASE}`;
      expect((await kube.get(binding)).spec.validationActions).toEqual(["Warn"]);
    });
  });

  it("stores a config's text byte for byte, and admits the config check under `restricted`", async () => {
    const labelerConfig = " # <no value>\t\r\n\r\nlabels: []  \r\n\r\n";
    await release({ labelerConfig });
    expect((await kube.get(`${CORE}/configmaps/${RELEASE}`)).data).toEqual({
      "config.yaml": labelerConfig,
    });
    const [{ spec }] = ofKind(await render({ labelerConfig }), "Job");
    await kube.create(`${CORE}/pods?dryRun=All`, {
      metadata: { name: "check" },
      spec: spec.template.spec,
    });
  });

  it("takes the webhook's certificate and its authority from an existing Secret", async () => {
    const values = { webhook: { enabled: true, existingSecret: "mine" } };
    await expect(release(values)).rejects.toThrow("create the Secret first");
    const { cert, key } = await servingCertificate();
    const stringData = { "ca.crt": cert, "tls.crt": cert, "tls.key": key };
    await kube.create(`${CORE}/secrets`, { metadata: { name: "mine" }, stringData });
    await release(values);
    expect((await kube.get(WEBHOOK)).webhooks[0].clientConfig.caBundle).toBe(btoa(cert));
    expect((await podOptions()).files).toMatchObject(stringData);
  });

  it("keeps the webhook's certificate and token across an upgrade, and labels nodes at birth", async () => {
    const values = {
      labelerConfig: { labels: [{ name: "image", value: "instance.ImageId" }] },
      webhook: { enabled: true, port: await freePort() },
      metrics: { port: await freePort() },
    };
    await release(values);
    const before = { pod: await template(), webhooks: (await kube.get(WEBHOOK)).webhooks };
    const { args, container: _, ...options } = await podOptions();
    await release({ ...values, replicaCount: 3 });
    expect({ pod: await template(), webhooks: (await kube.get(WEBHOOK)).webhooks }).toEqual(before);
    expect(await podOptions()).toMatchObject({ env: options.env, files: options.files });

    // Nothing routes a cluster IP here. The restart ensures that the API server never dials it.
    const { service } = before.webhooks[0].clientConfig;
    await kube.patch(`${CORE}/services/${service.name}`, {
      spec: { type: "ExternalName", externalName: "127.0.0.1" },
    });
    await sandbox.cluster.restartApiServer();

    const register = () => fleet.register(fleet.launch({ ...GATED, asKubelet: true }));
    expect((await register()).metadata.labels).not.toHaveProperty("image");
    await sandbox.start(args, options);
    // A busy machine can miss the webhook's deadline, and then the node is born unchanged.
    let born;
    await expect.poll(async () => (born = await register()).metadata.labels.image).toMatch(/^ami-/);
    expect(born.metadata.annotations).toHaveProperty([RECORD]);
    expect(born.spec.taints.map(({ key }) => key)).not.toContain(GATE);
  });

  it("is removed whole by `helm uninstall`, and the plain manifests then apply", async () => {
    const installed = await helm(["get", "manifest", RELEASE, "-n", NAMESPACE], { kubeconfig });
    const kinds = [...new Set(objectsIn(installed).map(({ kind }) => kind))].join();
    const remaining = () =>
      kubectl("get", kinds, "-A", "-o", "name", "-l", `app.kubernetes.io/instance=${RELEASE}`);
    expect(await remaining()).toContain("deployment");
    await helm(["uninstall", RELEASE, "-n", NAMESPACE], { kubeconfig });
    expect(await remaining()).toBe("");

    const applied = await kubectl("apply", "--validate=strict", "-f", MANIFESTS);
    expect(applied.match(/ created$/gm)).toHaveLength((await render()).length);

    // The manual's way to set the config keeps the labels by which commands find it.
    const manual = readFileSync(new URL("../docs/install.md", import.meta.url), "utf8");
    const [command] = /kubectl -n kube-system create configmap.*?\n(?=```)/s.exec(manual);
    const cwd = dirname(sandbox.cluster.writeFile("config.yaml", "labels: []\n"));
    const PATH = dirname(await tool("kubectl"));
    await outputOf("/bin/sh", ["-ec", command], {
      cwd,
      env: { PATH, KUBECONFIG: kubeconfig, HOME: cwd },
    });
    expect(await kube.get(`/api/v1/namespaces/kube-system/configmaps/${RELEASE}`)).toMatchObject({
      metadata: { labels: { "app.kubernetes.io/part-of": RELEASE } },
      data: { "config.yaml": "labels: []\n" },
    });
  });
});
