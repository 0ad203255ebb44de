import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { stringify } from "yaml";
import { hasTools, scratchDirectory, tool } from "../sandbox/index.ts";
import { ofKind, render } from "./support/chart.ts";
import { outputOf } from "./support/commands.ts";
import { DASHBOARD, dashboardQueries } from "./support/queries.ts";

const HOURS = "x300";
const CLOCK = `0+60${HOURS}`;

/** Five hours of a healthy leader and standby, one sample a minute. */
const HEALTHY = {
  'leader{instance="a"}': `1${HOURS}`,
  'leader{instance="b"}': `0${HOURS}`,
  'oldest_gated_node_seconds{instance="a"}': `40${HOURS}`,
  'unmanaged_gated_nodes{instance="a"}': `0${HOURS}`,
  'nodes{instance="a",state="paused"}': "0x180 1x120",
  'pin_shortfall{instance="a",pin="db"}': `0${HOURS}`,
  'pin_shortfall{instance="b",pin="db"}': `1${HOURS}`,
  'config_errors{instance="b"}': `0${HOURS}`,
  'nodes{instance="a",state="settled"}': `9${HOURS}`,
  'nodes{instance="a",state="failing"}': `0${HOURS}`,
  'nodes{instance="b",state="waiting"}': `1${HOURS}`,
  'last_sync_timestamp_seconds{instance="a",source="kubernetes"}': CLOCK,
  'api_calls_total{service="ec2",action="DescribeInstances",outcome="ok"}': `0+10${HOURS}`,
  'api_calls_total{service="ec2",action="DescribeInstances",outcome="throttled"}': `0+1${HOURS}`,
  'ec2_tags_failing_nodes{instance="a"}': `0${HOURS}`,
  'conflicts_total{reason="stale"}': `0+1${HOURS}`,
  'admissions_total{outcome="patched"}': `0+50${HOURS}`,
  'admissions_total{outcome="deadline"}': `0+1${HOURS}`,
};

/** For each alert, the change that must fire it and no other. */
const FAULTS = {
  NoLeader: { 'leader{instance="a"}': "1x10" },
  NodeGated: { 'oldest_gated_node_seconds{instance="a"}': CLOCK },
  UnmanagedNodeGated: { 'unmanaged_gated_nodes{instance="a"}': `1${HOURS}` },
  ChangesHeld: { 'held_changes{instance="a",target="label",key="team"}': `30${HOURS}` },
  NodesPaused: { 'nodes{instance="a",state="paused"}': `1${HOURS}` },
  PinShortfall: { 'pin_shortfall{instance="a",pin="db"}': `1${HOURS}` },
  ConfigInvalid: { 'config_errors{instance="b"}': `1${HOURS}` },
  NodesFailing: { 'nodes{instance="a",state="failing"}': `2${HOURS}` },
  KubernetesStale: {
    'last_sync_timestamp_seconds{instance="a",source="kubernetes"}': `60${HOURS}`,
  },
  AwsFailing: {
    'api_calls_total{service="ec2",action="DescribeInstances",outcome="error"}': `0+30${HOURS}`,
  },
  AccessDenied: {
    'api_calls_total{service="ec2",action="CreateTags",outcome="denied"}': `0+1${HOURS}`,
  },
  TagWritesFailing: { 'ec2_tags_failing_nodes{instance="a"}': `1${HOURS}` },
  KeyContested: { 'conflicts_total{reason="contested"}': `0+1${HOURS}` },
  WebhookDegraded: { 'admissions_total{outcome="deadline"}': `0+20${HOURS}` },
};

