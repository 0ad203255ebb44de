import type { KubeNode } from "../../model/node.ts";

/** Gives a function that makes nodes share equal annotations, which include kilobytes of our record. */
export function annotationSharer(): (node: KubeNode) => KubeNode {
  const known = new Map<string, string>();
  return (node) => {
    const annotations: Record<string, string> = node.metadata.annotations ?? {};
    for (const [key, value] of Object.entries(annotations)) {
      const shared = known.get(value);
      if (shared === undefined) known.set(value, value);
      else annotations[key] = shared;
    }
    return node;
  };
}
