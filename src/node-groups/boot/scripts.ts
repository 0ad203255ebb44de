/** Follows cloud-init's actions on Amazon Linux, and notes what they do that bears on the kubelet. */
import type { Os } from "../defaults.ts";
import {
  BOOTSTRAP_PATH,
  EXTRA_ARGS,
  OPTIONS,
  readEdit,
  runBootstrap,
  strayFlags,
  USE_MAX_PODS,
  type Bootstrap,
  type Edit,
} from "./bootstrap-sh.ts";
import type { Action } from "./cloud-init.ts";
import { error, USE_USER_DATA, warning } from "./findings.ts";
import { FUNCTIONS, SIGNATURE } from "./own-scripts.ts";
import type { SettingsReader } from "./settings-reader.ts";
import { editsInPlace } from "./shell/commands.ts";
import { Interpreter } from "./shell/interpreter.ts";
import { Process, TooComplex, type Call, type Machine, type Status } from "./shell/process.ts";
import { MENTIONS_KUBELET, runProgram } from "./shell/simple-command.ts";
import { UNKNOWN, type Origin, type Source } from "./source.ts";

const MAX_STEPS = 20_000;
const MAX_CALLS = 20;
/** Only AL2's bootstrap.sh reads these. */
const AL2_VARIABLES = [EXTRA_ARGS, USE_MAX_PODS, "CONTAINER_RUNTIME"];

export interface BootstrapCall extends Bootstrap {
  origin: Origin;
  isCertain: boolean;
}

export class Scripts implements Machine {
  readonly files = new Map<string, Source>();
  steps = MAX_STEPS;
  readonly bootstrapCalls: BootstrapCall[] = [];
  /** The last assignment to each of AL2's variables that no script went on to read. */
  readonly unreadVariables = new Map<string, { value: string; origin: Origin }>();
  /** Whether something ran that could not be followed. */
  hasOpaque = false;
  private readonly edits: Edit[] = [];
  /** Where a variable that is not set was last expanded, since the previous command. */
  private unset: Origin | undefined;
  private readonly os: Os;
  private readonly reader: SettingsReader;

  constructor(os: Os, reader: SettingsReader) {
    this.os = os;
    this.reader = reader;
  }

  follow(action: Action): void {
    const process = new Process(this);
    this.unset = undefined;
    // Every action gets a few steps, so that one endless script does not hide the rest.
    this.steps = Math.max(this.steps, 20);
    if (action.kind === "opaque") return this.onOpaque(action.origin, action.mentionsKubelet);
    if (action.kind === "write")
      return process.writeFile(action.path, action.content, action.append);
    const [first] = action.sources;
    if (!first) return;
    const shell = new Interpreter(process, first);
    try {
      if (!action.isProgram) {
        shell.toEnd(() => action.sources.map((source) => shell.over(source).runSource()).at(-1));
        return;
      }
      // Upstream cloud-init cannot run a script with no #! line. AL2's does, as EKS's examples rely on.
      process.isCertain = this.os === "al2" || first.text.startsWith("#!");
      runProgram(shell);
    } catch (failure) {
      if (!(failure instanceof TooComplex || failure instanceof RangeError)) throw failure;
      this.onOpaque(
        first.origin,
        action.sources.some(({ text }) => MENTIONS_KUBELET.test(text)),
      );
    }
  }

  /** People put AL2's variables in these files, although no boot script reads them unless told to. */
  findVariablesInProfiles(): void {
    for (const [path, source] of this.files) {
      const isProfile = /^\/etc\/(profile\.d\/|environment$)/.test(path) && source.text !== UNKNOWN;
      if (isProfile) this.follow({ kind: "run", name: path, sources: [source], isProgram: false });
    }
  }

  intercept(call: Call): { status: Status } | undefined {
    const { name, args, origin, process } = call;
    const { unset } = this;
    if (name !== "sudo") this.unset = undefined;
    if (
      name === BOOTSTRAP_PATH ||
      (name === "./bootstrap.sh" && call.script.text.includes("cd /etc/eks"))
    ) {
      return { status: this.bootstrap(call, unset) };
    }
    if (/^(\/usr\/bin\/)?nodeadm$/.test(name) && args.includes("init")) {
      const message =
        "This runs `nodeadm init`, which the AMI runs too, with the user data's own NodeConfig.";
      this.reader.report(
        error("bootstrap-twice", origin, message, `Remove the call, and ${USE_USER_DATA}.`),
      );
      this.onOpaque(origin, true);
    } else if (
      /^(\/(usr\/)?bin\/)?sed$/.test(name) &&
      args.includes(BOOTSTRAP_PATH) &&
      editsInPlace(args)
    ) {
      this.edit(call);
    } else if (/(^|\/)(systemctl|service|reboot)$/.test(name)) {
      this.restart(call);
    } else if (/^ ?--?[a-z]/.test(name)) {
      this.deadLine(call);
      return { status: false };
    } else if (!Object.values(FUNCTIONS).includes(name) || !call.script.text.includes(SIGNATURE))
      return undefined;
    else if (name === FUNCTIONS.joinTaints) process.print(`${args.filter(Boolean).join(",")}\n`);
    else if (name === FUNCTIONS.addTags) {
      for (const list of ["labels", "taints"])
        process.set(list, [`${UNKNOWN},${process.get(list)?.[0]}`]);
    } else this.mergeConfig(call);
    return { status: undefined };
  }

