import { spawn, type ChildProcess } from "node:child_process";
import { chmodSync, mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import type { Socket } from "node:net";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export interface Exit {
  /** Null when a signal ended the process. */
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
}

export interface ChildOptions {
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  stdin?: string | Buffer;
}

/** With these a Go program uses a third less CPU, which tests that run side by side are short of. */
export const FRUGAL_GO = { GOGC: "300", GOMAXPROCS: "1" };

// A pipe closes however its owner dies, SIGKILL included, which no exit handler can promise.
const DIE_WITH_PARENT = '(read _ <&3 || kill -KILL $$) >/dev/null 2>&1 & exec "$@" 3<&-';

/** A process that cannot outlive this one. It inherits no environment. */
export class Child {
  readonly pid: number;
  /** On the clock of `performance.now()`. */
  readonly startedAt: number;
  readonly exited: Promise<Exit>;
  stdout = "";
  stderr = "";
  running = true;
  protected readonly process: ChildProcess;
  private readonly name: string;

  constructor(command: string, args: readonly string[], options: ChildOptions = {}) {
    this.name = basename(command);
    const child = spawn("/bin/sh", ["-c", DIE_WITH_PARENT, "sh", command, ...args], {
      env: options.env ?? {},
      cwd: options.cwd,
      stdio: ["pipe", "pipe", "pipe", "pipe"],
    });
    if (child.pid === undefined) throw new Error(`Cannot start ${command}`);
    this.startedAt = performance.now();
    this.process = child;
    this.pid = child.pid;
    // A process may exit without reading its input.
    child.stdin.on("error", () => {}).end(options.stdin);
    child.stdout.setEncoding("utf8").on("data", (text: string) => (this.stdout += text));
    child.stderr.setEncoding("utf8").on("data", (text: string) => (this.stderr += text));
    const lifeline = (child.stdio[3] as Socket).on("error", () => {}).resume();
    child.once("exit", () => lifeline.end("\n"));
    this.exited = new Promise((resolve) => {
      child.once("close", (code, signal) => {
        this.running = false;
        resolve({ code, signal, stdout: this.stdout, stderr: this.stderr });
      });
    });
  }

  signal(signal: NodeJS.Signals): void {
    this.process.kill(signal);
  }

  /** Sends `signal` and waits for the exit, with SIGKILL after 30 s. */
  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<Exit> {
    this.signal(signal);
    this.signal("SIGCONT");
    const deadline = setTimeout(() => this.signal("SIGKILL"), 30_000);
    return this.exited.finally(() => clearTimeout(deadline));
  }

  /** Polls `probe` until it gives a value. Fails, quoting stderr, if the process ends first. */
  async until<T>(
    goal: string,
    probe: () => T | undefined | false | Promise<T | undefined | false>,
    timeoutMs = 90_000,
  ): Promise<T> {
    const deadline = Date.now() + timeoutMs;
    for (;;) {
      const wasRunning = this.running;
      const value = await probe();
      if (value) return value;
      if (!wasRunning || Date.now() > deadline) {
        const outcome = wasRunning ? "timed out" : "exited";
        throw new Error(`${this.name} ${outcome} before ${goal}:\n${this.stderr.slice(-4000)}`);
      }
      await sleep(25);
    }
  }
}

export interface Scratch {
  path: string;
  remove(): Promise<void>;
}

let root: string | undefined;

/** A temporary directory that is removed even if this process is killed. */
export function scratchDirectory(): Scratch {
  const path = mkdtempSync(join((root ??= createRoot()), "scratch-"));
  return { path, remove: () => rm(path, { recursive: true, force: true }) };
}

/** A janitor removes the directory once this process has gone, and its pipe with it. */
function createRoot(): string {
  const path = mkdtempSync(join(tmpdir(), "eks-node-labeler-"));
  // The kubelet's tests run it as another user.
  chmodSync(path, 0o711);
  const janitor = spawn("/bin/sh", ["-c", 'read _; sleep 1; rm -rf "$1"', "sh", path], {
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  });
  janitor.unref();
  (janitor.stdin as Socket).on("error", () => {}).unref();
  return path;
}
