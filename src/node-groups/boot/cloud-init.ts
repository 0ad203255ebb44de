/**
 * What cloud-init does with user data, in its order: boothooks, `bootcmd`, `write_files`, and then
 * the scripts by file name, with `runcmd` as the script of that name.
 * https://github.com/canonical/cloud-init/blob/main/cloudinit/user_data.py
 */
import { dig } from "../kubelet/settings.ts";
import { isMap } from "../kubelet/value-types.ts";
import { error, type Finding } from "./findings.ts";
import { bodyBytes, filenameOf, header, SHELL_TYPE, type Part } from "./mime.ts";
import { shellQuote } from "./shell/quote.ts";
import { MENTIONS_KUBELET } from "./shell/simple-command.ts";
import { isKnown, UNKNOWN, type Origin, type Source } from "./source.ts";
import { textOf, typeByStart, unzipped } from "./user-data.ts";
import { readYamlDocument, type YamlDocument } from "./yaml-document.ts";

export type Action =
  /** `sources` run one after another in one shell. A script from a part has that part's `name`. */
  | { kind: "run"; name: string; sources: Source[]; isProgram: boolean }
  | { kind: "write"; path: string; content: Source; append: boolean }
  /** Something whose content is not in the user data, or is not followed. */
  | { kind: "opaque"; origin: Origin; mentionsKubelet: boolean };

export interface LocatedPart extends Part {
  origin: Origin;
}

interface Payload extends Source {
  type: string;
  filename: string | undefined;
  mergeType?: string;
}

/** An item of one of cloud-config's lists. */
interface Item {
  value: unknown;
  locate: (...path: string[]) => Origin;
}

const LISTS = ["bootcmd", "write_files", "runcmd"] as const;
const SCRIPT_TYPES = ["-per-once", "-per-boot", "-per-instance", ""].map((end) => SHELL_TYPE + end);
const GZIP_TYPE = /^application\/(x-)?(gzip|gunzip|compress)|^gzip\/document/;

export function cloudInitActions(
  parts: readonly LocatedPart[],
  report: (finding: Finding) => void,
): Action[] {
  const early: Action[] = [];
  const scripts = new Map(SCRIPT_TYPES.map((type) => [type, new Map<string, Action>()]));
  const lists: Record<(typeof LISTS)[number], Item[]> = {
    bootcmd: [],
    write_files: [],
    runcmd: [],
  };

  for (const [index, raw] of parts.flatMap(payloadsOf).entries()) {
    const name = (raw.filename ?? `part-${String(index + 1).padStart(3, "0")}`)
      .replaceAll("/", "_")
      .replace(/[^\w.()-]/g, "");
    const payload = raw.type === "text/jinja2" ? withoutJinja(raw) : raw;
    const { type, text, origin } = payload;
    if (scripts.has(type))
      scripts.get(type)?.set(name, { kind: "run", name, sources: [payload], isProgram: true });
    else if (type === "text/cloud-boothook") {
      const body = text.replace(/^#cloud-boothook\s*/, "");
      const line = (origin.line ?? 1) + text.split("\n").length - body.split("\n").length;
      early.push({
        kind: "run",
        name,
        sources: [{ text: body, origin: { ...origin, line } }],
        isProgram: true,
      });
    } else if (type === "text/cloud-config") {
      const document = readYamlDocument(payload);
      if (!document.failure) mergeLists(lists, document, payload, report);
      else if (!isKnown(text)) early.push(opaque(payload));
      else {
        const message = "This cloud-config is not valid YAML, so cloud-init ignores all of it.";
        report(error("unreadable", document.failure, message, "Correct that line."));
      }
    } else if (/include|handler|jsonp|jinja/.test(type)) early.push(opaque(payload));
    else if (type === "text/plain" && MENTIONS_KUBELET.test(text)) {
      const fix =
        "Start a script with #!/bin/bash, or give a NodeConfig the type application/node.eks.aws.";
      report(
        error(
          "wrong-format",
          origin,
          "This part has no type that a node reads, so it is ignored.",
          fix,
        ),
      );
    }
  }

  const commands = (name: "bootcmd" | "runcmd"): Action[] =>
    lists[name].length > 0
      ? [{ kind: "run", name, sources: lists[name].map(commandOf), isProgram: false }]
      : [];
  for (const action of commands("runcmd")) scripts.get(SHELL_TYPE)?.set("runcmd", action);
  const byName = (named: Map<string, Action>): Action[] =>
    [...named].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, action]) => action);
  return [
    ...early,
    ...commands("bootcmd"),
    ...lists.write_files.map(fileOf),
    ...[...scripts.values()].flatMap(byName),
  ];
}

