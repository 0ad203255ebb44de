/** Follows one command: its assignments, and the commands that run more shell code. */
import type { Assignment, Command, CommandArgument, Function as FunctionNode } from "unbash";
import { isKnown, originAt, UNKNOWN, UNKNOWN_WORDS, type Source } from "../source.ts";
import { runCommand, set } from "./commands.ts";
import { expandFields, expandText, type Expander } from "./expand.ts";
import { Jump, type Call, type Process, type Status } from "./process.ts";
import { withRedirections } from "./redirections.ts";

/** What a command needs from the interpreter. */
export interface Shell extends Expander {
  source: Source;
  substituted: Status;
  conditions: number;
  over(source: Source, process?: Process): Shell;
  run(node: FunctionNode["body"]): Status;
  runSource(): Status;
  toEnd(): Status;
  catching(kinds: readonly Jump["kind"][], body: () => Status): { status: Status };
}

const DECLARATIONS = ["export", "local", "declare", "typeset", "readonly"];
const SHELL = /^(\/(usr\/)?bin\/)?(ba)?sh$/;
const WRAPPER = /^(\/usr\/bin\/)?(sudo|env|exec|command|builtin|nohup|time|timeout|nice)$/;
const SHELL_SHEBANG = /^#!\s*\S*\/(?:env\s+)?(?:ba)?sh\b(.*)/;

/** Text that suggests that a program which cannot be followed sets up the kubelet. */
export const MENTIONS_KUBELET = /bootstrap\.sh|nodeadm|kubelet/i;

export function runSimpleCommand(node: Command, shell: Shell): Status {
  const { process, source } = shell;
  const assignments = node.prefix.filter((item) => item.type === "Assignment");
  shell.substituted = true;
  if (DECLARATIONS.includes(node.name?.text ?? "")) return declare(node, shell);

  const argv = [...(node.name ? [node.name] : []), ...node.args].flatMap((word) =>
    word.type === "Word" ? expandFields(word, shell) : word.text,
  );
  if (argv.length === 0) {
    for (const assignment of assignments) assign(assignment, shell);
    return withRedirections(shell, node.redirects, node.pos, () => shell.substituted);
  }

  // Assignments before a command are in its environment only.
  const hidden = assignments.map(({ name }) => ({
    name,
    items: process.variables.get(name),
    wasExported: process.exported.has(name),
  }));
  for (const assignment of assignments) {
    assign(assignment, shell);
    process.exported.add(assignment.name);
  }
  const origin = originAt(source, node.pos);
  const script = { ...source, text: source.text.slice(0, node.end) };
  try {
    return withRedirections(shell, node.redirects, node.pos, () =>
      invoke(
        { name: argv[0] ?? "", args: argv.slice(1), stdin: process.stdin, origin, script, process },
        shell,
      ),
    );
  } finally {
    for (const { name, items, wasExported } of hidden) {
      restore(process, name, items);
      if (!wasExported) process.exported.delete(name);
    }
  }
}

/** Follows a file that is run as a program, with the interpreter that its first line names. */
export function runProgram(shell: Shell): Status {
  const { process, source } = shell;
  const [isShell, options = ""] = SHELL_SHEBANG.exec(source.text) ?? [];
  if (source.text.startsWith("#!") && !isShell) {
    if (MENTIONS_KUBELET.test(source.text)) process.machine.onOpaque(source.origin, true);
    return undefined;
  }
  if (options.trim()) set({ process, args: [options.trim()] });
  return shell.toEnd();
}

