/** Generates expressions with no regard for types, and scopes to run them on. */
import * as fc from "fast-check";
import type { Scope } from "../../src/model/policy.ts";
import { SCOPE } from "./cel-scope.ts";

const LEAVES = `1 0 2.5 1u "a" "8" "" true false null [] capacityType cluster node.name tags
  tags["Team"] tags["Cost"] node.labels.pool instance.CpuOptions instance.CpuOptions.CoreCount
  instance.SecurityGroups instance.SecurityGroups[1].GroupId instance.LaunchTime duration("1h")
  has(instance.CpuOptions) has(instance.CpuOptions.CoreCount) has(tags.Cost) tags[?"Cost"]
  instance.?CpuOptions.CoreCount`.split(/\s+/);

/** Each # is a subexpression. */
const FORMS =
  `# + #; # - #; # * #; # / #; # > #; # <= #; # && #; # || #; !#; -#; # ? # : #; #[#]; [#]; [#, #];
  {"a": #}; #.a; #.CoreCount; #[?#]; size(#); int(#); string(#); double(#); dyn(#); #.trim(); #.split(#);
  #.contains(#); #.join(); #.getHours(); #.exists(x, #); #.all(x, x > #); #.map(x, #); #.filter(x, #);
  #.map(x, x + #); #.orValue(#); #.or(#); #.value(); #.first(); #.optMap(x, x + #)`.split(/;\s+/);

export const COMPARISONS = ["# == #", "# != #", "# in #"];

export function expressions(moreForms: string[] = [], depth = 3): fc.Arbitrary<string> {
  const leaf = fc.constantFrom(...LEAVES);
  if (depth === 0) return leaf;
  const part = expressions(moreForms, depth - 1);
  const compound = fc
    .tuple(fc.constantFrom(...FORMS, ...moreForms), part, part, part)
    .map(([form, ...parts]) => form.replace(/#/g, () => `(${parts.shift()})`));
  return fc.oneof(leaf, compound, compound);
}

const { instance } = SCOPE.sources;

export const SCOPES: Scope[] = [
  SCOPE,
  { ...SCOPE, sources: {}, tags: {}, capacityType: "ON_DEMAND" },
  { ...SCOPE, sources: { instance: { CpuOptions: {}, SecurityGroups: [] } } },
  { ...SCOPE, sources: { instance: { ...instance, CpuOptions: { CoreCount: 0 } } } },
  { ...SCOPE, tags: { Team: "8", Cost: "" }, cluster: "prod" },
  { ...SCOPE, tags: { Cost: "a" }, node: { ...SCOPE.node, name: "a", labels: {} } },
];