function opaque({ text, origin }: Source): Action {
  return { kind: "opaque", origin, mentionsKubelet: MENTIONS_KUBELET.test(text) };
}

/** A part as cloud-init sees it: decoded, and typed by its first line. An archive holds several. */
function payloadsOf(part: LocatedPart): Payload[] {
  const isZipped = GZIP_TYPE.test(part.type);
  const text = textOf(isZipped ? unzipped(bodyBytes(part)) : bodyBytes(part));
  const isSniffed =
    isZipped || ["text/plain", "text/x-not-multipart", SHELL_TYPE].includes(part.type);
  const type = (isSniffed ? typeByStart(text) : undefined) ?? part.type;
  const payload = { type, text, origin: part.origin, filename: filenameOf(part) };
  if (type !== "text/cloud-config-archive") {
    return [
      {
        ...payload,
        mergeType: header(part.headers, "merge-type") || header(part.headers, "x-merge-type"),
      },
    ];
  }
  const { data, locate } = readYamlDocument(payload);
  return (Array.isArray(data) ? data : []).map((entry: unknown, index) => {
    const [content = "", stated, filename] = ["content", "type", "filename"].map((key) =>
      textAt(entry, key),
    );
    const body = typeof entry === "string" ? entry : content;
    const origin = locate(typeof entry === "string" ? [index] : [index, "content"]);
    return {
      type: stated ?? typeByStart(body) ?? "text/cloud-config",
      text: body,
      origin,
      filename,
    };
  });
}

/** Each `{{ value }}` becomes unknown text. A template with statements is not followed. */
function withoutJinja(payload: Payload): Payload {
  if (payload.text.includes("{%")) return payload;
  const text = payload.text
    .replace(/^\s*## template:.*\n/i, "")
    .replace(/\{\{[^{}]*\}\}/g, UNKNOWN);
  const origin = { ...payload.origin, line: (payload.origin.line ?? 1) + 1 };
  return { ...payload, type: typeByStart(text) ?? payload.type, text, origin };
}

/** A later cloud-config's list replaces an earlier one's, unless it asks to be appended. */
function mergeLists(
  lists: Record<string, Item[]>,
  { data, locate }: YamlDocument,
  { mergeType }: Payload,
  report: (finding: Finding) => void,
): void {
  const how = JSON.stringify([mergeType, dig(data, "merge_how"), dig(data, "merge_type")]);
  for (const name of LISTS) {
    const values = dig(data, name);
    if (!Array.isArray(values)) continue;
    const items = values.map((value: unknown, index) => ({
      value,
      locate: (...path: string[]) => locate([name, index, ...path]),
    }));
    const earlier = lists[name] ?? [];
    if (/append|prepend/.test(how)) {
      lists[name] = how.includes("prepend") ? [...items, ...earlier] : [...earlier, ...items];
    } else if (earlier.length === 0 || !how.includes("no_replace")) {
      lists[name] = items;
      const lost = earlier.find(({ value }) => MENTIONS_KUBELET.test(JSON.stringify(value)));
      if (!lost) continue;
      const message = `A later cloud-config part has its own ${name}, which replaces this one.`;
      report(error("commands-replaced", lost.locate(), message, `Put both lists in one ${name}.`));
    }
  }
}

/** A command is a line of shell, or a list of words that are taken literally. */
function commandOf({ value, locate }: Item): Source {
  const words = Array.isArray(value) ? value.map((word) => shellQuote(String(word))) : [value];
  return { text: isMap(value) ? "" : words.join(" "), origin: locate() };
}

function fileOf({ value, locate }: Item): Action {
  const content = dig(value, "content");
  const encoding = textAt(value, "encoding") ?? "";
  const bytes =
    content instanceof Uint8Array
      ? Buffer.from(content)
      : Buffer.from(textAt(value, "content") ?? "");
  const decoded = /b(ase)?64/i.test(encoding) ? Buffer.from(bytes.toString(), "base64") : bytes;
  const isFetched =
    dig(value, "source") !== undefined || (decoded !== bytes && !isKnown(bytes.toString()));
  return {
    kind: "write",
    path: textAt(value, "path") ?? "",
    content: { text: isFetched ? UNKNOWN : textOf(unzipped(decoded)), origin: locate("content") },
    append: dig(value, "append") === true,
  };
}

function textAt(map: unknown, key: string): string | undefined {
  const value = dig(map, key);
  return typeof value === "string" ? value : undefined;
}
