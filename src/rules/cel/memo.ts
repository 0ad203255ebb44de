/**
 * Remembers an expression's outcomes by the values that it reads. Most nodes of a fleet agree on
 * those, such as a team or an instance type, so most evaluations become a few map lookups.
 */
import { own } from "../../base/maps.ts";
import type { Outcome } from "../../model/outcome.ts";
import type { Scope } from "../../model/policy.ts";
import type { Data, Fields } from "../../model/shapes.ts";
import type { Input } from "./check.ts";
import { VARIABLES } from "./variables.ts";

/** These bound the memory of one expression, whatever tags and kubelets send. */
const MAX_ENTRIES = 256;
const MAX_TEXT = 256;

/** A bigint is the number of steps that led to a missing key. Data never holds one. */
type Key = string | number | boolean | bigint;
type Evaluate = (scope: Scope) => Outcome;

/** A tree with one level for each input. */
interface Entry {
  next?: Map<Key, Entry>;
  outcome?: Outcome;
}

export function memoized(inputs: readonly Input[], evaluate: Evaluate): Evaluate {
  let root: Entry = {};
  let entries = 0;
  return (scope) => {
    if (entries > MAX_ENTRIES) [root, entries] = [{}, 0];
    let entry = root;
    for (const input of inputs) {
      const key = keyOf(input, scope);
      if (key === undefined) return evaluate(scope);
      let next = entry.next?.get(key);
      if (!next) {
        (entry.next ??= new Map()).set(key, (next = {}));
        entries++;
      }
      entry = next;
    }
    return (entry.outcome ??= evaluate(scope));
  };
}

/** Gives nothing for a value that is too large to serve as a key: a list, a map or long text. */
function keyOf({ path, isPresenceTest }: Input, scope: Scope): Key | undefined {
  let data: Data | undefined = VARIABLES[path[0]]?.valueIn(scope);
  let steps = 1;
  for (; typeof data === "object" && steps < path.length; steps++)
    data = own(data as Fields, path[steps] as string);
  if (data === undefined) return BigInt(steps);
  if (isPresenceTest) return true;
  const isLarge = typeof data === "object" || (typeof data === "string" && data.length > MAX_TEXT);
  return isLarge ? undefined : (data as Key);
}
