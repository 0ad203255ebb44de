import type { Redirection } from "unbash";
import { originAt, type Source } from "../source.ts";
import { expandHereDoc, expandText, type Expander } from "./expand.ts";
import type { Status } from "./process.ts";

/** Follows `body` with its input and output redirected. `offset` is where the command starts. */
export function withRedirections(
  shell: Expander & { source: Source },
  redirects: readonly Redirection[],
  offset: number,
  body: () => Status,
): Status {
  const { process, source } = shell;
  const [stdin, stdout] = [process.stdin, process.stdout];
  const origin = originAt(source, offset);
  let target: { path: string; append: boolean } | undefined;
  for (const redirect of redirects) {
    if (redirect.type === "HereDoc") {
      const text = expandHereDoc(redirect, shell);
      process.stdin = { text, origin: originAt(source, redirect.body.pos) };
      continue;
    }
    const text = expandText(redirect.target, shell);
    const descriptor =
      redirect.descriptor && "value" in redirect.descriptor && redirect.descriptor.value;
    if (redirect.type === "HereString") process.stdin = { text: `${text}\n`, origin };
    else if (redirect.operator === "<") process.stdin = process.readFile(text, origin);
    else if ((descriptor ?? 1) === 1) {
      target = { path: text, append: redirect.operator.endsWith(">>") };
    }
  }
  if (target) process.stdout = "";
  try {
    return body();
  } finally {
    if (target) {
      const from = process.stdin?.text === process.stdout ? process.stdin.origin : origin;
      process.writeFile(target.path, { text: process.stdout, origin: from }, target.append);
      process.stdout = stdout;
    }
    process.stdin = stdin;
  }
}
