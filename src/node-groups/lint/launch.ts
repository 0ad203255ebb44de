/** What keeps user data from reaching a node at all, whatever it holds. */
import { error } from "../boot/findings.ts";
import { MAX_USER_DATA_BYTES } from "../boot/user-data.ts";
import { OS_NAMES, type Os } from "../defaults.ts";
import { attachTemplate, MODULE_INPUT } from "../remedies.ts";
import { listIn, textIn, type LintFinding, type Target } from "./target.ts";

/** The inputs of terraform-aws-modules/eks that hold user data. */
const HOOKS = [
  "pre_bootstrap_user_data",
  "post_bootstrap_user_data",
  "bootstrap_extra_args",
  "cloudinit_pre_nodeadm",
  "cloudinit_post_nodeadm",
];

/** `isLaunched` is false for a file of user data, which a module may yet wrap in MIME. */
export function launchFindings(
  target: Target,
  os: Os | undefined,
  expectsSettings: boolean,
  isLaunched: boolean,
): LintFinding[] {
  const { noTemplate, module, kind, userData } = target;
  const findings: LintFinding[] = [];
  const add = (code: LintFinding["code"], message: string, fix: string): void =>
    void findings.push(error(code, undefined, message, fix));

  const hasHook =
    noTemplate?.strandedUserData !== undefined ||
    HOOKS.some((input) => isGiven(module?.inputs?.[input]));
  if (noTemplate && (expectsSettings || hasHook)) {
    const fix = attachTemplate(os, noTemplate.diskSize, module !== undefined);
    add(
      "no-launch-template",
      "The group has no launch template, so its user data goes nowhere.",
      fix,
    );
  }
  if (os && module?.inputs && !module.inputs.user_data_template_path) {
    const { inputs } = module;
    const bootstraps = kind === "self_managed" || Boolean(inputs.enable_bootstrap_user_data);
    // Version 19 picks its template by `platform`, and so may pass on what later ones drop.
    const arrives = (name: string): boolean => userData.includes(textIn(inputs[name]) ?? "\0");
    for (const input of HOOKS.filter((name) => isGiven(inputs[name]))) {
      if (isRead(input, os, bootstraps) || arrives(input)) continue;
      const unless = isRead(input, os, true) ? " unless enable_bootstrap_user_data is true" : "";
      add(
        "ignored-input",
        `The module ignores ${input} on ${OS_NAMES[os]}${unless}.`,
        `Use ${MODULE_INPUT[os]}, which \`user-data -o json\` prints.`,
      );
    }
  }
  if (typeof userData === "string") return findings;
  if (userData.length > MAX_USER_DATA_BYTES) {
    add(
      "too-large",
      `The user data is ${userData.length} bytes, and EC2 accepts ${MAX_USER_DATA_BYTES}.`,
      "Shorten it.",
    );
  }
  // https://docs.aws.amazon.com/eks/latest/userguide/launch-templates.html
  const needsMime =
    isLaunched &&
    kind === "managed" &&
    os !== undefined &&
    os !== "bottlerocket" &&
    userData.length > 0;
  if (needsMime && !/^content-type:\s*multipart\//im.test(userData.toString())) {
    add(
      "not-mime",
      "EKS can add its own part only to plain MIME multipart user data, so it refuses this.",
      "Wrap it in MIME, without gzip. `user-data --merge` does so.",
    );
  }
  return findings;
}

export function launchNotes(
  { noTemplate, module, userData }: Target,
  os: Os | undefined,
): string[] {
  if (noTemplate) return ["It has no launch template, so its nodes get no user data of yours."];
  if (typeof userData === "string" || userData.length > 0 || !os) return [];
  // The plan has no trace of an input that the module drops.
  const hint =
    module && !module.inputs
      ? ` On ${OS_NAMES[os]} the module takes ${MODULE_INPUT[os]}, and silently drops ${HOOKS.filter((input) => !isRead(input, os, false)).join(", ")}.`
      : "";
  return [`Its launch template has no user data.${hint}`];
}

function isGiven(input: unknown): boolean {
  return textIn(input) !== undefined || listIn(input).length > 0;
}

/** https://github.com/terraform-aws-modules/terraform-aws-eks/tree/master/templates */
function isRead(input: string, os: Os, bootstraps: boolean): boolean {
  if (input === MODULE_INPUT[os]) return true;
  return bootstraps && os !== "bottlerocket" && input.includes("nodeadm") === (os === "al2023");
}
