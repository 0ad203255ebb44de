/**
 * Follows a bash script's control flow without running anything. A branch that depends on the
 * machine is followed as uncertain, so that whatever it would change becomes unknown. The one
 * assumption is that a script is not ended by a failure that only the boot could reveal.
 */
import {
  parse,
  type AndOr,
  type Case,
  type CompoundList,
  type For,
  type ParsedScript,
  type Pipeline,
  type PipelineNode,
  type Statement,
} from "unbash";
import { isKnown, originAt, UNKNOWN, UNKNOWN_WORDS, type Source } from "../source.ts";
import { matches, not, testExpression } from "./conditions.ts";
import { expandFields, expandText } from "./expand.ts";
import { Jump, limited, TooComplex, type Process, type Status } from "./process.ts";
import { withRedirections } from "./redirections.ts";
import { runSimpleCommand, type Shell } from "./simple-command.ts";

const MAX_DEPTH = 40;

/** One script's text, followed in one process. */
export class Interpreter implements Shell {
  readonly process: Process;
  readonly source: Source;
  /** The status of the last command substitution, which is an assignment's own. */
  substituted: Status = true;
  /** How many conditions enclose the command. `set -e` does not apply inside one. */
  conditions = 0;

  constructor(process: Process, source: Source) {
    this.process = process;
    this.source = source;
  }

  /** Follows other text in this process, or in another. */
  over(source: Source, process = this.process): Interpreter {
    return Object.assign(new Interpreter(process, source), { conditions: this.conditions });
  }

  /** Bash runs the commands that come before a syntax error, and then exits. */
  runSource(): Status {
    this.process.spend(this.source.text);
    const { commands, errors: [error] = [] } = parse(limited(this.source.text));
    if (!error) return this.list(commands);
    if (!isKnown(this.source.text)) throw new TooComplex();
    const lineOf = (offset: number): number => originAt(this.source, offset).line ?? 1;
    const complete = commands.filter(({ end }) => lineOf(end) < lineOf(error.pos));
    this.list(complete);
    return this.stop("has a syntax error", error.pos, complete.at(-1)?.end ?? 0);
  }

  /** Follows a whole program or subshell, which an `exit` ends. */
  toEnd(run: () => Status = () => this.runSource()): Status {
    return this.catching(["exit", "return", "break", "continue"], run).status;
  }

  /** Runs `body`, and ends the uncertainty that a possible jump of these kinds began. */
  catching(kinds: readonly Jump["kind"][], body: () => Status): { status: Status; jump?: Jump } {
    const { process } = this;
    const wasCertain = process.isCertain;
    try {
      const status = body();
      return { status: process.isCertain === wasCertain ? status : undefined };
    } catch (jump) {
      if (!(jump instanceof Jump && kinds.includes(jump.kind))) throw jump;
      return { status: process.isCertain === wasCertain ? jump.status : undefined, jump };
    } finally {
      for (const kind of kinds) process.possibleJumps.delete(kind);
      process.isCertain = wasCertain && process.possibleJumps.size === 0;
    }
  }

  capture(script: ParsedScript): string {
    const inner = this.over(this.source, this.process.subshell());
    inner.process.options.delete("errexit");
    this.substituted = inner.toEnd(() => inner.list(script.commands));
    return inner.process.stdout;
  }

  read(name: string, mustBeSet: boolean, offset: number): readonly string[] | undefined {
    const { process } = this;
    const items = process.get(name);
    process.spend(items?.join() ?? "");
    process.machine.onExpand(
      name,
      items !== undefined || !mustBeSet,
      originAt(this.source, offset),
    );
    if (!items && mustBeSet && process.options.has("nounset")) {
      this.stop("uses a variable that is not set, under `set -u`", offset);
    }
    return items;
  }

  stop(reason: string, offset: number, restOffset = offset): never {
    const { process, source } = this;
    if (process.isCertain && !process.isSubshell) {
      process.machine.onStop(reason, originAt(source, offset), source.text.slice(restOffset));
    }
    throw new Jump("exit", false);
  }

  list(statements: readonly Statement[]): Status {
    let status: Status = true;
    for (const { command, background } of statements) {
      status = background ? this.inSubshell(command) || true : this.run(command);
    }
    return status;
  }

  run(node: PipelineNode | AndOr | CompoundList): Status {
    const { process } = this;
    if (--process.machine.steps < 0 || process.depth > MAX_DEPTH) throw new TooComplex();
    process.depth++;
    try {
      const status = this.dispatch(node);
      const isChecked = ["Command", "Subshell", "TestCommand"].includes(node.type);
      if (status === false && isChecked && !this.conditions && process.options.has("errexit")) {
        this.stop("has a command that fails, under `set -e`", node.pos);
      }
      return status;
    } finally {
      process.depth--;
    }
  }

