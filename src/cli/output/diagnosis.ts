/** Turns what `status` has read into its summary, and into problems that each name a remedy. */
import { groupKnown } from "../../base/maps.ts";
import { revisionOf } from "../../kube/config-revision.ts";
import type { Leader } from "../../kube/leader.ts";
import { PAUSED_LABEL } from "../../model/keys.ts";
import { describeSkip, type Skip } from "../../model/outcome.ts";
import type { Policy } from "../../model/policy.ts";
import type { Reason } from "../../model/reasons.ts";
import { approvalFor, describeHold } from "../../plan/brake.ts";
import { stateOf, type NodeState } from "../../plan/explain.ts";
import type { FleetPlan } from "../../plan/fleet.ts";
import { LOST_CONFIG } from "../../plan/gate.ts";
import type { ConfigText } from "../inputs/config.ts";
import { isRoutine } from "./notes.ts";
import { skipsOf } from "./plan.ts";
import { someOf } from "./terminal.ts";

export interface Findings {
  config: ConfigText;
  leader: Leader | "none" | "denied";
  /** Why the config cannot be loaded. There is then no `fleet`. */
  invalid?: string;
  fleet?: Fleet;
  now: number;
}

interface Fleet {
  policy: Policy;
  warnings: readonly string[];
  plan: FleetPlan;
  /** By the node's name: what the API server said against its patch. */
  refusals: ReadonlyMap<string, readonly Skip[]>;
}

export interface Problem {
  kind: Reason | "no-leader" | "config-invalid" | "config-lost" | "config-not-loaded" | "pending";
  message: string;
  nodes: string[];
  remedy: string;
}

export interface Diagnosis {
  /** Absent where nobody leads, or where the Lease may not be read. */
  leader?: Leader;
  isLeaseDenied: boolean;
  config: { source: string | undefined; isLoadedByLeader: boolean | undefined };
  nodes?: Partial<Record<NodeState, number>>;
  pins: { name: string; holders: string[] }[];
  problems: Problem[];
  now: number;
}

const AWS_REMEDY =
  "This is what AWS told you. Look for `an AWS call failed` in the controller's log to see what it is told.";
const REMEDIES: Partial<Record<Reason, string>> = {
  "gate-held":
    "Fix that cause. `kubectl taint node NODE KEY-` lets pods onto one node without its keys.",
  "gate-unmanaged": "Widen node_selector, or stop registering these nodes with the gate.",
  "pin-shortfall":
    "Add a Ready, uncordoned node that matches the pin's selector, in the zone of its claim if it has one.",
  "write-refused": "Exempt the controller's service account from that policy, or drop the rule.",
  "write-dropped": "Exempt the key from that webhook or policy, or drop the rule.",
  "lookup-failed": AWS_REMEDY,
  "source-denied": AWS_REMEDY,
  "not-found":
    "Check that your AWS credentials are for the nodes' account. Delete a node whose instance is long gone.",
  paused: `When the work on it is done: \`kubectl label node NODE ${PAUSED_LABEL}-\`.`,
};
/** These keep pods from running, so they come before the other skips. */
const URGENT: readonly Reason[] = [
  "gate-held",
  "gate-unmanaged",
  "pin-shortfall",
  "write-refused",
  "write-dropped",
];

export function diagnose(findings: Findings): Diagnosis {
  const { config, fleet, now } = findings;
  const lease = typeof findings.leader === "object" ? findings.leader : undefined;
  const leader = lease?.holder && lease.expiresAt > now ? lease : undefined;
  const isLoadedByLeader =
    leader?.configDigest === undefined || config.source === undefined
      ? undefined
      : leader.configDigest === revisionOf(config.text, now).digest;
  const byState = groupKnown(fleet?.plan.nodes ?? [], (plan) =>
    fleet?.refusals.has(plan.node.name) ? "failing" : fleet && stateOf(fleet.policy, plan),
  );
  const problems = [
    ...(leader || findings.leader === "denied" ? [] : [noLeader(findings, lease)]),
    ...configProblems(findings, isLoadedByLeader),
    ...(fleet ? fleetProblems(fleet, now) : []),
  ];
  const pending = byState.get("pending")?.map(({ node }) => node.name);
  if (pending) {
    const remedy =
      "A leader makes them within seconds. If they stay, `eks-node-labeler plan` shows them, and the leader's log says why.";
    problems.push({
      kind: "pending",
      message: "changes have not been made yet",
      nodes: pending,
      remedy,
    });
  }
  return {
    leader,
    isLeaseDenied: findings.leader === "denied",
    config: { source: config.source, isLoadedByLeader },
    nodes: fleet && Object.fromEntries([...byState].map(([state, { length }]) => [state, length])),
    pins: (fleet?.plan.pins ?? []).map(({ pin }) => ({
      name: pin.key,
      holders: (fleet?.plan.nodes ?? []).flatMap(({ node }) =>
        Object.hasOwn(node.labels, pin.key) ? [node.name] : [],
      ),
    })),
    problems,
    now,
  };
}

