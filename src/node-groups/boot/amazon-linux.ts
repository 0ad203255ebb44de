/** Follows the boot of Amazon Linux: cloud-init's scripts, and then bootstrap.sh or nodeadm. */
import { FIELDS, MAX_PODS } from "../kubelet/fields.ts";
import { listSettings, only, typeOf, valueIn } from "../kubelet/settings.ts";
import { sameValue } from "../kubelet/value-types.ts";
import { EXTRA_ARGS, EXTRA_ARGS_OPTION } from "./bootstrap-sh.ts";
import { cloudInitActions, type LocatedPart } from "./cloud-init.ts";
import { error, USE_USER_DATA } from "./findings.ts";
import { bodyBytes, NODE_CONFIG_TYPE } from "./mime.ts";
import { CLUSTER_FIELDS, NodeConfigReader } from "./node-config.ts";
import { Scripts, type BootstrapCall } from "./scripts.ts";
import { settingsInFlags, type SettingsReader } from "./settings-reader.ts";
import { isKnown, originAt, UNKNOWN, type Origin, type Source } from "./source.ts";
import { textOf, unzipped, withoutBase64 } from "./user-data.ts";

export const DROP_IN_DIRECTORY = "/etc/eks/nodeadm.d/";
/** The kubelet's own default. */
const KUBELET_MAX_PODS = 110;

/** Whether the node is told where its cluster is. `undefined` means that it cannot be told from here. */
export type NamesCluster = boolean | undefined;

