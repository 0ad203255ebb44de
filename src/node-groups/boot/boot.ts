/**
 * The one reader of user data, which `--merge`, `lint` and `verify` share. It follows a boot without
 * running anything, and gives the settings that the kubelet gets and the findings on the way.
 */
import { messageOf } from "../../base/errors.ts";
import { OS_NAMES, type Os } from "../defaults.ts";
import { findConflicts } from "../kubelet/conflicts.ts";
import { MAX_PODS, MAX_PODS_EXPRESSION, TAINTS } from "../kubelet/fields.ts";
import { kubeletFlags } from "../kubelet/flags.ts";
import {
  collectSettings,
  listSettings,
  nameOf,
  only,
  overlay,
  typeOf,
  type Settings,
} from "../kubelet/settings.ts";
import { sameValue } from "../kubelet/value-types.ts";
import { expressionProblem } from "../max-pods-expression.ts";
import { followAl2, followAl2023, type NamesCluster } from "./amazon-linux.ts";
import { BOOTSTRAP_PATH, EXTRA_ARGS_OPTION } from "./bootstrap-sh.ts";
import {
  checkEksCanMerge,
  CLUSTER_KEYS,
  isKubernetesEntry,
  readBottlerocket,
} from "./bottlerocket.ts";
import type { LocatedPart } from "./cloud-init.ts";
import { error, USE_USER_DATA, warning, type Finding } from "./findings.ts";
import type { Ledger } from "./ledger.ts";
import { newPart, NODE_CONFIG_TYPE, SHELL_TYPE } from "./mime.ts";
import { API_VERSION } from "./node-config.ts";
import { SettingsReader } from "./settings-reader.ts";
import { shellQuote } from "./shell/quote.ts";
import { describeOrigin, UNKNOWN } from "./source.ts";
import { parseUserData, type UserData } from "./user-data.ts";

export interface Launch {
  os: Os;
  /** What EKS adds for a managed group on its default AMI: its pod limit, labels and taints. */
  eks?: Settings;
}

export interface Boot {
  ledger: Ledger;
  findings: Finding[];
  /** Whether the user data itself, or EKS, tells the node where its cluster is. */
  namesCluster: NamesCluster;
}

const EKS = { isEks: true };
/** nodeadm sets these unless told otherwise. */
export const AL2023_CGROUPS = { kubeReservedCgroup: "/runtime", systemReservedCgroup: "/system" };

/** Reads user data as EC2 holds it. What cannot be decoded is a finding. */
export function readBoot(bytes: Buffer, launch: Launch): Boot {
  try {
    return followBoot(parseUserData(bytes), launch);
  } catch (failure) {
    if (failure instanceof TypeError) throw failure;
    const boot = followBoot({ parts: [] }, launch);
    const message = `The user data cannot be read (${messageOf(failure)}).`;
    return {
      ...boot,
      findings: [error("unreadable", undefined, message, `Correct it, or ${USE_USER_DATA}.`)],
    };
  }
}

export function followBoot(data: UserData, launch: Launch): Boot {
  const { os, eks } = launch;
  const reader = new SettingsReader();
  const wrongFormat = (format: string): void => {
    const message = `The user data ${format}, which does not work on ${OS_NAMES[os]}.`;
    reader.report(error("wrong-format", undefined, message, `Remove it, and ${USE_USER_DATA}.`));
  };
  const entries = data.toml?.entries ?? [];

  let namesCluster: NamesCluster;
  if (os === "bottlerocket") {
    if (data.parts.length > 0) wrongFormat("is Amazon Linux's MIME, script or NodeConfig");
    // The user's keys win over EKS's.
    for (const setting of listSettings(eks ?? {}))
      reader.set("config", EKS, setting, setting.value);
    if (data.toml) readBottlerocket(data.toml, reader);
    if (data.toml && eks) checkEksCanMerge(data.toml, reader);
    const keys = entries.filter(isKubernetesEntry).map(({ path }) => path[2]);
    namesCluster = eks !== undefined || CLUSTER_KEYS.every((key) => keys.includes(key));
  } else {
    if (entries.length > 0) {
      wrongFormat(
        entries[0]?.path[0] === "settings"
          ? "is Bottlerocket's TOML"
          : 'is a script with no "#!" line',
      );
    }
    const own = data.parts.map((part, index) => ({
      ...part,
      origin: data.isMultipart ? { part: index + 1 } : { line: data.firstLine },
    }));
    const added = eks ? [eksPart(os, eks)] : [];
    namesCluster =
      os === "al2"
        ? followAl2([...own, ...added], reader)
        : followAl2023([...added, ...own], reader);
  }

  reportDefects(data, os, reader);
  if (eks && os === "al2023") reportEksRivalry(eks, reader);
  reportOverrides(reader);
  reportConflicts(os, reader);
  if (namesCluster === false) {
    const missing = {
      al2: "never calls bootstrap.sh",
      al2023: "has no complete spec.cluster in a NodeConfig",
      bottlerocket: `lacks one of ${CLUSTER_KEYS.join(", ")}`,
    };
    const message = `The user data ${missing[os]}, and EKS adds nothing to it, so the node does not join.`;
    const fix =
      'Use the output of `user-data` for "kind: custom_ami" or "kind: self_managed". With terraform-aws-modules/eks, enable_bootstrap_user_data = true does this too.';
    reader.report(error("no-cluster", undefined, message, fix));
  }
  return { ledger: reader.ledger, findings: reader.findings, namesCluster };
}