describe.skipIf(!(await hasTools("helm", "promtool")))("the chart's alerts", () => {
  let scratch, objects, rules;
  const promtool = async (...args) => outputOf(await tool("promtool"), args, { cwd: scratch.path });

  beforeAll(async () => {
    scratch = scratchDirectory();
    objects = await render({
      metrics: {
        serviceMonitor: { enabled: true },
        prometheusRule: { enabled: true },
        dashboard: { enabled: true },
      },
    });
    const [{ spec }] = ofKind(objects, "PrometheusRule");
    rules = spec.groups[0].rules;
    writeFileSync(join(scratch.path, "rules.yaml"), stringify(spec));
  });
  afterAll(() => scratch?.remove());

  it("are accepted by promtool", async () => {
    const found = `${Object.keys(FAULTS).length} rules found`;
    expect(await promtool("check", "rules", "rules.yaml")).toContain(found);
  });

  it("each fire on their own fault, and none on a healthy pair of replicas", async () => {
    // The Prometheus Operator names the job after the Service.
    const [{ metadata }] = ofKind(objects, "Service");
    const target = `{namespace="${metadata.namespace}",job="${metadata.name}",`;
    const scenario = (name, fault, firing) => ({
      name,
      interval: "1m",
      input_series: Object.entries({ ...HEALTHY, ...fault }).map(([series, values]) => ({
        series: `eks_node_labeler_${series.replace("{", target)}`,
        values,
      })),
      promql_expr_test: [
        {
          expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
          eval_time: "295m",
          exp_samples: firing.map((alert) => ({ labels: `{alertname="${alert}"}`, value: 1 })),
        },
      ],
    });
    const tests = [
      scenario("healthy", {}, []),
      ...Object.entries(FAULTS).map(([name, fault]) =>
        scenario(name, fault, [`EksNodeLabeler${name}`]),
      ),
    ];
    writeFileSync(
      join(scratch.path, "tests.yaml"),
      stringify({ rule_files: ["rules.yaml"], tests }),
    );
    expect(await promtool("test", "rules", "tests.yaml")).toContain("SUCCESS");
  });

  it("watch a Service that the ServiceMonitor selects", () => {
    const [service] = ofKind(objects, "Service");
    const [{ spec }] = ofKind(objects, "ServiceMonitor");
    expect(service.metadata.labels).toMatchObject(spec.selector.matchLabels);
    expect(spec.endpoints[0].port).toBe(service.spec.ports[0].name);
  });

  it("each link to a runbook entry that starts with `status`", () => {
    const guide = readFileSync(new URL("../docs/operations.md", import.meta.url), "utf8");
    for (const { alert, annotations } of rules) {
      expect(annotations.runbook_url).toBe(`docs/operations.md#${alert.toLowerCase()}`);
      expect(guide).toContain(`### ${alert}\n\nRun \`eks-node-labeler status\`.`);
    }
  });

  it("can each be switched off", async () => {
    const alerts = Object.fromEntries(
      Object.keys(FAULTS).map((name) => [name, name === "NoLeader"]),
    );
    const prometheusRule = { enabled: true, selector: 'job="a"', alerts };
    const [{ spec }] = ofKind(await render({ metrics: { prometheusRule } }), "PrometheusRule");
    expect(spec.groups[0].rules).toMatchObject([{ alert: "EksNodeLabelerNoLeader" }]);
  });

  it("come with a dashboard that Grafana's sidecar finds, and whose queries promtool accepts", async () => {
    const dashboard = ofKind(objects, "ConfigMap").find(
      ({ metadata }) => metadata.labels.grafana_dashboard,
    );
    expect(Object.values(dashboard.data)).toEqual([readFileSync(DASHBOARD, "utf8")]);
    const queries = dashboardQueries().map((query, index) => ({
      record: `query:${index}`,
      expr: query.replaceAll("$__rate_interval", "5m"),
    }));
    writeFileSync(
      join(scratch.path, "dashboard.yaml"),
      stringify({ groups: [{ name: "dashboard", rules: queries }] }),
    );
    expect(await promtool("check", "rules", "dashboard.yaml")).toContain(
      `${queries.length} rules found`,
    );
  });
});
