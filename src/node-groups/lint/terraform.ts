/** Finds the node groups in a Terraform or OpenTofu plan, each with the user data that it will launch with. */
import { parseEffect, taintId } from "../../model/taints.ts";
import { error } from "../boot/findings.ts";
import type { Os } from "../defaults.ts";
import { dig, overlay, type Settings } from "../kubelet/settings.ts";
import { isMap } from "../kubelet/value-types.ts";
import { PlanResources, type Resource } from "./plan-resources.ts";
import { guessOs, listIn, textIn, type Target } from "./target.ts";

const NONE = Buffer.alloc(0);
const UNTIL_APPLY = "Its user data is not known until the apply. Run lint again on the next plan.";

/** How a group names its launch template. */
interface TemplateRef {
  attribute: string;
  id: string | undefined;
  name: string | undefined;
  version: string | undefined;
}

export function isTerraformJson(json: unknown): boolean {
  return dig(json, "format_version") !== undefined;
}

export function planTargets(json: unknown): Target[] {
  const plan = new PlanResources(json);
  const managed = (type: string): Resource[] => plan.ofType(type).filter(({ isData }) => !isData);
  const used = new Set<Resource | undefined>();
  const launchOf = (group: Resource): Launch | undefined => {
    const ref = templateRefOf(group);
    const template = ref && findTemplate(plan, group, ref);
    used.add(template);
    return ref && { template, ...userDataOf(template, ref) };
  };
  const groups = [
    ...managed("aws_eks_node_group").map((group) => managedTarget(plan, group, launchOf(group))),
    ...managed("aws_autoscaling_group").flatMap((group) =>
      selfManagedTarget(plan, group, launchOf(group)),
    ),
  ];
  const loose = managed("aws_launch_template").filter((template) => !used.has(template));
  return [...groups, ...loose.map(templateTarget).filter(({ userData }) => guessOs(userData))];
}

interface Launch extends Pick<Target, "userData" | "findings"> {
  template: Resource | undefined;
}

function managedTarget(plan: PlanResources, group: Resource, launch: Launch | undefined): Target {
  const { values } = group;
  const { template, ...rest } = launch ?? { userData: NONE };
  const amiType = textIn(dig(values, "ami_type"));
  const hasAmi = amiType === "CUSTOM" || (template !== undefined && namesAmi(template));
  const diskSize = dig(values, "disk_size");
  const rendered = plan
    .ofType("cloudinit_config")
    .find(({ module }) => module === `${group.module}.module.user_data`);
  return {
    ...namesOf(plan, group, "node_group_name"),
    ...rest,
    kind: hasAmi ? "custom_ami" : "managed",
    os: osOf(amiType),
    amiType: hasAmi ? undefined : amiType,
    instanceTypes: typesIn(dig(values, "instance_types"), template),
    api: apiSettings(values),
    noTemplate: launch
      ? undefined
      : {
          diskSize: typeof diskSize === "number" ? diskSize : undefined,
          strandedUserData: rendered && decoded(rendered, "rendered"),
        },
  };
}

/** An Auto Scaling group counts if its tags or its user data show that it is for EKS. */
function selfManagedTarget(
  plan: PlanResources,
  group: Resource,
  launch: Launch | undefined,
): Target[] {
  const names = namesOf(plan, group, "name");
  const { template, ...rest } = launch ?? {
    userData: "It has no launch template that lint can read.",
  };
  const isTagged = listIn(dig(group.values, "tag")).some((tag) =>
    textIn(dig(tag, "key"))?.startsWith("kubernetes.io/cluster/"),
  );
  if (!isTagged && !names.module && !guessOs(rest.userData)) return [];
  const overrides = listIn(
    dig(firstIn(group.values, "mixed_instances_policy", "launch_template"), "override"),
  );
  const instanceTypes = typesIn(
    overrides.map((override) => dig(override, "instance_type")),
    template,
  );
  return [{ ...names, ...rest, kind: "self_managed", instanceTypes }];
}

function templateTarget(template: Resource): Target {
  return {
    name: textIn(dig(template.values, "name")) ?? template.name,
    address: template.address,
    kind: namesAmi(template) ? "self_managed" : "managed",
    instanceTypes: typesIn([], template),
    userData: decoded(template, "user_data"),
  };
}

function namesOf(
  plan: PlanResources,
  group: Resource,
  attribute: string,
): Pick<Target, "name" | "aliases" | "address" | "module"> {
  const { call, step } = plan.callOf(group.module);
  const prefix = textIn(dig(group.values, `${attribute}_prefix`))?.replace(/-$/, "");
  const names = [prefix, textIn(dig(group.values, attribute)), textIn(group.index), step?.key];
  const aliases = names.filter((name) => name !== undefined);
  const isModule = /(eks|self)-managed-node-group/.test(textIn(dig(call, "source")) ?? "");
  return {
    name: aliases[0] ?? group.name,
    aliases,
    address: group.address,
    module: isModule ? { inputs: moduleInputs(plan, group) } : undefined,
  };
}

/**
 * A plan shows a module's inputs only where they are constants, with no reference or function call.
 * This gives nothing unless all that bear on user data are.
 */