function invoke(call: Call, shell: Shell): Status {
  const { name, args, process, origin } = call;
  const intercepted = process.machine.intercept(call);
  if (intercepted) return intercepted.status;
  const defined = process.functions.get(name);
  if (defined) return callFunction(defined.node, args, shell.over(defined.source));

  if (name === "exit" || name === "return") {
    const [code = UNKNOWN] = args;
    throw new Jump(name, isKnown(code) ? code === "0" : undefined);
  }
  if (name === "break" || name === "continue") throw new Jump(name, true);
  if (WRAPPER.test(name)) return unwrap(call, shell);
  if (SHELL.test(name)) return runShell(call, shell);
  if (name === "eval" || name === "source" || name === ".") {
    const code =
      name === "eval" ? { text: args.join(" "), origin } : process.readFile(args[0] ?? "", origin);
    if (name === "eval" ? isKnown(code.text) : code.text !== UNKNOWN) {
      return shell.catching(name === "eval" ? [] : ["return"], () => shell.over(code).runSource())
        .status;
    }
    process.forgetVariables();
    // Files such as /etc/os-release only set variables.
    const mentionsKubelet = MENTIONS_KUBELET.test(args.join());
    if (mentionsKubelet || !args[0]?.startsWith("/etc/"))
      process.machine.onOpaque(origin, mentionsKubelet);
    return undefined;
  }

  const file = process.machine.files.get(name);
  if (file && file.text !== UNKNOWN) return spawn(file, args, call, shell, runProgram);
  const isUnknownScript = !isKnown(name) || /\.(sh|py)$|^\.\//.test(name) || file !== undefined;
  // Such a command as `retry` or `xargs` runs its arguments in a way that is not followed.
  const wrapsBootstrap =
    !process.machine.files.has(name) &&
    /^(xargs|flock|systemd-run|su|runuser|retry|at)$/.test(name);
  if (isUnknownScript || wrapsBootstrap)
    process.machine.onOpaque(origin, MENTIONS_KUBELET.test(args.join()));
  return runCommand(call);
}

function callFunction(node: FunctionNode, args: readonly string[], shell: Shell): Status {
  const { process } = shell;
  const outerArgs = process.args;
  process.args = args;
  process.scopes.push(new Map());
  try {
    return shell.catching(["return"], () => shell.run(node.body)).status;
  } finally {
    for (const [name, items] of process.scopes.pop() ?? []) restore(process, name, items);
    process.args = outerArgs;
  }
}

/** Follows `sudo`, `env`, `exec` and the like to the command that they run. */
function unwrap(call: Call, shell: Shell): Status {
  const wrapper = call.name.replace("/usr/bin/", "");
  const start = call.args.findIndex(
    (arg, index) => !/^(-|\w+=|\d+[smh]?$)/.test(arg) && call.args[index - 1] !== "-u",
  );
  const [name, ...args] = start < 0 ? [] : call.args.slice(start);
  const options = call.args.slice(0, start);
  if (name === undefined || (wrapper === "command" && options.length > 0)) return undefined;

  const isBuiltIn = ["command", "builtin"].includes(wrapper);
  const process = isBuiltIn ? call.process : call.process.child([]);
  // sudo starts with a clean environment.
  if (options.includes("-i") || (wrapper === "sudo" && !options.includes("-E")))
    process.variables.clear();
  for (const [, key = "", value = ""] of options.map(
    (option) => /^(\w+)=(.*)/s.exec(option) ?? [],
  )) {
    if (!key) continue;
    process.variables.set(key, [value]);
    process.exported.add(key);
  }
  const status = invoke({ ...call, name, args, process }, shell.over(shell.source, process));
  if (!isBuiltIn) call.process.print(process.stdout);
  if (wrapper === "exec") throw new Jump("exit", status);
  return status;
}

