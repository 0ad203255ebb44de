/** Asks the API server whether it would take a node's patch. A dry run stores nothing. */
import { retry } from "../../base/retry.ts";
import { ApiError, hasCode, type KubeClient } from "../../kube/client.ts";
import { patchNode } from "../../kube/nodes.ts";
import { valueOn } from "../../model/changes.ts";
import type { Skip } from "../../model/outcome.ts";
import type { NodePlan } from "../../plan/fleet.ts";

// Admission can answer 403 too, so only the text shows that the caller lacks the right itself.
const LACKS_THE_RIGHT = /cannot patch resource "nodes"/;

/** Gives what would go wrong. Someone who may not patch nodes learns nothing. */
export async function rehearse(client: KubeClient, { node, changes }: NodePlan): Promise<Skip[]> {
  if (changes.length === 0) return [];
  try {
    const stored = await retry(() => patchNode(client, node, changes, { dryRun: true }));
    const message = "a mutating webhook or policy undoes this key";
    return changes
      .filter((change) => stored && valueOn(stored, change) !== change.after)
      .map(({ target, key, rule }) => ({ target, key, rule, reason: "write-dropped", message }));
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (hasCode(error, 403) && LACKS_THE_RIGHT.test(error.message)) return [];
    // A webhook with side effects refuses every dry run, which says nothing about the real patch.
    if (error.message.includes("does not support dry run")) return [];
    return [{ reason: "write-refused", message: error.message }];
  }
}
