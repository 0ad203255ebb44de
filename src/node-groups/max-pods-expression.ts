/**
 * nodeadm's `maxPodsExpression`, which is CEL over three figures of the instance type.
 * https://github.com/awslabs/amazon-eks-ami/blob/main/nodeadm/internal/kubelet/eni_max_pods.go
 */
import { isCelUint } from "@bufbuild/cel";
import type { InstanceType } from "../facts/instance-types/table.ts";
import { parseExpression } from "../rules/cel/parse.ts";
import { programOf } from "../rules/cel/program.ts";
import { addressablePods } from "./max-pods.ts";

const MAX_PODS = 2 ** 31 - 1;
/** The figures of an m5.large. */
const SAMPLE = { name: "", interfaces: 3, addressesPerInterface: 10, prefixes: true };

/** The limit that the expression gives. With nothing, nodeadm falls back to the type's own. */
export function evaluateMaxPods(expression: string, type: InstanceType): number | undefined {
  const pods = evaluate(expression, type);
  return pods !== undefined && pods > 0 && pods <= MAX_PODS ? pods : undefined;
}

export function expressionProblem(expression: string): string | undefined {
  return evaluate(expression, SAMPLE) === undefined
    ? "expected CEL that gives a number from max_pods, default_enis and ips_per_eni"
    : undefined;
}

function evaluate(expression: string, type: InstanceType): number | undefined {
  try {
    const result = programOf(parseExpression(expression))({
      max_pods: BigInt(addressablePods(type)),
      default_enis: BigInt(type.interfaces),
      ips_per_eni: BigInt(type.addressesPerInterface),
    });
    if (result.kind !== "value") return undefined;
    const value = isCelUint(result.value) ? result.value.value : result.value;
    return typeof value === "bigint" || typeof value === "number"
      ? Math.trunc(Number(value))
      : undefined;
  } catch {
    return undefined;
  }
}
