/** Judges one target: what its nodes will get, and what will be lost or will stop them joining. */
import { builtInType } from "../../facts/instance-types/table.ts";
import { NODE_GROUP_LABEL } from "../../model/keys.ts";
import { withOsDefaults } from "../allocatable.ts";
import { readBoot, type Boot } from "../boot/boot.ts";
import { checkDelivery } from "../boot/delivery.ts";
import { error, isError, warning } from "../boot/findings.ts";
import { describeOrigin } from "../boot/source.ts";
import { OS_NAMES, type Os } from "../defaults.ts";
import {
  asSentence,
  checkAddresses,
  checkArchitectures,
  checkReservations,
  type Misfit,
} from "../fit.ts";
import { gateSettings, requiredSettings } from "../group-settings.ts";
import { fieldNamed, MAX_PODS } from "../kubelet/fields.ts";
import { listSettings, nameOf, overlay, type Setting, type Settings } from "../kubelet/settings.ts";
import { managedPods, type Networking } from "../max-pods.ts";
import type { NodeGroup } from "../schema.ts";
import { launchFindings, launchNotes } from "./launch.ts";
import { remedyFor, type Remedy } from "./remedy.ts";
import { rowsOf, type Row } from "./rows.ts";
import { guessOs, type LintFinding, type Target } from "./target.ts";

export interface LintContext {
  /** The config's entry for the target. */
  group?: NodeGroup;
  configPath?: string;
  gateTaint: string;
  /** The OS to take where the target names none. */
  os?: Os;
  networking: Networking;
}

export interface LintResult extends Pick<Target, "name" | "address" | "kind" | "instanceTypes"> {
  os: Os | undefined;
  rows: Row[];
  notes: string[];
  findings: LintFinding[];
  remedy?: Remedy;
}

export function isTargetOf({ name, selector }: NodeGroup, target: Target): boolean {
  const selected = selector.flatMap((term) =>
    term.key === NODE_GROUP_LABEL && term.operator === "in" ? term.values : [],
  );
  return [target.name, ...(target.aliases ?? [])].some(
    (alias) => alias === name || selected.includes(alias),
  );
}

export function lintTarget(given: Target, context: LintContext): LintResult {
  const { group, networking } = context;
  const os =
    given.os ?? (given.amiType ? undefined : (context.os ?? group?.os ?? guessOs(given.userData)));
  const instanceTypes =
    given.instanceTypes.length > 0 ? given.instanceTypes : (group?.instance_types ?? []);
  const types = instanceTypes.flatMap((name) => builtInType(name) ?? []);
  const wanted = group
    ? [
        ...requiredSettings(
          group,
          group.instance_types.flatMap((name) => builtInType(name) ?? []),
        ),
        ...listSettings(gateSettings(group, context.gateTaint)),
      ]
    : [];
  const target = { ...given, instanceTypes, kind: given.kind ?? kindOfFile(given, os, group) };
  const { name, address, kind, userData } = target;
  const findings = [
    ...(target.findings ?? []),
    ...launchFindings(target, os, wanted.length > 0, given.kind !== undefined),
  ];
  if (kind === "managed")
    findings.push(...checkArchitectures(instanceTypes, target.amiType).map(fromMisfit));
  const result = {
    name,
    address,
    kind,
    instanceTypes,
    os,
    rows: [],
    notes: launchNotes(target, os),
    findings,
  };

  if (typeof userData === "string" || !os) {
    const reason = typeof userData === "string" ? userData : whyNoOs(target);
    const message = `lint cannot tell whether the nodes will get the settings of ${group?.name} in the config.`;
    if (wanted.length > 0) findings.push(error("cannot-tell", undefined, message, reason));
    return { ...result, notes: [...result.notes, reason] };
  }

  const allKnown = types.length > 0 && types.length === instanceTypes.length;
  const eks =
    kind === "managed"
      ? overlay(target.api ?? {}, {
          maxPods: allKnown ? managedPods(types, networking) : undefined,
        })
      : undefined;
  const boot = readBoot(userData, { os, eks });
  const { ledger } = boot;
  // With an AMI of the user's own, EKS adds these once the node has joined.
  for (const setting of listSettings(kind === "custom_ami" ? (target.api ?? {}) : {})) {
    if (ledger.decider(setting)?.action !== "set")
      ledger.add({ ...setting, action: "set", channel: "flag", origin: { isEks: true } });
  }
  const stranded = target.noTemplate?.strandedUserData;
  const strandedBoot = stranded instanceof Buffer ? readBoot(stranded, { os, eks }) : undefined;
  findings.push(...boot.findings, ...(strandedBoot?.findings ?? []));
  if (group && group.os !== os) {
    const message = `The group runs ${OS_NAMES[os]}, and its entry in the config is for ${OS_NAMES[group.os]}.`;
    findings.push(
      error(
        "wrong-os",
        undefined,
        message,
        `Set "os: ${os}" and generate the user data again, or change the AMI.`,
      ),
    );
  }
  findings.push(...deliveryFindings(boot, wanted));

  const settings = ledger.settings();
  const onTypes = (allKnown ? types : [undefined]).map((type) => ({
    type,
    settings: withOsDefaults(settings, { os, type, vcpus: type?.vcpus, cleared: ledger.cleared() }),
  }));
  const pods = ledger.decider(MAX_PODS);
  const setsLimit = pods
    ? pods.action === "set" && !pods.origin.isEks
    : settings.maxPodsExpression !== undefined;
  for (const { type, settings: effective } of onTypes) {
    if (!type) continue;
    const isSure = !ledger.isUnknown({ field: fieldNamed("kubeReserved"), key: "memory" });
    const misfits = [
      ...(isSure ? checkReservations(type, effective) : []),
      ...(setsLimit ? checkAddresses(type, effective, networking) : []),
    ];
    findings.push(...misfits.map(fromMisfit));
  }

  const stated = statedIn(strandedBoot ?? boot);
  const isLost = findings.some(
    (finding) => isError(finding) && NEEDS_NEW_USER_DATA.includes(finding.code),
  );
  const hasSettings = wanted.length > 0 || Object.keys(stated).length > 0;
  const remedy =
    isLost && hasSettings ? remedyFor(target, os, group, stated, context.configPath) : undefined;
  return { ...result, rows: rowsOf(ledger, onTypes), remedy };
}

