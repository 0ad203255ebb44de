/** Plays the kubelet of every node: the chart's containers run as the built program, and other pods are only reported as running. */
import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Program, Sandbox } from "../../sandbox/index.ts";

const SYNC_MS = 500;

export class PodRunner {
  /** Every program that has been started, by its pod's uid. */
  readonly programs = new Map<string, Program>();
  readonly #stopper = new AbortController();
  readonly #loop: Promise<void>;
  readonly sandbox: Sandbox;

  constructor(sandbox: Sandbox) {
    this.sandbox = sandbox;
    this.#loop = this.#run();
  }

  async stop(): Promise<void> {
    this.#stopper.abort();
    await this.#loop;
  }

  async #run(): Promise<void> {
    while (!this.#stopper.signal.aborted) {
      // The cache answers at a fraction of the cost, and a stale pod is put right in the next round.
      const pods = await this.sandbox.kube.list<any>(
        "/api/v1/pods?fieldSelector=spec.nodeName!%3D&resourceVersion=0",
      );
      await Promise.all(pods.map((pod) => this.#sync(pod).catch(unlessGone)));
      await sleep(SYNC_MS);
    }
  }

  async #sync(pod: any): Promise<void> {
    const { kube } = this.sandbox;
    const { namespace, name, uid, deletionTimestamp } = pod.metadata;
    const path = `/api/v1/namespaces/${namespace}/pods/${name}`;
    const report = async (phase: string): Promise<void> => {
      if (pod.status.phase === phase) return;
      const conditions = [{ type: "Ready", status: phase === "Running" ? "True" : "False" }];
      await kube.patch(`${path}/status`, { status: { phase, conditions } });
    };
    const program = this.programs.get(uid);
    if (deletionTimestamp) {
      await program?.stop();
      return kube.delete(`${path}?gracePeriodSeconds=0`);
    }
    if (!pod.spec.containers[0].image.startsWith("eks-node-labeler:")) return report("Running");
    if (!program) return void this.programs.set(uid, await this.#start(pod));
    if (!program.running) return report((await program.exited).code === 0 ? "Succeeded" : "Failed");

    for (const [file, text] of Object.entries(await this.#mountedFiles(pod))) {
      writeFileSync(join(program.directory, "next"), text);
      renameSync(join(program.directory, "next"), join(program.directory, file));
    }
    if (program.logs.some(({ msg }) => msg === "watching nodes")) await report("Running");
  }

  async #mountedFiles({ metadata, spec }: any): Promise<Record<string, string>> {
    const path = `/api/v1/namespaces/${metadata.namespace}/configmaps/${spec.volumes[0].configMap.name}`;
    return (await this.sandbox.kube.get<any>(path)).data;
  }

  async #start(pod: any): Promise<Program> {
    const { metadata, spec } = pod;
    const [{ args, volumeMounts }] = spec.containers;
    const account = spec.automountServiceAccountToken
      ? await this.sandbox.serviceAccount({
          existing: spec.serviceAccountName,
          namespace: metadata.namespace,
        })
      : undefined;
    const localArgs = args.map((arg: string) =>
      arg.replace(volumeMounts[0].mountPath, ".").replace(/-address=:\d+/, "-address=127.0.0.1:0"),
    );
    return this.sandbox.spawn(localArgs, {
      files: await this.#mountedFiles(pod),
      kubeconfig: account?.kubeconfig ?? "no-kubeconfig",
    });
  }
}

/** A pod, its ConfigMap or a program's directory can go at any moment. */
function unlessGone(error: { status?: number; code?: string }): void {
  if (error.status !== 404 && error.code !== "ENOENT") throw error;
}
