import { keyProblem, labelValueProblem } from "./keys.ts";

export interface Requirement {
  key: string;
  operator: "in" | "notin" | "exists" | "absent" | ">" | "<";
  values: readonly string[];
}

/** Every requirement must hold, so the empty selector matches every node. */
export type Selector = readonly Requirement[];

const KEY = String.raw`([^\s!=<>(),]+)`;
const PRESENCE = new RegExp(String.raw`^(!?)\s*${KEY}$`);
const COMPARISON = new RegExp(String.raw`^${KEY}\s*(==?|!=|<|>)\s*(\S*)$`);
const MEMBERSHIP = new RegExp(String.raw`^${KEY}\s+(in|notin)\s*\(([^()]*)\)$`);
const MAX_LENGTH = 4096;

/** Parses kubectl's selector syntax, and throws an error that names the part at fault. */
export function parseSelector(text: string): Selector {
  if (text.length > MAX_LENGTH)
    throw new Error(`a selector is limited to ${MAX_LENGTH} characters`);
  const parts = text.split(/,(?![^()]*\))/).map((part) => part.trim());
  return parts.filter(Boolean).map((part) => {
    const requirement = parseRequirement(part);
    const problem = requirement
      ? requirementProblem(requirement)
      : "expected KEY, !KEY, KEY=VALUE, KEY!=VALUE, KEY in (A,B) or KEY notin (A,B)";
    if (!requirement || problem)
      throw new Error(`bad selector ${JSON.stringify(part)}: ${problem}`);
    return requirement;
  });
}

export function matchesSelector(
  selector: Selector,
  labels: Readonly<Record<string, string>>,
): boolean {
  return selector.every(({ key, operator, values }) => {
    const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
    if (value === undefined) return operator === "absent" || operator === "notin";
    if (operator === "in" || operator === "notin")
      return values.includes(value) === (operator === "in");
    if (operator === "exists" || operator === "absent") return operator === "exists";
    if (!isInteger(value)) return false;
    return operator === ">" ? Number(value) > Number(values[0]) : Number(value) < Number(values[0]);
  });
}

function parseRequirement(text: string): Requirement | undefined {
  const [, operand, comparison, value = ""] = COMPARISON.exec(text) ?? [];
  if (operand) {
    const equality = comparison === "!=" ? "notin" : "in";
    const operator = comparison === "<" || comparison === ">" ? comparison : equality;
    return { key: operand, operator, values: [value] };
  }
  const [, member, membership, list = ""] = MEMBERSHIP.exec(text) ?? [];
  if (member) {
    const values = list.split(",").map((item) => item.trim());
    return { key: member, operator: membership === "in" ? "in" : "notin", values };
  }
  const [, negated, key] = PRESENCE.exec(text) ?? [];
  return key ? { key, operator: negated ? "absent" : "exists", values: [] } : undefined;
}

function requirementProblem({ key, operator, values }: Requirement): string | undefined {
  if ((operator === "<" || operator === ">") && !values.every(isInteger)) {
    return `"${operator}" needs a whole number`;
  }
  return keyProblem(key) ?? values.map(labelValueProblem).find(Boolean);
}

function isInteger(text: string): boolean {
  return /^\d+$/.test(text);
}
