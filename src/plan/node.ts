/** The one planner. The controller, the webhook, `plan` and `explain` all call it. */
import { own, type StringMap } from "../base/maps.ts";
import type { Facts } from "../facts/facts.ts";
import {
  DROPPED_RULE,
  recordChange,
  splitTaintId,
  valueOn,
  type Change,
  type Precondition,
} from "../model/changes.ts";
import { PAUSED_LABEL } from "../model/keys.ts";
import { isInService, isManaged, isPaused } from "../model/node-state.ts";
import type { NodeView } from "../model/node.ts";
import {
  resolveKeys,
  type Proposal,
  type Skip,
  type Resolution,
  type Warning,
  type Why,
  type Winner,
} from "../model/outcome.ts";
import type { NodeTarget, Policy } from "../model/policy.ts";
import {
  describeUnreadable,
  isRecordKey,
  readNodeRecord,
  recordAnnotation,
  type NodeRecord,
} from "../model/record.ts";
import { isSystemTaint } from "../model/taints.ts";
import { Proposals, type PlanInput } from "../rules/proposals.ts";
import { gapOf } from "../rules/scope.ts";
import { converge, type Converged } from "./converge.ts";
import { mayStillBeTagged, planTags, type TagPlan } from "./ec2-tags.ts";
import { decideGate, keysInPlace, strandedGate } from "./gate.ts";

// Kubernetes allows 256 KiB of annotations in all. The rest is room for the record.
const ANNOTATION_BYTES_FOR_RULES = 224 * 1024;

export interface Plan {
  /** One patch makes all of these, the ownership record's included. */
  changes: Change[];
  /** Keys that the patch leaves alone, but must find unchanged. */
  preconditions: Precondition[];
  tags: TagPlan[];
  skips: Skip[];
  warnings: Warning[];
  /** What each rule said, lowest precedence first. */
  proposals: Proposal[];
  /** When the plan will differ by the passing of time alone. */
  recheckAt?: number;
}

export function emptyPlan(): Plan {
  return { changes: [], preconditions: [], tags: [], skips: [], warnings: [], proposals: [] };
}

export function planNode(
  policy: Policy,
  node: NodeView,
  facts: Facts,
  now: number,
  options: Pick<PlanInput, "wasInService" | "isConfigLost"> = {},
): Plan {
  const { record, unreadable } = readNodeRecord(node, policy.owner);
  const input: PlanInput = { policy, node, facts, now, record, ...options };
  const plan = emptyPlan();
  if (isPaused(node)) {
    plan.skips.push({ reason: "paused", message: `the node has the label ${PAUSED_LABEL}` });
    return plan;
  }
  const managed = isManaged(policy, node);
  if (!managed) plan.skips.push(...strandedGate(policy, node));

  const hasRules = managed && typeof node.instance !== "string";
  let next = hasRules ? planRules(input, plan) : withoutAbsentKeys(node, record);
  if (managed && typeof node.instance === "string") plan.skips.push(whyNoInstance(node.instance));
  next = dropFormerPins(input, next, plan);

  if (managed) {
    const gate = decideGate(input, plan.skips);
    plan.changes.push(...gate.changes);
    if (gate.changes.length > 0) plan.preconditions = keysInPlace(node, plan.proposals);
    plan.skips.push(...gate.skips);
    plan.recheckAt = gate.opensAt;
    if (unreadable) {
      const message = describeUnreadable(recordAnnotation(policy.owner), unreadable);
      plan.skips.push({ reason: "unreadable-record", message });
    }
  }
  plan.skips.push(...plan.tags.flatMap(({ skips }) => skips));
  if (hasRules ? unreadable !== "newer" : !unreadable)
    plan.changes.push(...recordChange(node, policy.owner, next));
  return plan;
}

/**
 * A kubelet can register with a record that lists a key which an administrator may add later. So
 * the record is cut down to the keys that the node has, even where no rule applies to the node.
 */
function withoutAbsentKeys(node: NodeView, record: NodeRecord): NodeRecord {
  const present = (target: NodeTarget, keys: readonly string[]): string[] =>
    keys.filter((key) => valueOn(node, { target, key }) !== undefined);
  return {
    ...record,
    labels: present("label", record.labels),
    annotations: present("annotation", record.annotations),
    taints: present("taint", record.taints),
  };
}

