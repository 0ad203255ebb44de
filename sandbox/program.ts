import { renameSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { stringify } from "yaml";
import { ENVIRONMENT, NODE_FLAGS } from "../scripts/launch.ts";
import { awsEnvironment } from "./aws/environment.ts";
import { AwsSimulator } from "./aws/simulator.ts";
import { Child, scratchDirectory, type Exit, type Scratch } from "./child.ts";

/** The file's exact content, or an object to be written as YAML. */
export type Config = string | Buffer | object;

export interface ProgramOptions {
  /** Written to `config.yaml` in the working directory, and named by `CONFIG_FILE`. */
  config?: Config;
  /** More files for the working directory, by name. */
  files?: Record<string, string | Buffer>;
  kubeconfig?: string;
  /** A simulator's or moto's endpoint. */
  awsEndpoint?: string;
  /** Laid over the clean environment. Undefined unsets a variable. */
  env?: Record<string, string | undefined>;
  stdin?: string | Buffer;
  /** Run this instead of the built program. */
  command?: readonly [string, ...string[]];
}

export interface LogLine {
  level: string;
  msg: string;
  [field: string]: unknown;
}

export interface Result extends Exit {
  logs: LogLine[];
}

/** This Node.js, the flags that the program ships with, and the bundle. */
export function builtProgram(): [node: string, ...args: string[]] {
  const dist = fileURLToPath(new URL("../dist/eks-node-labeler.js", import.meta.url));
  const preload = process.env.LABELER_PRELOAD ? [`--require=${process.env.LABELER_PRELOAD}`] : [];
  return [process.execPath, ...NODE_FLAGS, ...preload, resolve(process.env.LABELER_BIN || dist)];
}

/** The built program, in an empty directory that is also its home. */
export class Program extends Child {
  /** Each line of stderr that is JSON. */
  readonly logs: LogLine[] = [];
  readonly directory: string;
  readonly result: Promise<Result>;

  constructor(args: readonly string[], options: ProgramOptions & { awsEndpoint: string }) {
    const scratch = workingDirectory(options);
    const [command, ...prefix] = options.command ?? builtProgram();
    super(command, [...prefix, ...args], {
      cwd: scratch.path,
      stdin: options.stdin,
      env: {
        PATH: process.env.PATH,
        HOME: scratch.path,
        // With none at all, Kubernetes clients fall back on whatever listens on port 8080.
        KUBECONFIG: options.kubeconfig ?? join(scratch.path, "no-kubeconfig"),
        CONFIG_FILE: options.config === undefined ? undefined : join(scratch.path, CONFIG_FILE),
        ...ENVIRONMENT,
        ...awsEnvironment(options.awsEndpoint),
        ...options.env,
      },
    });
    this.directory = scratch.path;
    let pending = "";
    this.process.stderr?.on("data", (text: string) => {
      const lines = (pending + text).split("\n");
      pending = lines.pop() ?? "";
      for (const line of lines) this.logs.push(...parseLog(line));
    });
    this.result = this.exited.then(async (exit) => {
      await scratch.remove();
      return { ...exit, logs: this.logs };
    });
  }

  /** The first log line, past or future, with this message or that passes this test. */
  waitForLog(
    match: string | RegExp | ((line: LogLine) => boolean),
    timeoutMs?: number,
  ): Promise<LogLine> {
    const test = (line: LogLine): boolean => {
      if (typeof match === "function") return match(line);
      return typeof match === "string" ? line.msg === match : match.test(line.msg);
    };
    return this.until(`it logged ${String(match)}`, () => this.logs.find(test), timeoutMs);
  }

  /** Waits until the controller has listed every node. */
  async ready(timeoutMs?: number): Promise<this> {
    await this.waitForLog("watching nodes", timeoutMs);
    return this;
  }

  /** Replaces the config file in one step. */
  writeConfig(config: Config): void {
    saveConfig(this.directory, config);
  }

  override async stop(signal?: NodeJS.Signals): Promise<Result> {
    await super.stop(signal);
    return this.result;
  }
}

/** Runs a command that needs no cluster. Unless told otherwise, its AWS is an empty simulator. */
export async function runProgram(
  args: readonly string[],
  options: ProgramOptions = {},
): Promise<Result> {
  const { awsEndpoint } = options;
  if (awsEndpoint) return new Program(args, { ...options, awsEndpoint }).result;
  const aws = await AwsSimulator.start();
  return runProgram(args, { ...options, awsEndpoint: aws.endpoint }).finally(() => aws.stop());
}

const CONFIG_FILE = "config.yaml";

function workingDirectory({ config, files = {} }: ProgramOptions): Scratch {
  const scratch = scratchDirectory();
  if (config !== undefined) saveConfig(scratch.path, config);
  for (const [name, content] of Object.entries(files))
    writeFileSync(join(scratch.path, name), content);
  return scratch;
}

function saveConfig(directory: string, config: Config): void {
  const path = join(directory, CONFIG_FILE);
  const isText = typeof config === "string" || Buffer.isBuffer(config);
  writeFileSync(
    `${path}.new`,
    isText ? config : stringify(config, { aliasDuplicateObjects: false }),
  );
  renameSync(`${path}.new`, path);
}

function parseLog(line: string): LogLine[] {
  try {
    return line.startsWith("{") ? [JSON.parse(line)] : [];
  } catch {
    return [];
  }
}
