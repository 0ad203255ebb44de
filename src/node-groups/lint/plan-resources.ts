/** The resources of `terraform show -json`, and the references between them. */
import { dig } from "../kubelet/settings.ts";
import { listIn, textIn } from "./target.ts";

const TYPES = [
  "aws_eks_node_group",
  "aws_autoscaling_group",
  "aws_launch_template",
  "cloudinit_config",
];
const MODULE_STEP = /module\.([\w-]+)(?:\[("(?:[^"\\]|\\.)*"|\d+)\])?/g;
const MAX_REFERENCE_DEPTH = 10;

export interface Resource {
  address: string;
  /** The address of its module instance, which is empty at the root. */
  module: string;
  type: string;
  name: string;
  index: unknown;
  isData: boolean;
  values: unknown;
  /** The values before the plan, if the resource exists. */
  before?: unknown;
  /** Has `true` where a value is known only after the apply. */
  unknown?: unknown;
}

interface ModuleStep {
  name: string;
  key: string | undefined;
  /** The address of the module instance that makes this call. */
  caller: string;
}

export class PlanResources {
  private readonly byType: Map<string, Resource[]>;
  private readonly configuration: unknown;

  /** `json` is a plan or a state. */
  constructor(json: unknown) {
    // Data sources that could be read while planning are only in the prior state.
    const state = resourcesIn(
      dig(json, "prior_state", "values", "root_module") ?? dig(json, "values", "root_module"),
    );
    const resources = new Map(state.map((resource) => [resource.address, resource]));
    for (const item of listIn(dig(json, "resource_changes"))) {
      const change = dig(item, "change");
      const resource = toResource(
        item,
        textIn(dig(item, "module_address")) ?? "",
        dig(change, "after"),
      );
      if (!resource || dig(item, "deposed")) continue;
      if (!resource.values) resources.delete(resource.address);
      else
        resources.set(resource.address, {
          ...resource,
          before: dig(change, "before"),
          unknown: dig(change, "after_unknown"),
        });
    }
    this.byType = Map.groupBy([...resources.values()], ({ type }) => type);
    this.configuration = dig(json, "configuration", "root_module");
  }

  ofType(type: string): readonly Resource[] {
    return this.byType.get(type) ?? [];
  }

  /** The `module` block that makes this module instance, with the instance's key. */
  callOf(module: string): { call: unknown; step: ModuleStep | undefined } {
    const step = stepsOf(module).at(-1);
    return { call: step && dig(this.configOf(step.caller), "module_calls", step.name), step };
  }

  /** The launch templates that an attribute of `resource` refers to, through variables and outputs. */
  referencedTemplates(resource: Resource, attribute: string): Resource[] {
    const block = listIn(dig(this.configOf(resource.module), "resources")).find(
      (each) => dig(each, "type") === resource.type && dig(each, "name") === resource.name,
    );
    const found = [
      ...new Set(this.follow(dig(block, "expressions", attribute), resource.module, 0)),
    ];
    // With `for_each` on both, a group refers to the template that has its own key.
    const key = resource.index ?? stepsOf(resource.module).at(-1)?.key;
    return found.length > 1
      ? found.filter(({ index, module }) => (index ?? stepsOf(module).at(-1)?.key) === key)
      : found;
  }

  private follow(expression: unknown, module: string, depth: number): Resource[] {
    if (depth > MAX_REFERENCE_DEPTH) return [];
    const references = referencesIn(expression);
    // Terraform lists each reference together with all of its shorter forms.
    const longest = references.filter(
      (each) =>
        !references.some((other) => other.startsWith(`${each}.`) || other.startsWith(`${each}[`)),
    );
    return longest.flatMap((reference) => {
      const [, kind, name = "", key = "", output = ""] =
        /^(var|module|(?:data\.)?aws_launch_template)\.([\w-]+)(\[[^\]]*\])?(?:\.([\w-]+))?/.exec(
          reference,
        ) ?? [];
      const within = module ? `${module}.` : "";
      if (kind === "var") {
        const { call, step } = this.callOf(module);
        return step ? this.follow(dig(call, "expressions", name), step.caller, depth + 1) : [];
      }
      if (kind === "module") {
        const child = `${within}module.${name}${key}`;
        return this.follow(
          dig(this.configOf(child), "outputs", output, "expression"),
          child,
          depth + 1,
        );
      }
      const address = `${within}${kind}.${name}${key}`;
      return this.ofType("aws_launch_template").filter(
        (each) => each.address === address || each.address.startsWith(`${address}[`),
      );
    });
  }

  private configOf(module: string): unknown {
    return stepsOf(module).reduce(
      (config, { name }) => dig(config, "module_calls", name, "module"),
      this.configuration,
    );
  }
}

function stepsOf(module: string): ModuleStep[] {
  return [...module.matchAll(MODULE_STEP)].map(({ 1: name = "", 2: key, index }) => ({
    name,
    key: key?.replace(/^"|"$/g, ""),
    caller: module.slice(0, Math.max(0, index - 1)),
  }));
}

function referencesIn(expression: unknown): string[] {
  if (typeof expression !== "object" || expression === null) return [];
  return Object.entries(expression).flatMap(([key, value]) =>
    key === "references"
      ? listIn(value).map(String)
      : key === "constant_value"
        ? []
        : referencesIn(value),
  );
}

function resourcesIn(module: unknown): Resource[] {
  const address = textIn(dig(module, "address")) ?? "";
  return [
    ...listIn(dig(module, "resources")).flatMap(
      (item) => toResource(item, address, dig(item, "values")) ?? [],
    ),
    ...listIn(dig(module, "child_modules")).flatMap(resourcesIn),
  ];
}

function toResource(item: unknown, module: string, values: unknown): Resource | undefined {
  const [address = "", type = "", name = "", mode] = ["address", "type", "name", "mode"].map(
    (key) => textIn(dig(item, key)),
  );
  return TYPES.includes(type)
    ? { address, module, type, name, index: dig(item, "index"), isData: mode === "data", values }
    : undefined;
}
