/** What an instance type's name says. This is apart from the table, which is slow to load. */

export const INSTANCE_TYPE_NAME = /^[a-z0-9-]{1,32}\.[a-z0-9-]{1,32}$/;

export type Architecture = "arm64" | "x86_64";

/** Graviton families have a g after their generation, as in m7g. The older a1 and Grace's p6e-gb do not. */
export function architectureOf(name: string): Architecture {
  return /^(a1\.|[a-z]+\d+g|[^.]+-gb)/.test(name) ? "arm64" : "x86_64";
}
