/**
 * Reads NodeConfig documents as nodeadm does: their configs merge in order, and their flags are
 * joined. https://github.com/awslabs/amazon-eks-ami/tree/main/nodeadm/internal/configprovider
 */
import { own } from "../../base/maps.ts";
import { MAX_PODS_EXPRESSION } from "../kubelet/fields.ts";
import { dig } from "../kubelet/settings.ts";
import { describeType, fits, isMap, type ValueType } from "../kubelet/value-types.ts";
import { error } from "./findings.ts";
import type { SettingsReader } from "./settings-reader.ts";
import { isKnown, MAX_TEXT_LENGTH, type Origin, type Source } from "./source.ts";
import { readYamlDocument, type YamlDocument } from "./yaml-document.ts";

export const API_VERSION = "node.eks.aws/v1alpha1";
export const CLUSTER_FIELDS = ["name", "apiServerEndpoint", "certificateAuthority", "cidr"];

const text: ValueType = { kind: "text" };
const texts: ValueType = { kind: "list", of: text };
const bool: ValueType = { kind: "boolean" };
/** A map whose content nodeadm does not check. */
const ANY: ValueType = { kind: "record", fields: {} };
const record = (fields: Record<string, ValueType>): ValueType => ({ kind: "record", fields });

/** The types of nodeadm/crds/node.eks.aws_nodeconfigs.yaml. */
export const NODE_CONFIG = record({
  apiVersion: text,
  kind: text,
  metadata: ANY,
  spec: record({
    cluster: record({
      ...Object.fromEntries(CLUSTER_FIELDS.map((name) => [name, text])),
      enableOutpost: bool,
      id: text,
    }),
    containerd: record({ baseRuntimeSpec: ANY, config: text }),
    featureGates: { kind: "map", of: bool },
    instance: record({
      environment: { kind: "map", of: { kind: "map", of: text } },
      localStorage: record({ disabledMounts: texts, mountPath: text, strategy: text }),
      network: record({ domains: texts, nameservers: texts }),
    }),
    kubelet: record({ config: ANY, flags: texts, maxPodsExpression: text }),
  }),
});

export class NodeConfigReader {
  /** The fields of `spec.cluster` that some document gives. */
  readonly clusterFields = new Set<string>();
  private readonly flags: Source[] = [];
  private readonly reader: SettingsReader;

  constructor(reader: SettingsReader) {
    this.reader = reader;
  }

  read(source: Source, channel: "config" | "drop-in"): void {
    const { reader } = this;
    if (source.text.length > MAX_TEXT_LENGTH) return reader.doubt("flag", source.origin);
    const document = readYamlDocument(source);
    const { data, locate } = document;
    if (!isKnown(source.text) && !isMap(data)) return reader.doubt("flag", source.origin);
    if (document.failure)
      return this.refuse(document.failure, "it is not valid YAML", "Correct that line.");
    for (const [key, expected] of Object.entries({ apiVersion: API_VERSION, kind: "NodeConfig" })) {
      if (dig(data, key) === expected) continue;
      return this.refuse(
        locate([key]),
        `its ${key} is wrong or absent`,
        `Write "${key}: ${expected}".`,
      );
    }
    if (document.second) {
      const message =
        "nodeadm reads only the first YAML document of a part, so this one is ignored.";
      reader.report(
        error("bad-node-config", document.second, message, "Give it a MIME part of its own."),
      );
    }
    this.check(NODE_CONFIG, data, [], document);

    for (const name of CLUSTER_FIELDS)
      if (dig(data, "spec", "cluster", name)) this.clusterFields.add(name);
    const authority = dig(data, "spec", "cluster", "certificateAuthority");
    if (
      typeof authority === "string" &&
      isKnown(authority) &&
      !/^([\w+/]{4})*([\w+/]{2}[\w+/=]=)?$/.test(authority.replaceAll("\n", ""))
    ) {
      this.refuse(
        locate(["spec", "cluster", "certificateAuthority"]),
        "its certificateAuthority is not base64",
        "Use certificateAuthority.data of `aws eks describe-cluster`.",
      );
    }

    const kubelet = dig(data, "spec", "kubelet");
    const at = (...path: (string | number)[]): Origin => locate(["spec", "kubelet", ...path]);
    reader.readConfig(channel, dig(kubelet, "config"), (path) => at("config", ...path));
    const expression = dig(kubelet, "maxPodsExpression");
    if (expression && typeof expression === "string") {
      reader.set(channel, at("maxPodsExpression"), { field: MAX_PODS_EXPRESSION }, expression);
    }
    const flags = dig(kubelet, "flags");
    if (!Array.isArray(flags)) return;
    flags.forEach((flag, index) =>
      this.flags.push({ text: String(flag ?? ""), origin: at("flags", index) }),
    );
  }

  /** A flag and its value may be separate items, so the flags are read once all are joined. */
  finish(): void {
    const line = this.flags.map((flag) => flag.text).join(" ");
    let from = 0;
    this.reader.readFlags(line, (word) => {
      const [start = ""] = word.split(/[ =]/);
      from = Math.max(from, line.indexOf(start, from));
      let end = 0;
      const offset = from++;
      return this.flags.find((flag) => (end += flag.text.length + 1) > offset)?.origin ?? {};
    });
  }

  private check(type: ValueType, value: unknown, path: string[], document: YamlDocument): void {
    if (value === null) return;
    const origin = document.locate(path);
    if (typeof value === "string" && !isKnown(value) && type.kind !== "text") {
      if (path.length < 2 || path[1] === "kubelet") this.reader.doubt("flag", origin);
    } else if (type.kind !== "record" || !isMap(value)) {
      const expected = type === ANY ? "a map" : describeType(type);
      if (!fits(type, value))
        this.refuse(
          origin,
          `${path.join(".")} is not ${expected}`,
          "Correct its type. Text that looks like a number needs quotes.",
        );
    } else if (type !== ANY) {
      for (const [key, item] of Object.entries(value)) {
        const itemType = own(type.fields, key);
        const place = document.locate([...path, key]);
        if (itemType) this.check(itemType, item, [...path, key], document);
        else if (!isKnown(key)) this.reader.doubt("flag", place);
        else if (
          path.at(-1) === "kubelet" ||
          ["kubelet", "cluster", "config", "flags"].includes(key)
        ) {
          const fix =
            "spec.kubelet takes config, flags and maxPodsExpression. Check the spelling and the indentation.";
          this.reader.report(error("unknown-field", place, "nodeadm ignores this key here.", fix));
        } else this.reader.reportUnknownKey(key, Object.keys(type.fields), "A NodeConfig", place);
      }
    }
  }

  private refuse(origin: Origin, reason: string, fix: string): void {
    const message = `nodeadm cannot decode this NodeConfig, so the node does not join: ${reason}.`;
    this.reader.report(error("bad-node-config", origin, message, fix));
  }
}