export function followAl2(parts: readonly LocatedPart[], reader: SettingsReader): NamesCluster {
  for (const { origin } of parts.filter(({ type }) => type === NODE_CONFIG_TYPE)) {
    const message =
      "The user data has an AL2023 NodeConfig, which does not work on Amazon Linux 2.";
    reader.report(error("wrong-format", origin, message, `Remove it, and ${USE_USER_DATA}.`));
  }
  const scripts = followScripts("al2", parts, reader);
  const calls = scripts.bootstrapCalls;
  for (const finding of calls.flatMap(({ findings }) => findings)) reader.report(finding);

  const [first, ...later] = calls.filter(({ succeeds }) => succeeds);
  if (first) {
    const isSure = first.isCertain || later.length === 0;
    // systemd reads the flags from one quoted line of a unit, in which %% is a percent sign.
    const line = first.flags.replaceAll("\\\n", " ").trim();
    const locate = (word: string): Origin => findWord(word, first);
    if (isSure && !/['\n]/.test(line)) reader.readFlags(line.replaceAll("%%", "%"), locate);
    else reader.doubt("flag", first.origin);
    if (first.useMaxPods !== "true" && !reader.ledger.decider(MAX_PODS)) {
      reader.set(
        "config",
        first.origin,
        MAX_PODS,
        isKnown(first.useMaxPods) ? KUBELET_MAX_PODS : UNKNOWN,
      );
    }
    if (!first.isCertain && scripts.hasOpaque) reader.doubt("flag", first.origin);
    for (const call of first.isCertain ? later : []) reportSecondCall(first, call, reader);
  }

  scripts.findVariablesInProfiles();
  const variable = scripts.unreadVariables.get(EXTRA_ARGS);
  const settings = reader.ledger.settings();
  const lost = only(
    settingsInFlags(variable?.value ?? ""),
    (setting) =>
      !reader.ledger.isUnknown(setting) &&
      !sameValue(typeOf(setting), setting.value, valueIn(settings, setting)),
  );
  if (variable && listSettings(lost).length > 0) {
    const message = `${EXTRA_ARGS} does not reach the kubelet. bootstrap.sh reads it only from its own environment, and only if it is called without ${EXTRA_ARGS_OPTION}, which EKS always passes.`;
    reader.report({
      ...error("unused-variable", variable.origin, message, `Remove it, and ${USE_USER_DATA}.`),
      lost,
    });
  }
  if (calls.length > 0) return true;
  return scripts.hasOpaque ? undefined : false;
}

export function followAl2023(parts: readonly LocatedPart[], reader: SettingsReader): NamesCluster {
  const nodeadm = new NodeConfigReader(reader);
  for (const part of parts.filter(({ type }) => type === NODE_CONFIG_TYPE)) {
    nodeadm.read(
      { text: textOf(unzipped(withoutBase64(bodyBytes(part)))), origin: part.origin },
      "config",
    );
  }
  // nodeadm needs the cluster's details in its first pass, before any script has run.
  const namesCluster = CLUSTER_FIELDS.every((name) => nodeadm.clusterFields.has(name));

  const scripts = followScripts("al2023", parts, reader);
  const dropIns = [...scripts.files].filter(([path]) => `${path}/`.startsWith(DROP_IN_DIRECTORY));
  const unknown: Origin[] = [];
  for (const [path, source] of dropIns.sort(([a], [b]) => (a < b ? -1 : 1))) {
    if (source.text === UNKNOWN || !isKnown(path)) unknown.push(source.origin);
    else if (/^[^/]*\.(ya?ml|json)$/i.test(path.slice(DROP_IN_DIRECTORY.length)))
      nodeadm.read(source, "drop-in");
    else {
      const message = "nodeadm ignores this drop-in, because of its name.";
      reader.report(error("wrong-format", source.origin, message, "End the name in .yaml."));
    }
  }
  nodeadm.finish();
  for (const origin of unknown) reader.doubt("flag", origin);

  scripts.findVariablesInProfiles();
  const [first] = scripts.unreadVariables.values();
  if (first) {
    const names = [...scripts.unreadVariables.keys()].sort().join(" and ");
    const message = `The user data sets AL2's ${names}, which does not work on Amazon Linux 2023.`;
    const lost = settingsInFlags(scripts.unreadVariables.get(EXTRA_ARGS)?.value ?? "");
    reader.report({
      ...error("wrong-format", first.origin, message, `Remove that, and ${USE_USER_DATA}.`),
      lost,
    });
  }
  return namesCluster;
}

function followScripts(
  os: "al2" | "al2023",
  parts: readonly LocatedPart[],
  reader: SettingsReader,
): Scripts {
  const scripts = new Scripts(os, reader);
  for (const action of cloudInitActions(parts, (finding) => reader.report(finding)))
    scripts.follow(action);
  for (const [path, { text, origin }] of scripts.files) {
    const isUnit = /^\/etc\/(systemd\/system\/kubelet\.service|eks\/kubelet\/environment)/.test(
      path,
    );
    if (isUnit && /ARGS|ExecStart=|\uE000/.test(text)) scripts.onOpaque(origin, true);
    if (!path.startsWith("/etc/kubernetes/kubelet/")) continue;
    // The kubelet's own config files hold every field, and only a flag beats them.
    for (const field of FIELDS)
      if (field.name !== "labels") reader.doubt("drop-in", origin, { field });
  }
  return scripts;
}

function reportSecondCall(
  first: BootstrapCall,
  second: BootstrapCall,
  reader: SettingsReader,
): void {
  if (second.origin.isEks) {
    const message =
      "This calls bootstrap.sh, and so does EKS. Only the first call counts, so the node lacks the labels and taints that EKS passes, which make it a member of its group.";
    reader.report(
      error("bootstrap-twice", first.origin, message, `Remove the call, and ${USE_USER_DATA}.`),
    );
  } else if (second.isCertain && JSON.stringify(second.origin) !== JSON.stringify(first.origin)) {
    const message =
      "This calls bootstrap.sh after an earlier call has started the kubelet, so it changes nothing. Terraform's pre and post hooks count, and so does EKS's own call.";
    const finding = error(
      "bootstrap-twice",
      second.origin,
      message,
      `Keep one call, or remove yours and ${USE_USER_DATA}.`,
    );
    reader.report({ ...finding, lost: settingsInFlags(second.flags) });
  }
}

/** The line on which a flag, or else its value, was written. Failing that, the line of the call. */
function findWord(word: string, { sources, origin }: BootstrapCall): Origin {
  const value = word.replace(/^[^= ]*[= ]/, "");
  const texts = [
    word,
    word.replaceAll("%", "%%"),
    word.split(",")[0] ?? "",
    `'${value}'`,
    `'${value.split(",").at(-1)}'`,
  ];
  const places = sources.flatMap((source: Source) =>
    texts.map((text) => ({ source, offset: source.text.lastIndexOf(text) })),
  );
  const found = places.find(({ offset }) => offset >= 0);
  // EKS's script has unknown text of its own, which says nothing about where a whole unknown word is from.
  if (found && !word.startsWith(UNKNOWN)) return originAt(found.source, found.offset);
  return origin.isEks ? (sources[0]?.origin ?? origin) : origin;
}
