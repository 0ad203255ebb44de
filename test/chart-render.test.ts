import { cpSync, readFileSync, writeFileSync } from "node:fs";
import * as fc from "fast-check";
import { describe, expect, it, onTestFinished } from "vitest";
import { parse } from "yaml";
import { hasTools, runProgram, scratchDirectory } from "../sandbox/index.ts";
import { CHART, MANIFESTS, renderManifests } from "../scripts/manifests.ts";
import { VERSION } from "../src/base/version.ts";
import { DEFAULT_GATE_TAINT } from "../src/model/taints.ts";
import { helm, objectsIn, ofKind, podOf, RELEASE, render } from "./support/chart.ts";
import { EVERY_FEATURE } from "./support/every-feature.ts";

const configOf = (objects) => ofKind(objects, "ConfigMap")[0].data["config.yaml"];
const tolerated = async (values) =>
  podOf(await render(values)).spec.tolerations.map(({ key }) => key);

describe.skipIf(!(await hasTools("helm")))("the chart", () => {
  it("passes Helm's lint and has the package's version", async () => {
    await helm(["lint", "--strict", CHART], {});
    const chart = parse(await helm(["show", "chart", CHART], {}));
    expect(chart).toMatchObject({ version: VERSION, appVersion: VERSION });
  });

  it("is what deploy/ holds; if not, run scripts/manifests.ts", async () => {
    expect(readFileSync(MANIFESTS, "utf8")).toBe(await renderManifests());
  });

  it("has no Service, Secret or webhook by default, and a config with no rules that is not blank", async () => {
    const objects = await render();
    expect(objects.map(({ kind }) => kind).join()).not.toMatch(/Service,|Secret|Mutating/);
    expect(configOf(objects)).toBe("{}\n");
  });

  const claim = (name, zone_of_claim) => ({ name, zone_of_claim });
  it.each([
    ["no config", undefined],
    ["every feature", EVERY_FEATURE],
    ["an owner and a pin with no claim", { owner: "blue", pins: [{ name: "a" }] }],
    [
      "claims in several namespaces",
      {
        pins: [claim("a", "db/z"), claim("b", "db/no"), claim("c", "db/z"), claim("d", "123/1.5")],
      },
    ],
    [
      "text with a BOM, CRLF, spaces, anchors and empty entries",
      '\uFEFFowner: " blue "\r\ngate:\r\npins:\r\n  -\r\n  - &a {name: a, zone_of_claim: " db/x"}\r\n  - {<<: *a, name: b}\r\n',
    ],
    ["text that is only a comment", "# nothing yet\n"],
  ])("grants what `permissions rbac` prints for %s", async (_, labelerConfig) => {
    const grants = (objects) =>
      objects
        .filter(({ kind }) => kind.includes("Role"))
        .map(({ kind, metadata, rules, subjects }) => ({
          id: `${kind} ${metadata.namespace} ${metadata.name.split("-").at(-1)}`,
          rules,
          subjects,
        }))
        .sort((a, b) => a.id.localeCompare(b.id));
    const objects = await render({ labelerConfig });
    const printed = await runProgram(["permissions", "rbac", "--leader-elect", "-n", "platform"], {
      config: configOf(objects),
    });
    expect(printed.code, printed.stderr).toBe(0);
    expect(grants(objects)).toEqual(grants(objectsIn(printed.stdout)));
  });

  describe("labelerConfig", () => {
    it("arrives byte for byte when it is text", async () => {
      const text = `# {{ fail "x" }}\r\n---\nlabels:\n  - {name: a, value: 1.10}\n  - {name: b, value: 007}\n  - {name: c, value: 12345678901234567890}\nannotations: [{name: d, value: "\\\\ é <&> 🙂"}]\n\n`;
      expect(configOf(await render({ labelerConfig: text }))).toBe(text);
    });

    it("is rendered as its own lines", async () => {
      const labelerConfig = "# Teams 🙂 \nlabels:\n  - name: a\n    value: b\n";
      expect(await helm(["template", CHART], { values: { labelerConfig } })).toContain(
        "  config.yaml: |2+\n    # Teams 🙂 \n    labels:\n      - name: a\n        value: b\n",
      );
    });

    it("survives the ConfigMap whatever its characters, for Helm's parser and for ours", async () => {
      const pieces = [
        "\n",
        "\n",
        " ",
        "  ",
        "a",
        "\t",
        "\r\n",
        "\r",
        "---",
        "...",
        "#",
        '"',
        "\\",
        ": ",
        "|",
        "{{",
        "<no value>",
        "\ufeff",
        "\u0085",
        "\u2028",
        "\u00a0",
        "\u001b",
        "🙂",
      ];
      const textOf = (alphabet) => fc.string({ unit: fc.constantFrom(...alphabet), minLength: 1 });
      const sample = (alphabet) => fc.sample(textOf(alphabet), { numRuns: 300, seed: 1 });
      const texts = [...(await sample(pieces)), ...(await sample(pieces.slice(0, 6)))];
      // One rendering of the chart's own template serves every text.
      const scratch = scratchDirectory();
      onTestFinished(() => scratch.remove());
      cpSync(`${CHART}/Chart.yaml`, `${scratch.path}/Chart.yaml`);
      cpSync(`${CHART}/templates/_config.tpl`, `${scratch.path}/templates/_config.tpl`);
      writeFileSync(
        `${scratch.path}/templates/texts.yaml`,
        `{{- range .Values.texts }}
{{- $manifest := print "data:\\n  text: " (include "eks-node-labeler.textScalar" (b64dec .)) }}
---
{{ $manifest }}
kind: ConfigMap
seenByHelm: {{ (print $manifest "\\nkind: ConfigMap" | fromYaml).data.text | b64enc | quote }}
{{- end }}`,
      );
      const encoded = texts.map((text) => Buffer.from(text).toString("base64"));
      const objects = objectsIn(
        await helm(["template", scratch.path], { values: { texts: encoded } }),
      );
      expect(objects.map(({ seenByHelm }) => seenByHelm)).toEqual(encoded);
      expect(objects.map(({ data }) => data.text)).toEqual(texts);
    });

    it("keeps text as text when it is a map", async () => {
      const values = ["1.10", "007", "no", "null", "", '{{ fail "x" }}', "a\n---\nkind: Secret\n"];
      const labelerConfig = { annotations: values.map((value, at) => ({ name: `a${at}`, value })) };
      const config = configOf(await render({ labelerConfig }));
      expect(parse(config, { version: "1.1" })).toEqual(labelerConfig);
    });

    it("takes numbers and booleans where the config means them", async () => {
      const labelerConfig = {
        from_tags: { lists: true, cluster_autoscaler: true, group_tags: false, evict: false },
        pins: [
          { name: "a", count: 10_000 },
          { name: "b", count: "10%", per: "example.com/rack" },
        ],
        taints: [{ name: "example.com/", name_suffix: 'tags["Team"]', effect: "NoSchedule" }],
        ec2_tags: [
          { name: "a", value: "b", overwrite: true, when: true },
          { from_node_group: ["cost/*"] },
        ],
        safety: {
          max_disrupted: 0,
          max_evicted: 3,
          approve: [{ label: "team", until: "2099-01-09T12:00:00Z" }],
        },
        node_groups: [{ name: "a", os: "al2023", gate: true, kubelet: { max_pods: 40 } }],
      };
      const config = configOf(await render({ labelerConfig }));
      expect(parse(config)).toEqual(labelerConfig);
      expect(await runProgram(["validate"], { config })).toMatchObject({ code: 0 });
    });

    it("keeps an approval's time as it was typed", async () => {
      const values =
        "labelerConfig: {safety: {approve: [{label: a, until: 2099-01-09T12:00:00Z}]}}";
      expect(configOf(await render(values))).toContain('until: "2099-01-09T12:00:00Z"');
    });

    it.each(["1.10", "007", "no", "12345678901234567890"])(
      "refuses an unquoted %s in a map, which Helm would change",
      async (typed) => {
        await expect(
          render(`labelerConfig: {labels: [{name: a, value: ${typed}}]}`),
        ).rejects.toThrow(/labelerConfig.labels\[0\].value: Helm read this as .* put it in quotes/);
      },
    );
  });

  it.each([
    [{ labelerConfig: "owner: 007" }, "labelerConfig.owner: Helm read this as 7"],
    [{ labelerConfig: "config.yaml" }, "labelerConfig must be a YAML map"],
    [{ labelerConfig: "pins: [" }, "labelerConfig must be a YAML map"],
    [{ labelerConfig: { gate: "on" } }, "labelerConfig.gate must be a map"],
    [{ labelerConfig: { pins: [{ count: 1 }] } }, "labelerConfig.pins[0].name is required"],
    [{ labelerConfig: { pins: [claim("a", "data")] } }, "expected NAMESPACE/NAME"],
    [{ labelerConfg: {} }, "labelerConfg"],
    [{ webhook: { token: "Capitals-Are-Not-Allowed" } }, "/webhook/token"],
    [{ webhook: { enabled: true, port: 9780 } }, "must differ"],
    [
      { webhook: { enabled: true, existingSecret: "a", certManager: { enabled: true } } },
      "only one of",
    ],
    [{ metrics: { prometheusRule: { alerts: { NodeGate: false } } } }, "NodeGate"],
    [{ serviceAccount: { create: false } }, "serviceAccount.name is required"],
    [{ metrics: { prometheusRule: { enabled: true } } }, "needs metrics.serviceMonitor.enabled"],
  ])("refuses %j and says why", async (values, message) => {
    await expect(render(values)).rejects.toThrow(message);
  });

  it("tolerates the config's gate and each of its taints", async () => {
    const taint = (name, more) => ({ name, effect: "NoExecute", ...more });
    const taints = [taint("all"), taint("some", { when: "false" }), taint("maybe", { expr: "''" })];
    expect(await tolerated()).toEqual([DEFAULT_GATE_TAINT, "CriticalAddonsOnly"]);
    expect(
      await tolerated({
        labelerConfig: { gate: { taint: "example.com/gate" }, taints, node_selector: "a" },
        tolerations: [{ key: "mine" }],
      }),
    ).toEqual(["example.com/gate", "CriticalAddonsOnly", "all", "some", "maybe", "mine"]);
  });

  it.each([
    { from_tags: { lists: true, evict: true } },
    { taints: [{ name: "example.com/", name_suffix: "'a'", effect: "NO_EXECUTE" }] },
  ])("tolerates any NoExecute taint but a dead node's, for %j", async (labelerConfig) => {
    const { tolerations } = podOf(await render({ labelerConfig })).spec;
    expect(
      tolerations
        .slice(2)
        .map(({ key, effect, tolerationSeconds }) => [key, effect, tolerationSeconds]),
    ).toEqual([
      ["node.kubernetes.io/not-ready", "NoExecute", 300],
      ["node.kubernetes.io/out-of-service", "NoExecute", 0],
      ["node.kubernetes.io/unreachable", "NoExecute", 300],
      [undefined, "NoExecute", undefined],
    ]);
  });

  it("checks the config in a pod that nothing of the controller's selects, unless told not to", async () => {
    const labelerConfig = { owner: "blue" };
    const objects = await render({ labelerConfig });
    const { matchLabels } = ofKind(objects, "PodDisruptionBudget")[0].spec.selector;
    expect(ofKind(objects, "Job")[0].spec.template.metadata.labels).not.toMatchObject(matchLabels);
    expect(ofKind(await render({ labelerConfig, configCheck: { enabled: false } }), "Job")).toEqual(
      [],
    );
  });

  it("puts the common labels on every object and pod, and keeps those that selectors and commands read", async () => {
    const objects = await render({
      commonLabels: {
        team: "platform",
        "app.kubernetes.io/instance": "x",
        "app.kubernetes.io/part-of": "x",
      },
      labelerConfig: EVERY_FEATURE,
      webhook: { enabled: true, certManager: { enabled: true } },
      metrics: {
        serviceMonitor: { enabled: true },
        prometheusRule: { enabled: true },
        dashboard: { enabled: true },
      },
    });
    for (const { metadata } of [...objects, ...objects.flatMap(({ spec }) => spec?.template ?? [])])
      expect(metadata.labels).toMatchObject({
        team: "platform",
        "app.kubernetes.io/instance": RELEASE,
      });
    expect(objects.filter(({ data }) => data?.["config.yaml"])).toMatchObject([
      { metadata: { labels: { "app.kubernetes.io/part-of": "eks-node-labeler" } } },
    ]);
  });

  it("takes an existing Secret's authority from the values where it cannot read the cluster", async () => {
    const caBundle = "-----BEGIN CERTIFICATE-----\n";
    const objects = await render({ webhook: { enabled: true, existingSecret: "mine", caBundle } });
    const [{ webhooks }] = ofKind(objects, "MutatingWebhookConfiguration");
    expect(webhooks[0].clientConfig.caBundle).toBe(btoa(caBundle));
    expect(ofKind(objects, "Secret").flatMap(({ data }) => Object.keys(data))).toEqual(["token"]);
  });

  it("replaces pods for a new owner or token, and not for other changes to the config", async () => {
    const pod = async (labelerConfig, token = "a".repeat(16)) =>
      podOf(await render({ labelerConfig, webhook: { enabled: true, token } }));
    const before = await pod({});
    expect(await pod({ labels: [{ name: "a", value: "b" }] })).toEqual(before);
    expect(await pod({ owner: "blue" })).not.toEqual(before);
    expect(await pod({}, "b".repeat(16))).not.toEqual(before);
  });

  it("frees a host's ports before it starts a new pod on the host network", async () => {
    const [{ spec }] = ofKind(await render({ hostNetwork: true }), "Deployment");
    expect(spec.strategy.rollingUpdate).toEqual({ maxSurge: 0, maxUnavailable: 1 });
  });

  it("passes on the role, the region and the image's digest", async () => {
    const annotations = { "eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/labeler" };
    const digest = `sha256:${"0".repeat(64)}`;
    const objects = await render({
      serviceAccount: { name: "labeler", annotations },
      awsRegion: "eu-west-1",
      image: { repository: "example.com/labeler", digest },
    });
    expect(ofKind(objects, "ServiceAccount")).toMatchObject([{ metadata: { annotations } }]);
    expect(podOf(objects).spec).toMatchObject({
      serviceAccountName: "labeler",
      containers: [
        {
          image: `example.com/labeler@${digest}`,
          env: [{ name: "AWS_REGION", value: "eu-west-1" }],
        },
      ],
    });
  });

  it("leaves the certificate to cert-manager when asked", async () => {
    const objects = await render({ webhook: { enabled: true, certManager: { enabled: true } } });
    const [{ metadata, spec }] = ofKind(objects, "Certificate");
    const [configuration] = ofKind(objects, "MutatingWebhookConfiguration");
    const { service, caBundle } = configuration.webhooks[0].clientConfig;
    expect(caBundle).toBeUndefined();
    expect(Object.values(configuration.metadata.annotations)).toEqual([
      `platform/${metadata.name}`,
    ]);
    expect(spec.dnsNames).toEqual([`${service.name}.platform.svc`]);
    expect(spec.issuerRef.name).toBe(ofKind(objects, "Issuer")[0].metadata.name);
    expect(podOf(objects).spec.volumes.at(-1).secret.secretName).toBe(spec.secretName);
    expect(ofKind(objects, "Secret").flatMap(({ data }) => Object.keys(data))).toEqual(["token"]);
  });
});