  onAssign(name: string, value: string, origin: Origin): void {
    if (AL2_VARIABLES.includes(name)) this.unreadVariables.set(name, { value, origin });
  }

  onExpand(name: string, isSet: boolean, origin: Origin): void {
    this.unreadVariables.delete(name);
    if (!isSet) this.unset = origin;
  }

  onOpaque(origin: Origin, mentionsKubelet: boolean): void {
    this.hasOpaque = true;
    this.reader.doubt(mentionsKubelet ? "flag" : "guess", origin);
  }

  onStop(reason: string, origin: Origin, rest: string): void {
    const report = MENTIONS_KUBELET.test(rest) ? error : warning;
    if (
      this.reader.findings.some((other) => JSON.stringify(other.origin) === JSON.stringify(origin))
    )
      return;
    this.reader.report(
      report(
        "script-stops",
        origin,
        `The script ${reason}, and stops there.`,
        "Correct that line.",
      ),
    );
  }

  private bootstrap(call: Call, unset: Origin | undefined): Status {
    const { origin, process } = call;
    if (this.os !== "al2") {
      const message =
        "This calls AL2's bootstrap.sh, which does not work on Amazon Linux 2023, so its settings are lost.";
      const finding = error(
        "wrong-format",
        origin,
        message,
        `Remove the call, and ${USE_USER_DATA}.`,
      );
      this.reader.report({ ...finding, lost: strayFlags(call.args) });
      return false;
    }
    if (unset && (unset.line ?? 0) >= (origin.line ?? 0)) {
      const message =
        "The call of bootstrap.sh uses a variable that nothing has set, so it is empty.";
      this.reader.report(
        warning("empty-variable", unset, message, "Check the variable's spelling."),
      );
    }
    // Each call reads all of its flags, and every call after the second is the same mistake.
    if (this.bootstrapCalls.length >= MAX_CALLS) throw new TooComplex();
    const replaced = this.files.get(BOOTSTRAP_PATH);
    const edits = [
      ...this.edits,
      ...(replaced ? [{ kind: "unknown" as const, source: replaced }] : []),
    ];
    const bootstrap = runBootstrap(call, edits);
    this.bootstrapCalls.push({ ...bootstrap, origin, isCertain: process.isCertain });
    return bootstrap.succeeds && undefined;
  }

  /** A second call of bootstrap.sh rewrites the kubelet's flags, which a restart then puts to use. */
  private restart({ name, args, origin }: Call): void {
    const restartsKubelet =
      name.endsWith("reboot") || (args.includes("restart") && /kubelet/.test(args.join()));
    if (!restartsKubelet || this.bootstrapCalls.length < 2) return;
    for (const call of this.bootstrapCalls) Object.assign(call, { origin, isCertain: false });
  }

  private edit(call: Call): void {
    const edit = readEdit(call);
    const { origin, process } = call;
    // Ours is made unless it has been already.
    const isSure = process.isCertain || edit.kind === "ours";
    const lost = edit.kind === "option" ? strayFlags([edit.code.replace(/["']/g, " ")]) : undefined;
    if (this.os !== "al2") {
      const message = "This edits AL2's bootstrap.sh, which Amazon Linux 2023 does not use.";
      this.reader.report({
        ...error("wrong-format", origin, message, `Remove the edit, and ${USE_USER_DATA}.`),
        lost,
      });
    } else if (this.bootstrapCalls.some(({ isCertain, succeeds }) => isCertain && succeeds)) {
      const message =
        "This edits bootstrap.sh after it has started the kubelet, so the edit has no effect. cloud-init runs scripts in the order of their file names.";
      const fix =
        edit.kind === "ours"
          ? "Generate the user data again, and remove any earlier call of bootstrap.sh."
          : 'Give this part a file name that sorts before "part-001".';
      this.reader.report({ ...error("too-late", origin, message, fix), lost });
    } else this.edits.push(isSure ? edit : { kind: "unknown", source: edit.source });
  }

  /** A line that starts with an option is the rest of a command whose backslash is missing. */
  private deadLine({ name, args, origin }: Call): void {
    const lost = strayFlags([name.trim(), ...args]);
    if (!OPTIONS.includes(name.trim()) && Object.keys(lost).length === 0) return;
    const message =
      "This line starts with an option, because the line before it does not end in a backslash. The option never reaches bootstrap.sh.";
    const fix = "End the line before it with a backslash, with no space after that.";
    this.reader.report({ ...error("lost-continuation", origin, message, fix), lost });
  }

  private mergeConfig({ args: [json = ""], origin }: Call): void {
    try {
      if (this.bootstrapCalls.length === 0)
        this.reader.readConfig("config", JSON.parse(json), () => origin);
    } catch {
      this.reader.doubt("config", origin);
    }
  }
}
