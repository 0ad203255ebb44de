/** Decodes user data and splits it into documents. No error raised here quotes it. */
// oxlint-disable-next-line no-restricted-imports -- Decompression does no I/O.
import { gunzipSync } from "node:zlib";
import {
  newPart,
  NODE_CONFIG_TYPE,
  parseMultipart,
  SHELL_TYPE,
  type Defect,
  type Part,
} from "./mime.ts";
import { readToml, type Toml } from "./toml.ts";

/** What EC2 accepts, before base64. */
export const MAX_USER_DATA_BYTES = 16_384;
/** Above what that much gzip holds of any real script. */
export const MAX_DECODED_BYTES = 256 * 1024;

export interface UserData {
  /** Amazon Linux's forms, all as MIME parts. */
  parts: readonly Part[];
  isMultipart?: boolean;
  /** The line on which a single document starts, after any blank ones. */
  firstLine?: number;
  /** Bottlerocket's form. */
  toml?: Toml;
  /** Faults of form, which the reader looks past and a merge repairs. */
  defects?: readonly Defect[];
}

/** How cloud-init tells a document's type. A longer start comes before one that it begins with. */
const TYPES_BY_START = [
  ["#!", SHELL_TYPE],
  ["#cloud-config-archive", "text/cloud-config-archive"],
  ["#cloud-config-jsonp", "text/cloud-config-jsonp"],
  ["#cloud-config", "text/cloud-config"],
  ["#cloud-boothook", "text/cloud-boothook"],
  ["#include", "text/x-include-url"],
  ["#part-handler", "text/part-handler"],
  ["## template: jinja", "text/jinja2"],
] as const;

export function typeByStart(text: string): string | undefined {
  const start = text.trimStart().slice(0, 30).toLowerCase();
  return TYPES_BY_START.find(([prefix]) => start.startsWith(prefix))?.[1];
}

export function isGzip(bytes: Uint8Array): boolean {
  return bytes[0] === 0x1f && bytes[1] === 0x8b;
}

export function unzipped(bytes: Buffer): Buffer {
  try {
    return isGzip(bytes) ? gunzipSync(bytes, { maxOutputLength: MAX_DECODED_BYTES }) : bytes;
  } catch {
    throw new Error(`its gzip is damaged, or holds more than ${MAX_DECODED_BYTES / 1024} KiB`);
  }
}

/** The bytes that `bytes` encode, if they are base64, or else `bytes` themselves. */
export function withoutBase64(bytes: Buffer): Buffer {
  const text = bytes.toString("latin1").trim();
  return /^[A-Za-z0-9+/\r\n]{8,}={0,2}$/.test(text) ? Buffer.from(text, "base64") : bytes;
}

/** Text with the line ends that cloud-init gives a script. */
export function textOf(bytes: Buffer): string {
  return bytes.toString().replaceAll("\r\n", "\n");
}

/** Throws, with a phrase that starts with "it", if this is in no format that a node reads. */
export function parseUserData(bytes: Buffer): UserData {
  const defects: Defect[] = [];
  const decoded = withoutBase64(bytes);
  if (decoded !== bytes)
    defects.push({ reason: "is encoded in base64 twice", stops: "cloud-init" });
  const raw = textOf(unzipped(decoded));
  if (raw.length > MAX_DECODED_BYTES)
    throw new Error(`it is larger than ${MAX_DECODED_BYTES / 1024} KiB`);
  if (raw.startsWith("\uFEFF"))
    defects.push({ reason: "starts with a byte order mark", stops: "both" });
  const text = raw.trimStart();
  if (text === "") return { parts: [] };

  const parts = parseMultipart(text, defects);
  if (parts) {
    if (/^\s/.test(raw.replace("\uFEFF", ""))) {
      defects.push({ reason: "has blank space before its MIME headers", stops: "both" });
    }
    if (!/mime-version:/i.test(text.slice(0, 4096))) {
      defects.push({ reason: "has no MIME-Version header", stops: "cloud-init" });
    }
    return { parts, isMultipart: true, defects };
  }
  const isNodeConfig =
    /^[ \t{]*"?(apiVersion"?:\s*["']?node\.eks\.aws|kind"?:\s*["']?NodeConfig)/m.test(text);
  const type = typeByStart(text) ?? (isNodeConfig ? NODE_CONFIG_TYPE : undefined);
  const firstLine = raw.slice(0, raw.length - text.length).split("\n").length;
  if (type)
    return {
      parts: [newPart(type, text)],
      firstLine: firstLine > 1 ? firstLine : undefined,
      defects,
    };
  try {
    return { parts: [], toml: readToml(raw.replace("\uFEFF", "")), defects };
  } catch (error) {
    const { lineNumber } = error as { lineNumber?: number };
    const where = lineNumber ? ` (as TOML it fails at line ${lineNumber})` : "";
    throw new Error(
      `it is not MIME, a script that starts with "#!", cloud-config, a NodeConfig or valid TOML${where}`,
    );
  }
}
