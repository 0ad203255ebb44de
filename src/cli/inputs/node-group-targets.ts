/** Reads a file that `lint` was given, and tells its format from its content. */
import { messageOf } from "../../base/errors.ts";
import { decodeText, readBytes } from "../../base/read-text.ts";
import { isGzip, MAX_DECODED_BYTES, parseUserData } from "../../node-groups/boot/user-data.ts";
import { dig } from "../../node-groups/kubelet/settings.ts";
import { launchTemplateTargets } from "../../node-groups/lint/launch-templates.ts";
import type { Target } from "../../node-groups/lint/target.ts";
import { isTerraformJson, planTargets } from "../../node-groups/lint/terraform.ts";
import { userDataIn } from "./node-group-user-data.ts";

const MAX_FILE_BYTES = 256 * 1024 * 1024;
const SHOW = "pass the output of `terraform show -json PLAN`";

export interface LintFile {
  format: "plan" | "launch-templates" | "user-data";
  targets: Target[];
}

export async function readLintFile(path: string): Promise<LintFile> {
  const bytes = await readBytes(path, MAX_FILE_BYTES);
  const refuse = (reason: string): never => {
    throw new Error(`cannot lint ${path}: ${reason}`);
  };
  if (bytes.subarray(0, 4).toString("latin1") === "PK\x03\x04")
    refuse(`it is a binary plan; ${SHOW}`);
  const text = isGzip(bytes) ? undefined : decodeText(path, bytes);
  if (text?.trim() === "") refuse("it is empty");

  // A TOML document can start with a bracket too, but not with one before a brace.
  if (text && /^\s*(\{|\[\s*[{\]])/.test(text)) {
    if (/^\s*\{\s*"@level"/.test(text))
      refuse(`it is the log of \`terraform plan -json\`; ${SHOW}`);
    const json = parseJson(text) ?? refuse("it starts as JSON, but is cut short or malformed");
    if (isTerraformJson(json)) {
      if (dig(json, "errored") === true) refuse("the plan failed, so it is not complete");
      return { format: "plan", targets: planTargets(json) };
    }
    const targets = launchTemplateTargets(json, path);
    if (targets) return { format: "launch-templates", targets };
    if (dig(json, "kind") !== "NodeConfig") {
      refuse(
        `it is JSON, but not a plan or launch template versions; ${SHOW}, or of \`aws ec2 describe-launch-template-versions\``,
      );
    }
  }

  if (path.endsWith(".tf")) refuse(`it is Terraform source; ${SHOW}`);
  if (bytes.length > MAX_DECODED_BYTES)
    refuse(
      `it is not JSON, and as user data it is larger than the limit of ${MAX_DECODED_BYTES / 1024} KiB`,
    );
  const userData = userDataIn(path, bytes);
  try {
    parseUserData(userData);
  } catch (error) {
    refuse(`it is not JSON, and as user data ${messageOf(error)}`);
  }
  return {
    format: "user-data",
    targets: [{ name: path, address: path, instanceTypes: [], userData }],
  };
}

/** The parser's own message would quote the file, which may hold secrets. */
function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