/** The findings that correcting one line does not mend. */
const NEEDS_NEW_USER_DATA: readonly LintFinding["code"][] = [
  "wrong-format",
  "unused-variable",
  "bootstrap-twice",
  "too-late",
  "settings-missing",
];

/** A file of user data that does not name its cluster must be one that EKS completes. */
function kindOfFile(
  { userData }: Target,
  os: Os | undefined,
  group: NodeGroup | undefined,
): Target["kind"] {
  if (group) return group.kind === "karpenter" ? "managed" : group.kind;
  return os && typeof userData !== "string" && readBoot(userData, { os }).namesCluster
    ? "self_managed"
    : "managed";
}

function whyNoOs({ amiType, userData }: Target): string {
  if (amiType) return `It is not judged, because the boot of ${amiType} is not modelled.`;
  return `Its OS is not known${userData.length === 0 ? ", and it has no user data" : ""}. Name it with --os.`;
}

/** All that the user data tries to set, whether that arrives or not. */
function statedIn({ ledger, findings }: Boot): Settings {
  const arriving = ledger.settings(({ origin }) => !origin.isEks);
  return overlay(arriving, ...findings.map(({ lost }) => lost ?? {}));
}

function deliveryFindings(boot: Boot, wanted: readonly Setting[]): LintFinding[] {
  const deliveries = checkDelivery(boot, wanted);
  const namesOf = (...results: string[]): string =>
    deliveries
      .flatMap(({ setting, result }) => (results.includes(result) ? nameOf(setting) : []))
      .join(", ");
  const [lost, unsure] = [namesOf("missing", "overridden"), namesOf("cannot-tell")];
  const origin = deliveries.find(({ result }) => result === "cannot-tell")?.origin ?? {};
  const fix = "Use the output of `user-data` for this group.";
  return [
    ...(lost
      ? [
          error<LintFinding["code"]>(
            "settings-missing",
            undefined,
            `The nodes will not get these as the config has them: ${lost}.`,
            fix,
          ),
        ]
      : []),
    ...(unsure
      ? [
          error(
            "cannot-tell",
            origin,
            `Whether the nodes get ${unsure} depends on what ${describeOrigin(origin)} does at boot.`,
            `Make that literal. ${fix}`,
          ),
        ]
      : []),
  ];
}

function fromMisfit({ isFatal, message, fix }: Misfit): LintFinding {
  return (isFatal ? error : warning)("does-not-fit", undefined, asSentence(message), fix);
}