function moduleInputs(plan: PlanResources, group: Resource): Record<string, unknown> | undefined {
  const { call, step } = plan.callOf(group.module);
  if (!textIn(dig(call, "source"))?.startsWith("./modules/")) {
    const inputs = Object.entries(dig(call, "expressions") ?? {})
      .filter(([name]) => /user_data|extra_args|nodeadm/.test(name))
      .map(([name, expression]) => [name, dig(expression, "constant_value")] as const);
    return inputs.every(([, value]) => value !== undefined)
      ? Object.fromEntries(inputs)
      : undefined;
  }
  const expressions = dig(plan.callOf(step?.caller ?? "").call, "expressions");
  const entry = dig(expressions, `${step?.name}s`, "constant_value", step?.key ?? "");
  const defaults = dig(expressions, `${step?.name}_defaults`) ?? { constant_value: {} };
  const inherited = dig(defaults, "constant_value");
  return isMap(entry) && isMap(inherited) ? { ...inherited, ...entry } : undefined;
}

function templateRefOf({ values, unknown }: Resource): TemplateRef | undefined {
  const direct =
    firstIn(values, "launch_template") ??
    (dig(unknown, "launch_template") === true ? {} : undefined);
  const mixed = firstIn(
    values,
    "mixed_instances_policy",
    "launch_template",
    "launch_template_specification",
  );
  const block = mixed ?? direct;
  if (block === undefined) return undefined;
  const field = (name: string): string | undefined =>
    textIn(dig(block, mixed ? `launch_template_${name}` : name));
  return {
    attribute: mixed ? "mixed_instances_policy" : "launch_template",
    id: field("id"),
    name: field("name"),
    version: textIn(dig(block, "version")),
  };
}

function findTemplate(
  plan: PlanResources,
  group: Resource,
  { attribute, id, name }: TemplateRef,
): Resource | undefined {
  const templates = plan.ofType("aws_launch_template");
  if (id) return templates.find(({ values }) => dig(values, "id") === id);
  if (name) return templates.find(({ values }) => dig(values, "name") === name);
  const referenced = plan.referencedTemplates(group, attribute);
  // A plan does not show the references in a dynamic block or a local, so the module's own template is taken.
  const beside = templates.filter(
    ({ module, values }) => module === group.module && !dig(values, "id"),
  );
  const candidates =
    referenced.length > 0
      ? referenced
      : beside.length > 1
        ? beside.filter(({ index }) => index === group.index)
        : beside;
  return candidates.length === 1 ? candidates[0] : undefined;
}

function userDataOf(
  template: Resource | undefined,
  { version }: TemplateRef,
): Pick<Target, "userData" | "findings"> {
  if (!template)
    return {
      userData: "Its launch template is not in this plan. Run lint on that template's versions.",
    };
  const { values, before, unknown, address } = template;
  const latest = dig(values, "latest_version");
  const changes =
    isMap(before) &&
    dig(before, "user_data") !== dig(values, "user_data") &&
    dig(unknown, "id") !== true;
  const followsDefault = version === "$Default" && !dig(values, "update_default_version");
  const pinned = Number(followsDefault ? dig(values, "default_version") : version);
  if (!pinned || !(changes || (typeof latest === "number" && latest !== pinned)))
    return { userData: decoded(template, "user_data") };
  const message = `The group stays on version ${pinned} of ${address}, so it does not get that template's user data.`;
  return {
    userData: `The plan does not show the user data of version ${pinned}.`,
    findings: changes
      ? [
          error(
            "old-template-version",
            undefined,
            message,
            "Set the group's version to the template's latest_version.",
          ),
        ]
      : [],
  };
}

function decoded({ values, unknown }: Resource, attribute: string): Buffer | string {
  if (dig(unknown, attribute) === true) return UNTIL_APPLY;
  const text = textIn(dig(values, attribute)) ?? "";
  return Buffer.from(text, dig(values, "base64_encode") === false ? "utf8" : "base64");
}

function namesAmi({ values, unknown }: Resource): boolean {
  return textIn(dig(values, "image_id")) !== undefined || dig(unknown, "image_id") === true;
}

function osOf(amiType = ""): Os | undefined {
  return (["al2023", "al2", "bottlerocket"] as const).find((os) =>
    amiType.startsWith(`${os.toUpperCase()}_`),
  );
}

function typesIn(list: unknown, template: Resource | undefined): string[] {
  const listed = listIn(list).flatMap((name) => textIn(name) ?? []);
  return listed.length > 0 ? listed : [textIn(dig(template?.values, "instance_type")) ?? []].flat();
}

function apiSettings(values: unknown): Settings {
  const labels = Object.entries(dig(values, "labels") ?? {}).filter(
    ([, value]) => typeof value === "string",
  );
  const taints = listIn(dig(values, "taint")).flatMap((taint) => {
    const [key, effect = "", value = ""] = ["key", "effect", "value"].map((name) =>
      textIn(dig(taint, name)),
    );
    const parsed = parseEffect(effect);
    return key && parsed ? [[taintId({ key, effect: parsed }), value]] : [];
  });
  return overlay({ labels: Object.fromEntries(labels), taints: Object.fromEntries(taints) });
}

/** Follows nested blocks, each of which a plan holds as a list of one. */
function firstIn(values: unknown, ...path: string[]): unknown {
  return path.reduce((block, name) => listIn(dig(block, name))[0], values);
}
