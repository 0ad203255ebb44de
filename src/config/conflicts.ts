/** Checks that span sections: keys that two features claim, and rules that would never settle. */
import {
  annotationKeyProblem,
  CAPACITY_TYPE_LABEL,
  keyProblem,
  kubeletMaySetLabel,
  ZONE_LABELS,
  labelValueProblem,
  PAUSED_LABEL,
} from "../model/keys.ts";
import { isRecordKey } from "../model/record.ts";
import { isSystemTaint } from "../model/taints.ts";
import { checkEc2Tags } from "./ec2-tags.ts";
import type { Report } from "./rules.ts";
import type { Config } from "./schema.ts";

const PAUSE_PROBLEM = `${PAUSED_LABEL} pauses a node, so only an administrator may set it`;

export function checkConflicts(config: Config, report: Report): void {
  checkEntries(config, report);
  checkPins(config, report);
  checkEc2Tags(config.ec2_tags, report);

  const written = [
    CAPACITY_TYPE_LABEL,
    ...[...config.labels, ...config.pins].map(({ name }) => name),
  ];
  for (const { key } of config.node_selector.filter((term) => written.includes(term.key))) {
    report("error", ["node_selector"], `node_selector cannot use ${key}, which this config writes`);
  }
  if (isSystemTaint(config.gate.taint)) {
    report(
      "error",
      ["gate", "taint"],
      `${config.gate.taint} belongs to Kubernetes or Karpenter, so it cannot be the gate`,
    );
  }
  config.from_tags.prefixes.forEach(({ label, annotation, taint }, index) => {
    const problem =
      annotation === undefined
        ? keyProblem(`${label ?? taint}x`)
        : annotationKeyProblem(`${annotation}x`);
    if (problem)
      report(
        "error",
        ["from_tags", "prefixes", index],
        `no valid key starts with "${label ?? annotation ?? taint}": ${problem}`,
      );
  });
  config.node_groups.forEach(({ name }, index) => {
    if (config.node_groups.findIndex((group) => group.name === name) < index) {
      report("error", ["node_groups", index, "name"], `there are two node groups named ${name}`);
    }
  });
}

function checkEntries(
  { labels, annotations, taints, pins, gate, eni_config }: Config,
  report: Report,
): void {
  labels.forEach(({ name }, index) => {
    if (name === PAUSED_LABEL) report("error", ["labels", index, "name"], PAUSE_PROBLEM);
    if (pins.some((pin) => pin.name === name))
      report("error", ["labels", index, "name"], `${name} belongs to a pin`);
  });
  annotations.forEach(({ name }, index) => {
    if (isRecordKey(name))
      report("error", ["annotations", index, "name"], `${name} belongs to the ownership record`);
  });
  if (eni_config && isRecordKey(eni_config.annotation)) {
    report(
      "error",
      ["eni_config", "annotation"],
      `${eni_config.annotation} belongs to the ownership record`,
    );
  }
  taints.forEach(({ name }, index) => {
    const path = ["taints", index, "name"];
    if (name === gate.taint)
      report("error", path, `${name} is the gate, which nodes register with`);
    if (isSystemTaint(name))
      report("advice", path, `${name} is in a domain whose taints are set but never removed`);
  });
}

function checkPins({ pins }: Config, report: Report): void {
  const names = pins.map(({ name }) => name);
  pins.forEach(({ name, value, selector, spread, per }, index) => {
    const fail = (field: string, message: string): void =>
      report("error", ["pins", index, field], message);
    if (names.indexOf(name) < index) fail("name", `there are two pins for ${name}`);
    if (name === CAPACITY_TYPE_LABEL) fail("name", `${name} is built in`);
    if (name === PAUSED_LABEL) fail("name", PAUSE_PROBLEM);
    const problem = labelValueProblem(value);
    if (problem) fail("value", problem);
    for (const { key } of selector.filter((term) => names.includes(term.key))) {
      fail("selector", `a pin cannot select on the pin ${key}: it might never settle`);
    }
    if (spread !== undefined && names.includes(spread))
      fail("spread", `a pin cannot spread over the pin ${spread}`);
    if (per === undefined) return;
    if (names.includes(per)) fail("per", `a pin cannot count for each value of the pin ${per}`);
    else if (!kubeletMaySetLabel(name) && kubeletMaySetLabel(per) && !ZONE_LABELS.includes(per)) {
      fail(
        "per",
        `a kubelet could give itself this pin by inventing a value of ${per}; use the zone, or a label under node-restriction.kubernetes.io/ that a rule sets`,
      );
    }
  });
}
