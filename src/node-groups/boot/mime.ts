/** The multipart documents that cloud-init, nodeadm and EKS read. */

export const SHELL_TYPE = "text/x-shellscript";
export const NODE_CONFIG_TYPE = "application/node.eks.aws";

export interface Part {
  type: string;
  /** The header lines and the body as they are written, so that a foreign part is not altered. */
  headers: readonly string[];
  body: string;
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
export function parseMultipart(text: string): Part[] | undefined {
  const document = parsePart(text.split("\n"));
  return document.type.startsWith("multipart/") ? leaves(document, 1) : undefined;
}

/** A part's body with its transfer encoding undone. */
export function decodedBody(part: Part): string {
  return /^base64$/i.test(header(part.headers, "content-transfer-encoding"))
    ? Buffer.from(part.body, "base64").toString()
    : part.body;
}

function leaves(part: Part, depth: number): Part[] {
  if (!part.type.startsWith("multipart/")) return [part];
  if (depth > MAX_NESTING) throw new Error(`its MIME parts nest more than ${MAX_NESTING} deep`);
  const [, quoted, bare] =
    /boundary\s*=\s*(?:"([^"]+)"|([^\s;]+))/i.exec(header(part.headers, "content-type")) ?? [];
  const delimiter = `--${quoted ?? bare}`;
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
  return sections.flatMap((section) => leaves(parsePart(section), depth + 1));
}

/** Headers end at the first line that is not one: EKS's own part has no blank line after them. */
function parsePart(lines: readonly string[]): Part {
  const found = lines.findIndex(
    (line, index) => !HEADER.test(line) && !(index && /^\s+\S/.test(line)),
  );
  const end = found < 0 ? lines.length : found;
  const headers = lines.slice(0, end);
  const type = header(headers, "content-type").split(";")[0]?.trim().toLowerCase() || "text/plain";
  return { type, headers, body: lines.slice(lines[end]?.trim() === "" ? end + 1 : end).join("\n") };
}

function header(headers: readonly string[], name: string): string {
  const unfolded = headers.join("\n").split(/\n(?!\s)/);
  const line = unfolded.find((candidate) => candidate.toLowerCase().startsWith(`${name}:`));
  return line?.slice(name.length + 1).trim() ?? "";
}
