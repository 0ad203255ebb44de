/** Reads kubelet flags and KubeletConfiguration fields into the ledger, checking each as a kubelet does. */
import { distance } from "fastest-levenshtein";
import { keyProblem, kubeletMaySetLabel, labelValueProblem } from "../../model/keys.ts";
import { EFFECTS } from "../../model/taints.ts";
import { CONFIG_FIELDS, FIELDS, LABELS, TAINTS, type Field } from "../kubelet/fields.ts";
import { dig, nameOf, typeOf, type SettingId, type Settings } from "../kubelet/settings.ts";
import { describeType, fits, isMap, type ValueType } from "../kubelet/value-types.ts";
import { error, warning, type Finding } from "./findings.ts";
import { Ledger, type Channel } from "./ledger.ts";
import { isKnown, UNKNOWN, type Origin } from "./source.ts";

const BY_FLAG = new Map(FIELDS.flatMap((field) => (field.flag ? [[field.flag, field]] : [])));
/** A flag for any other map or list replaces what the config has. */
const ADDED_TO_CONFIG = ["labels", "featureGates"];
/** Real flags that look like misspellings of those in the table. */
const LOOKALIKES = ["enable-load-reader", "vmodule"];
const MAX_FINDINGS = 25;
const NO_JOIN = "so the kubelet does not start";

export class SettingsReader {
  readonly ledger = new Ledger();
  readonly findings: Finding[] = [];
  private readonly reported = new Set<string>();

  /** A loop or a function can meet the same fault again, and it is reported once. */
  report(finding: Finding): void {
    const identity = JSON.stringify([finding.message, finding.origin]);
    if (this.reported.has(identity)) return;
    this.reported.add(identity);
    // A flood of warnings must not crowd out an error.
    const alike = this.findings.filter(({ severity }) => severity === finding.severity);
    if (alike.length < MAX_FINDINGS) this.findings.push(finding);
  }

  doubt(channel: Channel, origin: Origin, id: Partial<SettingId> = {}): void {
    this.ledger.add({ action: "doubt", channel, origin, ...id });
  }

  /** Records one value, or each entry of a map. */
  set(channel: Channel, origin: Origin, id: SettingId, value: unknown): void {
    const { field, key } = id;
    const type = typeOf(id);
    if (type.kind === "map" && isMap(value)) {
      for (const [name, item] of Object.entries(value))
        this.set(channel, origin, { field, key: name }, item);
    } else if (key !== undefined && !isKnown(key)) this.doubt(channel, origin, { field });
    else if (!isKnown(JSON.stringify(value) ?? "")) this.doubt(channel, origin, id);
    else {
      const problem = keyProblemOf(id, value);
      if (!problem && fits(type, value))
        return this.ledger.add({ action: "set", channel, origin, ...id, value });
      const message = `${problem ?? `${nameOf(id)} is not ${describeType(type)}`}, ${NO_JOIN}.`;
      const fix =
        field === LABELS
          ? "Correct it, or let the controller's top-level `labels` set it."
          : "Correct it.";
      this.report(error("bad-setting", origin, message, fix));
    }
  }

  /** Reads a KubeletConfiguration. `locate` gives the place of a path in it. */
  readConfig(
    channel: Channel,
    config: unknown,
    locate: (path: string[]) => Origin,
    path: string[] = [],
  ): void {
    if (!isMap(config)) return;
    const prefix = path.map((key) => `${key}.`).join("");
    const candidates = CONFIG_FIELDS.filter(({ name }) => name.startsWith(prefix));
    const keys = candidates.map(({ name }) => name.slice(prefix.length).split(".")[0] ?? "");
    for (const [key, value] of Object.entries(config)) {
      const here = [...path, key];
      const field = candidates.find(({ name }) => name === prefix + key && !key.includes("."));
      if (value === null || ["apiVersion", "kind"].includes(prefix + key)) continue;
      if (field?.type.kind === "map" && isMap(value)) {
        for (const [name, item] of Object.entries(value)) {
          this.set(channel, locate([...here, name]), { field, key: name }, item);
        }
      } else if (field) this.set(channel, locate(here), { field }, value);
      else if (prefix + key === "registerWithTaints")
        this.readTaintList(channel, locate(here), value);
      else if (keys.includes(key)) this.readConfig(channel, value, locate, here);
      else if (isKnown(key)) this.reportUnknownKey(key, keys, "The kubelet", locate(here));
      else this.doubt(channel, locate(here));
    }
  }

  /** A key that is far from every known one may be newer than this program, and is only a warning. */
  reportUnknownKey(key: string, known: readonly string[], reader: string, origin: Origin): void {
    const meant = misspellingOf(key, known);
    this.report(
      meant
        ? error(
            "unknown-field",
            origin,
            `${reader} has no such key, so its value does not arrive.`,
            `Write ${meant}.`,
          )
        : warning(
            "unknown-field",
            origin,
            `${reader} is not known to have this key here.`,
            "Check its spelling and indentation, unless it is newer than this program.",
          ),
    );
  }