/** On AL2 this is the last part. On AL2023 its place is not documented; see `reportEksRivalry`. */
function eksPart(os: Os, eks: Settings): LocatedPart {
  const flags = kubeletFlags(only(eks, ({ field }) => field !== MAX_PODS.field));
  if (os === "al2") {
    const line = shellQuote([...flags, `--max-pods=${eks.maxPods ?? UNKNOWN}`].join(" "));
    return {
      ...newPart(SHELL_TYPE, `#!/bin/bash\n${BOOTSTRAP_PATH} cluster ${EXTRA_ARGS_OPTION} ${line}`),
      origin: EKS,
    };
  }
  const cluster = { name: "a", apiServerEndpoint: "a", certificateAuthority: "YQ==", cidr: "a" };
  const spec = { cluster, kubelet: { config: { maxPods: eks.maxPods ?? UNKNOWN }, flags } };
  const text = JSON.stringify({ apiVersion: API_VERSION, kind: "NodeConfig", spec });
  return { ...newPart(NODE_CONFIG_TYPE, text), origin: EKS };
}

/** Where the user's NodeConfig and EKS's both set something, the result depends on their order. */
function reportEksRivalry(eks: Settings, reader: SettingsReader): void {
  const { ledger } = reader;
  const pods = ledger.decider(MAX_PODS);
  const expression = ledger.decider({ field: MAX_PODS_EXPRESSION });
  if (
    pods?.action === "set" &&
    pods.channel === "config" &&
    !pods.origin.isEks &&
    pods.value !== eks.maxPods
  ) {
    reader.doubt("config", pods.origin, MAX_PODS);
    const message = "EKS adds a maxPods of its own, and does not document which of the two wins.";
    const finding = warning(
      "eks-max-pods",
      pods.origin,
      message,
      "Set the limit with the flag --max-pods too, which beats both.",
    );
    reader.report({ ...finding, lost: collectSettings([pods]) });
  } else if (expression?.action === "set" && pods?.origin.isEks) {
    const message = "EKS adds a maxPods of its own, which beats maxPodsExpression.";
    reader.report(
      error(
        "eks-max-pods",
        expression.origin,
        message,
        "Use the flag --max-pods, or name an AMI in the launch template.",
      ),
    );
  }

  const own = ledger
    .stated()
    .find(({ field, channel, origin }) => field === TAINTS && channel === "flag" && !origin.isEks);
  const joinsThem = ledger.doubts().some(({ field }) => field === TAINTS);
  if (!eks.taints || !own || joinsThem) return;
  const kept = ledger.settings().taints ?? {};
  const both = overlay({ taints: kept }, { taints: eks.taints });
  const size = (taints = {}): number => Object.keys(taints).length;
  if (size(both.taints) === size(kept) && size(kept) === size(eks.taints)) return;
  reader.doubt("flag", own.origin, { field: TAINTS });
  const message =
    "The group has taints in the EKS API too. A kubelet obeys only its last flag for taints, so one of the two lists is lost.";
  reader.report(
    error(
      "eks-taints",
      own.origin,
      message,
      "Keep all of the group's taints in one place: in user data, or in the EKS API.",
    ),
  );
}

/** A later value for the same setting is taken to be meant. A flag that drops a whole map is not. */
function reportOverrides(reader: SettingsReader): void {
  for (const step of reader.ledger.stated()) {
    const decider = reader.ledger.decider(step);
    if (!decider || decider.action === "doubt" || (step.origin.isEks && decider.action === "set"))
      continue;
    if (decider.action === "set" && sameValue(typeOf(step), step.value, decider.value)) continue;
    const by = decider.origin.isEks ? "EKS" : `the one at ${describeOrigin(decider.origin)}`;
    const lost = step.origin.isEks ? undefined : collectSettings([step]);
    if (decider.action === "clear") {
      const message = `${nameOf(step)} is lost: a later ${decider.channel === "flag" ? "flag" : "list"}, ${by}, replaces all of ${nameOf({ field: step.field })}.`;
      reader.report({
        ...error("overridden", step.origin, message, "State all of them in one place."),
        lost,
      });
    } else {
      const report = decider.origin.isEks ? error : warning;
      const message = `This value of ${nameOf(step)} is overridden by ${by}.`;
      reader.report(
        report("overridden", step.origin, message, "Remove the value that is not meant."),
      );
    }
  }
}

function reportConflicts(os: Os, reader: SettingsReader): void {
  const { ledger } = reader;
  const settings = overlay(os === "al2023" ? AL2023_CGROUPS : {}, ledger.settings());
  for (const { setting, other, message } of findConflicts(settings)) {
    if (ledger.isUnknown(other)) continue;
    const sentence = `${message.replace(/^a/, "A")}.`;
    reader.report(error("bad-setting", ledger.decider(setting)?.origin, sentence, "Set both."));
  }
  const problem = settings.maxPodsExpression && expressionProblem(settings.maxPodsExpression);
  if (!problem) return;
  const origin = ledger.decider({ field: MAX_PODS_EXPRESSION })?.origin;
  reader.report(
    error("bad-setting", origin, `nodeadm ignores maxPodsExpression: ${problem}.`, "Correct it."),
  );
}

function reportDefects({ defects = [], parts }: UserData, os: Os, reader: SettingsReader): void {
  const hasScripts = parts.some(({ type }) => type !== NODE_CONFIG_TYPE);
  for (const { reason, stops } of defects) {
    const stopsNodeadm = os === "al2023" && stops !== "cloud-init";
    const stopsScripts = (hasScripts || os === "bottlerocket") && stops !== "nodeadm";
    if (!stopsNodeadm && !stopsScripts) continue;
    const message = `The user data ${reason}, so ${stopsNodeadm ? "nodeadm" : "the node"} does not read all of it.`;
    reader.report(
      error("bad-mime", undefined, message, "Correct that. `user-data --merge` does so too."),
    );
  }
}
