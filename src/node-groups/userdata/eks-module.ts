/**
 * User data as the inputs of a node group in terraform-aws-modules/eks.
 * https://github.com/terraform-aws-modules/terraform-aws-eks/tree/master/modules/_user_data
 */
import { cloudInitActions } from "../boot/cloud-init.ts";
import { bodyBytes, filenameOf, NODE_CONFIG_TYPE, SHELL_TYPE, type Part } from "../boot/mime.ts";
import { textOf, typeByStart, unzipped } from "../boot/user-data.ts";
import type { Os } from "../defaults.ts";
import { MODULE_INPUT } from "../remedies.ts";
import { KUBERNETES_HEADER } from "./bottlerocket.ts";
import type { Rendered, Written } from "./render.ts";

export interface EksModuleInputs {
  /** For a group in which the module adds nothing. `null` where it cannot carry the user data. */
  inputs: object | null;
  /** For a self-managed group or one with `ami_id`, in which the module adds the cluster's details. */
  inputs_with_ami_id: object | null;
}

export function eksModuleInputs(os: Os, rendered: Rendered): EksModuleInputs {
  const { withoutCluster } = rendered;
  // With the cluster's details, the module's template for Bottlerocket has opened the main table.
  const rest =
    withoutCluster &&
    inputsFor(os, {
      ...withoutCluster,
      text: withoutCluster.text.replace(`${KUBERNETES_HEADER}\n`, ""),
    });
  return {
    inputs: inputsFor(os, rendered),
    inputs_with_ami_id: rest ? { ...rest, enable_bootstrap_user_data: true } : null,
  };
}

function inputsFor(os: Os, { text, parts }: Written): object | null {
  const value =
    os === "bottlerocket" ? text : os === "al2" ? asOneScript(parts) : parts.map(moduleParts);
  return value === undefined ? null : { [MODULE_INPUT[os]]: value };
}

export function moduleParts(part: Part): {
  content_type: string;
  content: string;
  filename: string | null;
} {
  const bytes = bodyBytes(part);
  const plain = unzipped(bytes);
  const content = textOf(plain);
  const isRetyped = plain !== bytes && part.type !== NODE_CONFIG_TYPE;
  return {
    content_type: (isRetyped && typeByStart(content)) || part.type,
    content,
    filename: filenameOf(part) ?? null,
  };
}

/**
 * On AL2 the module takes one script, and may paste it into its own. So each of the scripts runs as
 * a program, as under cloud-init, and neither its shell options nor its failure reach the next.
 */
function asOneScript(parts: readonly Part[]): string | undefined {
  if (parts.some((part) => (typeByStart(moduleParts(part).content) ?? part.type) !== SHELL_TYPE))
    return undefined;
  const actions = cloudInitActions(
    parts.map((part) => ({ ...part, origin: {} })),
    () => {},
  );
  const blocks = actions.flatMap((action, index) => {
    if (action.kind !== "run") return [];
    const body = action.sources.map(({ text }) => text.trimEnd()).join("\n");
    let delimiter = "SCRIPT";
    while (body.includes(delimiter)) delimiter += "_END";
    const path = `/etc/eks/user-data-${index + 1}.sh`;
    return `cat >${path} <<'${delimiter}'\n${body}\n${delimiter}\nchmod 700 ${path}\n${path} || echo '${path} failed' >&2\n`;
  });
  return `#!/bin/bash\n${blocks.join("\n")}`;
}
