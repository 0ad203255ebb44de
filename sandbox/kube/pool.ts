/** Lets the test files of one process take turns on a control plane, which is costly to start. */
import { ControlPlane, type ControlPlaneOptions } from "./control-plane.ts";

/** The spare control planes, by their options. Without it, each is stopped after one use. */
let spares: Map<string, ControlPlane> | undefined;

/** The spares end with this process. */
export function reuseControlPlanes(): void {
  spares ??= new Map();
}

export async function borrowControlPlane(options: ControlPlaneOptions = {}): Promise<ControlPlane> {
  const spare = spares?.get(kindOf(options));
  if (!spare) return ControlPlane.start(options);
  spares?.delete(kindOf(options));
  spare.signal("SIGCONT");
  await spare.startApiServer();
  if (options.scheduler) await spare.startScheduler();
  return spare;
}

export async function returnControlPlane(cluster: ControlPlane): Promise<void> {
  const kind = kindOf(cluster.options);
  if (!spares || spares.has(kind) || !(await cluster.rewind())) return cluster.stop();
  // Left to run, the spares would use as much CPU as reusing them saves.
  cluster.signal("SIGSTOP");
  spares.set(kind, cluster);
}

function kindOf({ durable = false, notReadyTaint = true }: ControlPlaneOptions): string {
  return `${durable} ${notReadyTaint}`;
}