  /** Reads a command line as systemd splits it. `locate` gives the place of a word. */
  readFlags(line: string, locate: (word: string) => Origin): void {
    const words = (line.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? []).map((raw) =>
      raw.replace(/["']/g, ""),
    );
    for (let index = 0; index < words.length; index++) {
      const word = words[index] ?? "";
      const [, spelling, inline] = /^--?([^=]+)(?:=(.*))?$/s.exec(word) ?? [];
      if (!isKnown(spelling ?? word)) {
        this.doubt("flag", locate(word));
        continue;
      }
      if (spelling === undefined) {
        const fix = "Remove the space inside the flag before it.";
        this.report(
          error(
            "bad-setting",
            locate(word),
            `A word among the flags is not a flag, ${NO_JOIN}.`,
            fix,
          ),
        );
        continue;
      }
      const name = spelling.replaceAll("_", "-");
      const field = BY_FLAG.get(name);
      const takesNext = field ? field.type.kind !== "boolean" : !words[index + 1]?.startsWith("-");
      const text = inline ?? (takesNext ? words[++index] : "true");
      const origin = locate(inline === undefined && takesNext ? `${word} ${text}` : word);
      if (field && text !== undefined) this.readFlag(field, text, origin);
      else if (field)
        this.report(
          error("bad-setting", origin, `--${name} has no value, ${NO_JOIN}.`, "Give it one."),
        );
      else {
        const meant = !LOOKALIKES.includes(name) && misspellingOf(name, [...BY_FLAG.keys()]);
        if (meant)
          this.report(
            error("bad-setting", origin, `A flag is misspelt, ${NO_JOIN}.`, `Write --${meant}.`),
          );
      }
    }
  }

  private readFlag(field: Field, text: string, origin: Origin): void {
    const { type } = field;
    const items = text.split(",").filter(Boolean);
    const isRepeated = this.ledger.uses("flag", field);
    if (type.kind !== "map") {
      // Repeating a list's flag adds to the list.
      const earlier =
        type.kind === "list" && isRepeated ? this.ledger.decider({ field }) : undefined;
      const before = earlier ? (earlier.action === "set" ? [earlier.value].flat() : [UNKNOWN]) : [];
      return this.set(
        "flag",
        origin,
        { field },
        type.kind === "list" ? [...before, ...items] : fromFlag(type, text),
      );
    }
    // Of several flags for taints only the last counts. Those for other maps add up.
    if (field === TAINTS || !(isRepeated || ADDED_TO_CONFIG.includes(field.name))) {
      this.ledger.add({ action: "clear", channel: "flag", origin, field });
    }
    for (const item of items) {
      const shape = field === TAINTS ? /^([^=:]*)(?:=([^:]*))?(:.*)$/ : /^([^=<]*)[=<](.*)$/;
      const [, key, value = "", effect = ""] = shape.exec(item) ?? [];
      if (key !== undefined && (field === TAINTS || item[key.length] === (type.sign ?? "="))) {
        this.set("flag", origin, { field, key: key + effect }, fromFlag(type.of, value));
      } else if (!isKnown(item)) this.doubt("flag", origin, { field });
      else {
        const form = field === TAINTS ? "KEY=VALUE:EFFECT" : `KEY${type.sign ?? "="}VALUE`;
        this.report(
          error(
            "bad-setting",
            origin,
            `An entry of --${field.flag} is malformed, ${NO_JOIN}.`,
            `Write ${form}.`,
          ),
        );
      }
    }
  }

  private readTaintList(channel: Channel, origin: Origin, list: unknown): void {
    this.ledger.add({ action: "clear", channel, origin, field: TAINTS });
    for (const item of [list].flat()) {
      const key = ["key", "effect"].map((name) => dig(item, name)).join(":");
      this.set(channel, origin, { field: TAINTS, key }, dig(item, "value") ?? "");
    }
  }
}

/** The settings in flags that never reach a kubelet. */
export function settingsInFlags(line: string): Settings {
  const reader = new SettingsReader();
  reader.readFlags(line, () => ({}));
  return reader.ledger.settings();
}

function fromFlag(type: ValueType, text: string): unknown {
  if (type.kind === "integer" && /^-?\d+$/.test(text)) return Number(text);
  if (type.kind !== "boolean") return text;
  return /^(1|t|true)$/i.test(text) || (/^(0|f|false)$/i.test(text) ? false : text);
}

/** A bad key is not quoted, since it may be any text at all. */
function keyProblemOf({ field, key }: SettingId, value: unknown): string | undefined {
  if (key === undefined || field.type.kind !== "map") return undefined;
  if (field !== LABELS && field !== TAINTS) {
    const { keys } = field.type;
    return keys && !keys.includes(key)
      ? `A key of ${nameOf({ field })} is not one of ${keys.join(", ")}`
      : undefined;
  }
  const [name = "", effect] = field === TAINTS ? key.split(":") : [key];
  const noun = field === TAINTS ? "taint" : "label";
  if (keyProblem(name)) return `The key of a ${noun} is not valid`;
  if (typeof value === "string" && labelValueProblem(value))
    return `The value of the ${noun} ${name} is not valid`;
  if (field === LABELS)
    return kubeletMaySetLabel(name) ? undefined : `A kubelet may not set the label ${name}`;
  return EFFECTS.some((known) => known === effect)
    ? undefined
    : `The effect of the taint ${name} is not one of ${EFFECTS.join(", ")}`;
}

function misspellingOf(typed: string, known: readonly string[]): string | undefined {
  const fold = (text: string): string => text.toLowerCase().replace(/[-_]/g, "");
  const allowed = typed.length < 6 ? 0 : typed.length < 12 ? 1 : 2;
  return typed.length > 60
    ? undefined
    : known.find((name) => distance(fold(name), fold(typed)) <= allowed);
}
