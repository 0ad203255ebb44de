/** The state of a shell that is followed without being run, and of the machine that it is on. */
import type { Function as FunctionNode } from "unbash";
import { either, MAX_TEXT_LENGTH, UNKNOWN, type Origin, type Source } from "../source.ts";

/** Whether a command succeeds, or `undefined` where that is known only at boot. */
export type Status = boolean | undefined;

/** A command that is about to run. */
export interface Call {
  name: string;
  args: string[];
  stdin: Source | undefined;
  origin: Origin;
  /** The script up to the end of this command, in which its arguments were put together. */
  script: Source;
  process: Process;
}

/** What the scripts of one boot share. */
export interface Machine {
  /** The files that user data wrote or edited. Any other file's content is unknown. */
  files: Map<string, Source>;
  /** How many more commands are followed, so that a loop cannot make reading slow. */
  steps: number;
  /** Runs a command that the boot knows better than a shell does. Nothing means that it does not. */
  intercept(call: Call): { status: Status } | undefined;
  onAssign(name: string, value: string, origin: Origin): void;
  onExpand(name: string, isSet: boolean, origin: Origin): void;
  /** A program runs that cannot be followed. It may be known to deal with the kubelet. */
  onOpaque(origin: Origin, mentionsKubelet: boolean): void;
  /** A script ends early. `rest` is the text that does not run. */
  onStop(reason: string, origin: Origin, rest: string): void;
}

/** Variables that bash or cloud-init sets. Any other that a script has not set is empty. */
const PRESET =
  /^(\W|[0_]|BASH.*|EPOCH.*|E?UID|PPID|FUNCNAME|GROUPS|HOME|HOSTNAME|HOSTTYPE|IFS|INSTANCE_ID|LANG|LC_.*|LINENO|LOGNAME|MACHTYPE|OLDPWD|OPTIND|OSTYPE|PATH|PIPESTATUS|PS4|PWD|S?RANDOM|REPLY|SECONDS|SHELL(OPTS)?|SHLVL|TERM|USER)$/;
const CHARACTERS_PER_STEP = 100;

/** Thrown for input past a limit. The reader then says that it cannot tell. */
export class TooComplex extends Error {}

export class Process {
  readonly machine: Machine;
  /** Each variable as an array. A plain one has a single item. */
  variables = new Map<string, readonly string[]>();
  exported = new Set<string>();
  functions = new Map<string, { node: FunctionNode; source: Source }>();
  /** For each function that is running, the values that its `local` variables hide. */
  scopes: Map<string, readonly string[] | undefined>[] = [];
  args: readonly string[] = [];
  options = new Set<string>();
  /** False while the commands being followed may or may not run. */
  isCertain = true;
  /** The jumps that an uncertain branch may have made. Nothing is certain until they land. */
  possibleJumps = new Set<Jump["kind"]>();
  isSubshell = false;
  /** True once an unknown file has been sourced, which may have set any variable. */
  hasUnknownVariables = false;
  depth = 0;
  stdin: Source | undefined;
  stdout = "";

  constructor(machine: Machine) {
    this.machine = machine;
  }

  /** A copy whose variables are its own, as for `( … )` and `$( … )`. */
  subshell(): Process {
    return Object.assign(new Process(this.machine), this, {
      variables: new Map(this.variables),
      exported: new Set(this.exported),
      functions: new Map(this.functions),
      options: new Set(this.options),
      possibleJumps: new Set(),
      isSubshell: true,
      scopes: [],
      stdout: "",
    });
  }

  /** A new program, which gets only the exported variables. */
  child(args: readonly string[]): Process {
    const { isCertain, hasUnknownVariables, depth } = this;
    return Object.assign(new Process(this.machine), {
      variables: new Map([...this.variables].filter(([name]) => this.exported.has(name))),
      exported: new Set(this.exported),
      args,
      isCertain,
      hasUnknownVariables,
      depth,
    });
  }

  /** A variable's items, or nothing if it is unset. */
  get(name: string): readonly string[] | undefined {
    if (name === "@" || name === "*") return this.args;
    if (name === "#") return [this.args.join().includes(UNKNOWN) ? UNKNOWN : `${this.args.length}`];
    if (/^[1-9]\d*$/.test(name)) {
      const arg = this.args[Number(name) - 1];
      return arg === undefined ? undefined : [arg];
    }
    const isUnknown = this.hasUnknownVariables || PRESET.test(name);
    return this.variables.get(name) ?? (isUnknown ? [UNKNOWN] : undefined);
  }

  /** Where the assignment may not run, the variable keeps only what both outcomes share. */
  set(name: string, items: readonly string[]): void {
    const old = this.get(name) ?? [""];
    const [before, after] = [old.join(" "), limited(items.join(" "))];
    const isSure = this.isCertain || (before === after && this.variables.has(name));
    this.variables.set(name, isSure ? items : [either(before, after) || UNKNOWN]);
    if (this.options.has("allexport")) this.exported.add(name);
  }

  /** Makes every variable unknown, as after a file that cannot be read is sourced. */
  forgetVariables(): void {
    for (const [name, items] of this.variables) {
      this.variables.set(name, [either(items.join(" "), UNKNOWN)]);
    }
    this.hasUnknownVariables = true;
  }

  /** Counts the work on a long text against the machine's steps. */
  spend({ length }: string): void {
    this.machine.steps -= Math.floor(length / CHARACTERS_PER_STEP);
    if (this.machine.steps < 0) throw new TooComplex();
  }

  print(text: string): void {
    this.stdout = limited(this.stdout + (this.isCertain ? text : either(text.trimEnd(), "")));
  }

  readFile(path: string, origin: Origin): Source {
    return this.machine.files.get(path) ?? { text: UNKNOWN, origin };
  }

  writeFile(path: string, { text, origin }: Source, append = false): void {
    const { files } = this.machine;
    const before = append ? files.get(path) : undefined;
    files.set(path, {
      text: this.isCertain ? limited((before?.text ?? "") + text) : UNKNOWN,
      origin: before?.origin ?? origin,
    });
  }
}

export function limited(text: string): string {
  if (text.length > MAX_TEXT_LENGTH) throw new TooComplex();
  return text;
}

/** Thrown by `exit`, `return`, `break` and `continue`, and where a script dies. */
export class Jump extends Error {
  readonly kind: "exit" | "return" | "break" | "continue";
  readonly status: Status;

  constructor(kind: Jump["kind"], status: Status) {
    super(kind);
    this.kind = kind;
    this.status = status;
  }
}