function noLeader({ config }: Findings, lease: Leader | undefined): Problem {
  const namespace = lease?.namespace ?? config.namespace;
  const where = namespace === undefined ? "-A" : `-n ${namespace}`;
  return {
    kind: "no-leader",
    message: lease
      ? `nobody has held the Lease since ${new Date(lease.renewedAt).toISOString()}, so new nodes get no keys and stay gated`
      : "there is no Lease, so no controller has led, unless it is a dry run or lacks --leader-elect",
    nodes: [],
    remedy: `See whether its pods run: \`kubectl get pods ${where} -l app.kubernetes.io/name=eks-node-labeler\`.`,
  };
}

function configProblems(
  { config, invalid, fleet }: Findings,
  isLoadedByLeader: boolean | undefined,
): Problem[] {
  const problem = (kind: Problem["kind"], message: string, remedy: string): Problem[] => [
    { kind, message, nodes: [], remedy },
  ];
  if (invalid !== undefined)
    return problem(
      "config-invalid",
      invalid,
      "Fix it or roll it back now. A running pod keeps its last good config, but one that restarts exits.",
    );
  if (fleet?.policy.hasTypos)
    return problem("config-invalid", fleet.warnings.join("\n"), "Fix these lines.");
  if (fleet?.plan.isConfigLost) {
    const remedy =
      config.source === undefined
        ? "Name the controller's config with --config."
        : "Deploy the config again, for example with `helm rollback`. Gates hold until then.";
    return problem("config-lost", LOST_CONFIG, remedy);
  }
  // A file of the user's may differ from the deployed text in spacing alone.
  return isLoadedByLeader === false && config.namespace !== undefined
    ? problem(
        "config-not-loaded",
        "the leader runs another config than the deployed one",
        "The kubelet takes up to two minutes to deliver a ConfigMap. After that, the leader's log says why it refused the file.",
      )
    : [];
}

function fleetProblems({ plan, refusals }: Fleet, now: number): Problem[] {
  const holds = plan.holds.map((hold): Problem => ({
    kind: "over-budget",
    message: `the brake holds ${hold.target} ${hold.key} (${someOf(hold.rules, 2)}): ${describeHold(hold)}`,
    nodes: hold.nodes,
    remedy: `If it is a mistake, undo the edit. If it is meant, add this under safety.approve:\n- ${approvalFor(hold, now)}`,
  }));
  const skips = [
    ...skipsOf(plan),
    ...[...refusals].flatMap(([node, all]) => all.map((skip) => ({ ...skip, node }))),
  ].filter((skip) => !isRoutine(skip) || skip.reason === "paused");
  // A message often names its node, so only gates and pins get a problem for each cause.
  const groups = Map.groupBy(skips, (skip) =>
    skip.reason === "gate-held" || skip.reason === "pin-shortfall"
      ? `${skip.reason} ${describeSkip(skip)}`
      : skip.reason,
  );
  const problems = [...groups.values()].map((same): Problem => {
    const [first] = same as [(typeof skips)[number]];
    return {
      kind: first.reason,
      message: describeSkip(first),
      nodes: [...new Set(same.flatMap(({ node }) => node ?? []))],
      remedy:
        REMEDIES[first.reason] ??
        "Fix the rule or the tag. `eks-node-labeler plan` lists every such skip.",
    };
  });
  const isUrgent = ({ kind }: Problem): boolean => URGENT.some((reason) => reason === kind);
  return [...holds, ...problems.filter(isUrgent), ...problems.filter((each) => !isUrgent(each))];
}
