/** Lists a node's facts under the names that rules use for them. */
import type { Facts } from "../facts/facts.ts";
import { VARIABLE_SHAPES } from "../facts/sources/index.ts";
import { infoOf, type NodeView } from "../model/node.ts";
import type { Policy } from "../model/policy.ts";
import {
  elementType,
  fieldsOf,
  NODE_INFO_SHAPE,
  type Data,
  type FieldType,
} from "../model/shapes.ts";
import { compileValue, PATH_ROOTS, POD_ENI_PATH } from "./paths.ts";
import { buildScope, visibleTags } from "./scope.ts";

/** Names that start with `instance.` are paths for `value`, and the rest are CEL. */
export function offeredPaths(
  policy: Policy,
  facts: Facts,
  node?: NodeView,
): Record<string, string> {
  if (!facts.instance) return {};
  const tags = visibleTags(policy, facts)?.tags ?? {};
  const scope = buildScope(policy, facts, tags, {
    name: "",
    labels: {},
    annotations: {},
    info: {},
  });
  const podEni = compileValue(POD_ENI_PATH).evaluate(scope);
  return Object.fromEntries([
    ["capacityType", scope.capacityType],
    ...flatten("cluster", scope.cluster, "string"),
    ...flatten("tags", tags, "map"),
    ...(podEni.kind === "value" ? [[POD_ENI_PATH, podEni.value]] : []),
    ...Object.entries(VARIABLE_SHAPES).flatMap(([name, shape]) => {
      // The map of tags says the same as the list, and is easier to use.
      const { Tags, ...fields } = scope.sources[name] ?? {};
      const hasMap = name === "instance" || "tags" in fields;
      return flatten(PATH_ROOTS[name] ?? name, hasMap ? fields : { ...fields, Tags }, shape);
    }),
    ...flatten("node.info", node && infoOf(node), NODE_INFO_SHAPE),
  ]);
}

function flatten(path: string, data: Data | undefined, type: FieldType): string[][] {
  if (data === undefined) return [];
  if (typeof data !== "object") return [[path, String(data)]];
  const element = elementType(type);
  const stepTo = (key: string): string => {
    if (type === "map") return `[${JSON.stringify(key)}]`;
    return element && !path.startsWith("instance.") ? `[${key}]` : `.${key}`;
  };
  return Object.entries(data).flatMap(([key, child]) =>
    flatten(path + stepTo(key), child as Data, element ?? fieldsOf(type)?.[key] ?? "string"),
  );
}