/** Adds what the rules ask for to `plan`, and returns the record that goes with it. */
function planRules(input: PlanInput, plan: Plan): NodeRecord {
  const { policy, node, facts, record } = input;
  const isComplete = facts.instance !== undefined && !facts.gap;
  if (!isComplete) plan.skips.push(gapOf(facts));
  const proposals = new Proposals(input);

  const settle = (target: NodeTarget, owned: readonly string[]): Settled => {
    const made = proposals.on(target);
    const current = proposals.current(target);
    const resolutions = resolveKeys(made);
    // A taint whose effect is misspelt keeps its key under every effect.
    const isMisspelt = (id: string): boolean =>
      target === "taint" && resolutions.get(splitTaintId(id).key)?.keepsCurrent === true;
    const result = converge({
      target,
      current,
      resolutions,
      owned,
      mayRemove: (key) => policy.prunes && isComplete && !isMisspelt(key),
      veto: target === "annotation" ? annotationSizeVeto(current) : undefined,
    });
    plan.proposals.push(...made);
    plan.changes.push(...result.changes);
    // The gap is reported once, above, and not again for each key that waits for it.
    plan.skips.push(
      ...result.skips.filter(({ reason }) => isComplete || reason !== gapOf(facts).reason),
    );
    return { ...result, resolutions };
  };

  const pinKeys = policy.pins.map(({ key }) => key);
  const isPin = (key: string): boolean => pinKeys.includes(key);
  const labels = settle(
    "label",
    [...record.labels, ...record.pins].filter((key) => !isPin(key)),
  );
  proposals.labelsResolved(labels.changes, labels.resolutions);
  const annotations = settle(
    "annotation",
    record.annotations.filter((key) => !isRecordKey(key)),
  );
  const taints = settle(
    "taint",
    record.taints.filter((id) => isRemovableTaint(policy, id)),
  );

  const tags = planTags(proposals.context, node);
  plan.proposals.push(...tags.proposals);
  plan.tags = tags.plans;
  plan.warnings = [
    ...proposals.warnings,
    ...(isInService(input) ? consequences(policy, plan.changes) : []),
  ];
  const isFormerPin = (key: string): boolean =>
    record.pins.includes(key) && !labels.resolutions.get(key)?.winner;
  return {
    labels: [...labels.owned.filter((key) => !isFormerPin(key)), ...record.labels.filter(isPin)],
    annotations: annotations.owned,
    taints: taints.owned.filter((id) => isRemovableTaint(policy, id)),
    pins: record.pins.filter(
      (key) => isPin(key) || (isFormerPin(key) && labels.owned.includes(key)),
    ),
    tagged: [
      ...policy.needs.attached,
      ...record.tagged.filter((kind) => mayStillBeTagged(policy, facts, kind)),
    ],
  };
}

interface Settled extends Converged<NodeTarget> {
  resolutions: ReadonlyMap<string, Resolution>;
}

/** Pins depend on neither AWS nor `node_selector`, so neither does the removal of a dropped one. */
function dropFormerPins({ policy, node }: PlanInput, record: NodeRecord, plan: Plan): NodeRecord {
  const former = record.pins.filter((key) => !policy.pins.some((pin) => pin.key === key));
  const dropped = former.filter((key) => !policy.labels.some((rule) => rule.key === key));
  if (!policy.prunes || dropped.length === 0) return record;
  for (const key of new Set(dropped)) {
    const before = own(node.labels, key);
    if (before !== undefined)
      plan.changes.push({ target: "label", key, before, rule: DROPPED_RULE });
  }
  return { ...record, pins: record.pins.filter((key) => !dropped.includes(key)) };
}

/** Skips an annotation that would get the whole patch rejected, so that the other keys are written. */
function annotationSizeVeto(current: StringMap): (key: string, winner: Winner) => Why | undefined {
  const size = (key: string, value: string | undefined): number =>
    value === undefined ? 0 : Buffer.byteLength(key) + Buffer.byteLength(value);
  let total: number | undefined;
  return (key, { value }) => {
    const growth = size(key, value) - size(key, own(current, key));
    if (growth <= 0) return undefined;
    total ??= Object.entries(current).reduce(
      (sum, [name, text]) => sum + (isRecordKey(name) ? 0 : size(name, text)),
      0,
    );
    if (total + growth > ANNOTATION_BYTES_FOR_RULES) {
      const message = "the node's annotations would come too close to Kubernetes' limit of 256 KiB";
      return { reason: "invalid-value", message };
    }
    total += growth;
    return undefined;
  };
}

/** What the changes do to a node in service, beyond what they say. */
export function consequences(policy: Policy, changes: readonly Change[]): Warning[] {
  return changes.flatMap(({ target, key, after }): Warning[] => {
    if (target === "taint" && after !== undefined && key.endsWith(":NoExecute")) {
      return [
        {
          kind: "evicts-pods",
          message: `the taint ${key} evicts running pods that do not tolerate it`,
        },
      ];
    }
    if (target === "annotation" && key === policy.eniConfig?.annotation) {
      const message =
        "the ENIConfig changes on a running node; its existing ENIs keep the old subnet";
      return [{ kind: "eni-config", message }];
    }
    return [];
  });
}

function isRemovableTaint(policy: Policy, id: string): boolean {
  const { key } = splitTaintId(id);
  return !isSystemTaint(key) && key !== policy.gate.taint;
}

function whyNoInstance(why: string): Skip {
  if (why === "no-provider-id") return { reason: why, message: "the node has no providerID yet" };
  return {
    reason: "not-ec2",
    message:
      why === "fargate" ? "a Fargate node has no instance" : "the node is not an EC2 instance",
  };
}
