/** A `value:` in aws-node-labeler's notation: a path into the instance, or else a literal. */
import type { StringMap } from "../base/maps.ts";
import { instanceTypeLimits } from "../facts/instance-types/table.ts";
import { VARIABLE_SHAPES } from "../facts/sources/index.ts";
import { unknown, unset, valueOf, type Outcome } from "../model/outcome.ts";
import type { Evaluator, Scope } from "../model/policy.ts";
import { elementType, isScalar, stepInto, type Data, type Fields } from "../model/shapes.ts";

export const POD_ENI_PATH = "instance.pod-eni-capable";
/** How a path starts, for each variable that paths can reach. */
export const PATH_ROOTS: StringMap = { instance: "instance", spot: "instance.spot" };

/** Throws where `value` is a path that no instance can have. */
export function compileValue(value: string): Evaluator {
  const path = value.trim();
  if (!path.startsWith("instance.")) {
    const outcome = valueOf(value);
    return { reads: {}, evaluate: () => outcome };
  }
  if (path === POD_ENI_PATH) return { reads: { instance: new Set() }, evaluate: podEniCapable };
  if (path.includes("[")) throw new Error('write a position in a list as ".0", not "[0]"');

  const root = path.startsWith(`${PATH_ROOTS.spot}.`) ? "spot" : "instance";
  const steps = path.split(".").slice(root === "spot" ? 2 : 1);
  const type = steps.reduce(stepInto, VARIABLE_SHAPES[root] ?? "");
  if (!isScalar(type)) {
    throw new Error(
      `it names ${elementType(type) ? "a list" : "a group of fields"}, not one value`,
    );
  }
  const absent = unset(`${path} is absent`);
  return {
    reads: { [root]: new Set(steps.slice(0, 1)) },
    evaluate(scope: Scope): Outcome {
      let parent: Data | undefined;
      let data: Data | undefined = scope.sources[root];
      for (const step of steps) {
        parent = data;
        data = (data as Fields | undefined)?.[step];
      }
      if (typeof data !== "object" && data !== undefined) return valueOf(String(data));
      // aws-node-labeler writes an absent enum as "", and selectors may rely on seeing the key.
      const hasParent = parent !== undefined && !Array.isArray(parent);
      return type === "enum" && hasParent ? valueOf("") : absent;
    },
  };
}

function podEniCapable({ machine }: Scope): Outcome {
  if (machine.isWindows) return unset("Windows has no pod ENIs");
  const limits = instanceTypeLimits(machine.type);
  if (limits?.trunking === undefined) {
    const message = `this release does not know whether ${machine.type} supports pod ENIs`;
    return unknown({ reason: "unknown-instance-type", message });
  }
  return limits.trunking ? valueOf("true") : unset(`${machine.type} does not support pod ENIs`);
}
