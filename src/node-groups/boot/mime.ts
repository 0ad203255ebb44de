/** The multipart documents that cloud-init, nodeadm and EKS read. */

export const SHELL_TYPE = "text/x-shellscript";
export const NODE_CONFIG_TYPE = "application/node.eks.aws";

export interface Part {
  type: string;
  /** The header lines and the body as they are written, so that a foreign part is not altered. */
  headers: readonly string[];
  body: string;
}

/** A fault in a document that one of its two readers forgives. */
export interface Defect {
  reason: string;
  /** The reader that does not forgive it. */
  stops: "cloud-init" | "nodeadm" | "both";
}

const HEADER = /^[A-Za-z][\w-]*:/;
const MAX_NESTING = 4;

export function newPart(type: string, body: string, ...extraHeaders: string[]): Part {
  const charset = type.startsWith("text/") ? '; charset="utf-8"' : "";
  return { type, headers: [`Content-Type: ${type}${charset}`, ...extraHeaders], body };
}

export function formatMultipart(parts: readonly Part[]): string {
  let boundary = "==BOUNDARY==";
  for (let n = 2; parts.some(({ body }) => body.includes(`--${boundary}`)); n++) {
    boundary = `==BOUNDARY${n}==`;
  }
  return [
    "MIME-Version: 1.0",
    `Content-Type: multipart/mixed; boundary="${boundary}"`,
    "",
    ...parts.flatMap(({ headers, body }) => [`--${boundary}`, ...headers, "", body]),
    `--${boundary}--`,
    "",
  ].join("\n");
}

/** The parts of `text`, nested ones included, or nothing if it is not multipart. */
export function parseMultipart(text: string, defects: Defect[] = []): Part[] | undefined {
  const document = parsePart(text.split("\n"), []);
  return document.type.startsWith("multipart/") ? leaves(document, 1, defects) : undefined;
}

/** A part's body with its transfer encoding undone. */
export function bodyBytes({ headers, body }: Part): Buffer {
  const encoding = header(headers, "content-transfer-encoding").toLowerCase();
  if (encoding === "base64") return Buffer.from(body, "base64");
  if (encoding !== "quoted-printable") return Buffer.from(body);
  const bytes = Buffer.from(body)
    .toString("latin1")
    .replace(/=(?:\n|([\dA-F]{2}))/gi, (_, hex?: string) =>
      hex ? String.fromCharCode(parseInt(hex, 16)) : "",
    );
  return Buffer.from(bytes, "latin1");
}

export function filenameOf({ headers }: Part): string | undefined {
  return (
    parameter(header(headers, "content-disposition"), "filename") ??
    parameter(header(headers, "content-type"), "name")
  );
}

function parameter(value: string, name: string): string | undefined {
  const [, quoted, bare] =
    new RegExp(String.raw`;\s*${name}\s*=\s*(?:"([^"]+)"|([^\s;]+))`, "i").exec(value) ?? [];
  return quoted ?? bare;
}

function leaves(part: Part, depth: number, defects: Defect[]): Part[] {
  if (part.type === NODE_CONFIG_TYPE && depth > 2) {
    defects.push({ reason: "has a NodeConfig inside a nested MIME part", stops: "nodeadm" });
  }
  if (!part.type.startsWith("multipart/")) return [part];
  if (depth > MAX_NESTING) throw new Error(`its MIME parts nest more than ${MAX_NESTING} deep`);
  const delimiter = `--${parameter(header(part.headers, "content-type"), "boundary")}`;
  const sections: string[][] = [];
  let closed = false;
  for (const line of part.body.split("\n")) {
    if (line.trimEnd() === delimiter) {
      if (closed)
        throw new Error("it has a MIME part after a closing boundary, which a node would ignore");
      sections.push([]);
    } else if (line.trimEnd() === `${delimiter}--`) closed = true;
    else if (!closed) sections.at(-1)?.push(line);
  }
  if (sections.length === 0 && !closed) {
    throw new Error("the boundary in its Content-Type header starts no MIME part");
  }
  if (!closed) defects.push({ reason: "has no closing MIME boundary", stops: "nodeadm" });
  return sections.flatMap((section) => leaves(parsePart(section, defects), depth + 1, defects));
}

/** For cloud-init, headers end at the first line that is not one. EKS's part for AL2 relies on that. */
function parsePart(lines: readonly string[], defects: Defect[]): Part {
  const found = lines.findIndex(
    (line, index) => !HEADER.test(line) && !(index && /^\s+\S/.test(line)),
  );
  const end = found < 0 ? lines.length : found;
  const headers = lines.slice(0, end);
  if (lines[end]?.trim()) {
    defects.push({
      reason: "has a MIME part with no blank line after its headers",
      stops: "nodeadm",
    });
  }
  const type = header(headers, "content-type").split(";")[0]?.trim().toLowerCase() || "text/plain";
  return { type, headers, body: lines.slice(lines[end]?.trim() === "" ? end + 1 : end).join("\n") };
}

export function header(headers: readonly string[], name: string): string {
  const unfolded = headers.join("\n").split(/\n(?!\s)/);
  const line = unfolded.find((candidate) => candidate.toLowerCase().startsWith(`${name}:`));
  return line?.slice(name.length + 1).trim() ?? "";
}