/** `bash FILE`, `bash -c TEXT`, or bash reading its standard input. */
function runShell(call: Call, shell: Shell): Status {
  const { process, origin } = call;
  const count = call.args.findIndex(
    (arg, index) => !arg.startsWith("-") && !/^-\w*o$/.test(call.args[index - 1] ?? ""),
  );
  const options = count < 0 ? call.args : call.args.slice(0, count);
  const [first, ...rest] = count < 0 ? [] : call.args.slice(count);
  const has = (letter: string): boolean =>
    options.some((option) => /^-\w/.test(option) && option.includes(letter));
  const run = (inner: Shell): Status => {
    set({ process: inner.process, args: options.filter((option) => option !== "--") });
    return inner.toEnd();
  };
  if (has("c")) return spawn({ text: first ?? "", origin }, rest.slice(1), call, shell, run);
  if (first === undefined || has("s")) {
    return spawn(
      call.stdin ?? { text: UNKNOWN, origin },
      call.args.slice(options.length),
      call,
      shell,
      run,
    );
  }
  const intercepted = process.machine.intercept({ ...call, name: first, args: rest });
  return intercepted
    ? intercepted.status
    : spawn(process.readFile(first, origin), rest, call, shell, run);
}

function spawn(
  code: Source,
  args: readonly string[],
  { process, origin }: Call,
  shell: Shell,
  run: (inner: Shell) => Status,
): Status {
  if (!/[^\s\uE000]/.test(code.text)) {
    if (!isKnown(code.text)) process.machine.onOpaque(origin, false);
    return undefined;
  }
  const inner = Object.assign(shell.over(code, process.child(args)), { conditions: 0 });
  const status = run(inner);
  process.print(inner.process.stdout);
  return status;
}

function declare({ name, args }: Command, shell: Shell): Status {
  const { process } = shell;
  const options = args
    .filter(({ text }) => text.startsWith("-"))
    .map(({ text }) => text)
    .join("");
  const isLocal = !["export", "readonly"].includes(name?.text ?? "") && !options.includes("g");
  const scope = isLocal ? process.scopes.at(-1) : undefined;
  for (const arg of args.filter(({ text }) => !text.startsWith("-"))) {
    for (const [variable, apply] of declared(arg, shell)) {
      if (!isKnown(variable)) process.forgetVariables();
      if (scope && !scope.has(variable)) {
        scope.set(variable, process.variables.get(variable));
        if (!apply) process.variables.delete(variable);
      }
      apply?.();
      // These attributes change a value in ways that are not followed.
      if (name?.text !== "export" && /[Ailnu]/.test(options))
        process.set(variable, [UNKNOWN_WORDS]);
      if (name?.text === "export" && options.includes("n")) process.exported.delete(variable);
      else if (name?.text === "export" || options.includes("x")) exportVariable(process, variable);
    }
  }
  return true;
}

/** The variables that one argument of a declaration names, each with its assignment if it has one. */
function declared(arg: CommandArgument, shell: Shell): [string, (() => void) | undefined][] {
  if (arg.type === "Assignment") return [[arg.name, () => assign(arg, shell)]];
  return expandFields(arg, shell).map((field) => {
    const [, name = field, value] = /^([^=]*)=(.*)/s.exec(field) ?? [];
    return [name, value === undefined ? undefined : () => shell.process.set(name, [value])];
  });
}

function exportVariable(process: Process, name: string): void {
  // A program may then get the value or nothing.
  if (!process.isCertain && !process.exported.has(name)) process.set(name, [""]);
  process.exported.add(name);
}

function assign({ name, value, append, index, pos }: Assignment, shell: Shell): void {
  const { process } = shell;
  const before = (): readonly string[] => (append ? (process.get(name) ?? []) : []);
  if (value.type === "ArrayValue") {
    const items = value.elements.flatMap((word) => expandFields(word, shell));
    return process.set(name, [...before(), ...items]);
  }
  const text = expandText(value, shell);
  if (index) return process.set(name, [UNKNOWN_WORDS]);
  const whole = (before()[0] ?? "") + text;
  process.set(name, [whole, ...(process.variables.get(name)?.slice(1) ?? [])]);
  process.machine.onAssign(name, whole, originAt(shell.source, pos));
}

function restore(process: Process, name: string, items: readonly string[] | undefined): void {
  if (items) process.variables.set(name, items);
  else process.variables.delete(name);
}