  private dispatch(node: PipelineNode | AndOr | CompoundList): Status {
    switch (node.type) {
      case "Command":
        return runSimpleCommand(node, this);
      case "CompoundList":
        return this.list(node.commands);
      case "BraceGroup":
        return this.run(node.body);
      case "Subshell":
        return this.inSubshell(node.body);
      case "Redirected":
        return withRedirections(this, node.redirects, node.pos, () => this.run(node.command));
      case "Pipeline":
        return this.pipeline(node);
      case "AndOr":
        return this.andOr(node);
      case "If":
        return this.choose(
          [node, ...node.elif].map(({ clause, then }) => [() => this.condition(clause), then]),
          node.else,
        );
      case "Case":
        return this.case(node);
      case "For":
        return this.for(node);
      case "While": {
        const status = this.condition(node.clause);
        if (status === (node.kind === "until")) return true;
        return this.repeat(status !== undefined, () => this.run(node.body), node.clause);
      }
      case "ArithmeticFor":
      case "ArithmeticCommand": {
        const header = this.source.text.slice(node.pos, node.end).split("))")[0] ?? "";
        for (const name of header.match(
          /[A-Za-z_]\w*(?=\s*(?:[-+*/]?=(?!=)|\+\+|--))|(?<=\+\+|--)\w+/g,
        ) ?? []) {
          this.process.set(name, [UNKNOWN]);
        }
        return node.type === "ArithmeticFor"
          ? this.repeat(false, () => this.run(node.body))
          : undefined;
      }
      case "Function":
        if (!this.process.isCertain && this.process.functions.has(node.name.value))
          throw new TooComplex();
        this.process.functions.set(node.name.value, { node, source: this.source });
        return true;
      case "TestCommand":
        return testExpression(node.expression, this);
      default:
        throw new TooComplex();
    }
  }

  private condition(node: PipelineNode | CompoundList): Status {
    this.conditions++;
    try {
      return this.run(node);
    } finally {
      this.conditions--;
    }
  }

  /** Follows commands that may not run. After a possible jump, what follows is uncertain too. */
  private maybe(body: () => Status): undefined {
    const { process } = this;
    const wasCertain = process.isCertain;
    process.isCertain = false;
    try {
      body();
    } catch (jump) {
      if (!(jump instanceof Jump)) throw jump;
      // A branch that fails the script is an error path, which is taken not to run.
      if (jump.kind !== "exit" || jump.status !== false || process.isSubshell) {
        process.possibleJumps.add(jump.kind);
      }
    }
    process.isCertain = wasCertain && process.possibleJumps.size === 0;
    return undefined;
  }

  private choose(
    branches: readonly [() => Status, CompoundList][],
    otherwise?: CompoundList,
  ): Status {
    const [first, ...rest] = branches;
    if (!first) return otherwise ? this.run(otherwise) : true;
    const [test, body] = first;
    const status = test();
    if (status !== undefined) return status ? this.run(body) : this.choose(rest, otherwise);
    this.maybe(() => this.run(body));
    return this.maybe(() => this.choose(rest, otherwise));
  }

  private case({ word, items }: Case): Status {
    const text = expandText(word, this);
    const fallsThrough = items.some(({ terminator = ";;" }) => terminator !== ";;");
    return this.choose(
      items.map(({ pattern, body }) => [
        () => {
          const results = pattern.map((each) => matches(text, each, this));
          if (fallsThrough) return undefined;
          return results.includes(true) || (results.includes(undefined) ? undefined : false);
        },
        body,
      ]),
    );
  }

  private for({ name, wordlist, body }: For): Status {
    const items = wordlist?.flatMap((word) => expandFields(word, this)) ?? this.process.args;
    const once = (item: string): Status => {
      this.process.set(name.value, [item]);
      return this.run(body);
    };
    if (items.some((item) => !isKnown(item) || /[*?]/.test(item))) {
      return this.repeat(false, () =>
        once(items.some((item) => /\s/.test(item)) ? UNKNOWN_WORDS : UNKNOWN),
      );
    }
    return this.catching(["break"], () => {
      for (const item of items) this.catching(["continue"], () => once(item));
      return undefined;
    }).status;
  }

  /** Follows a loop of unknown length. Two uncertain rounds make unknown all that a round changes. */
  private repeat(startsSurely: boolean, body: () => Status, clause?: CompoundList): Status {
    const round = (): Status => {
      this.catching(["continue"], body);
      return clause && this.condition(clause);
    };
    this.catching(["break"], () => {
      if (startsSurely) round();
      this.maybe(round);
      return this.maybe(round);
    });
    return undefined;
  }

  private andOr({ commands, operators }: AndOr): Status {
    let status: Status;
    for (const [index, command] of commands.entries()) {
      const run = (): Status =>
        index < operators.length ? this.condition(command) : this.run(command);
      const needed = operators[index - 1] === "&&";
      if (index === 0 || status === needed) status = run();
      else if (status === undefined) this.maybe(run);
    }
    return status;
  }

  private pipeline({ commands, prefixes }: Pipeline): Status {
    const { process } = this;
    const isNegated = prefixes.filter(({ type }) => type === "Negation").length % 2 === 1;
    const [only] = commands;
    if (only && commands.length === 1)
      return isNegated ? not(this.condition(only)) : this.run(only);
    let stdin = process.stdin;
    for (const command of commands) {
      const inner = this.over(this.source, Object.assign(process.subshell(), { stdin }));
      inner.toEnd(() => inner.run(command));
      const hereDoc =
        "redirects" in command && command.redirects.find((each) => each.type === "HereDoc");
      const start = hereDoc ? hereDoc.body.pos : command.pos;
      stdin = { text: inner.process.stdout, origin: originAt(this.source, start) };
    }
    process.print(stdin?.text ?? "");
    return undefined;
  }

  private inSubshell(node: PipelineNode | AndOr | CompoundList): Status {
    const inner = this.over(this.source, this.process.subshell());
    const status = inner.toEnd(() => inner.run(node));
    this.process.print(inner.process.stdout);
    return status;
  }
}
