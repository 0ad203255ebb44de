/** Prometheus metrics. None has a label for the node, so their number does not grow with the fleet. */
import { collectDefaultMetrics, Counter, Gauge, Histogram, Registry } from "prom-client";
import type { Log } from "../base/log.ts";
import type { AdmissionOutcome, CallOutcome, Meter } from "../base/meter.ts";
import { isGated, isManaged } from "../model/node-state.ts";
import { REASONS } from "../model/reasons.ts";
import type { Controller } from "./controller.ts";
import { STATES } from "./node-cache.ts";

const PREFIX = "eks_node_labeler_";
/** Keys can come from tags, so their number is limited here. */
const MAX_HELD_KEYS = 100;
const SECONDS = [0.05, 0.1, 0.2, 0.3, 0.5, 1, 2, 5, 15, 60, 300];

type Sample = [labels: Record<string, string>, value: number];

export class Metrics implements Meter {
  readonly registry = new Registry();
  readonly #calls = this.#counter("api_calls_total", "Calls to Kubernetes and AWS.", [
    "service",
    "action",
    "outcome",
  ]);
  readonly #throttles = this.#counter("api_throttles_total", "Calls that were throttled.", [
    "service",
    "action",
  ]);
  readonly #conflicts = this.#counter("conflicts_total", "Writes that met another writer.", [
    "reason",
  ]);
  readonly #loads = this.#counter("config_loads_total", "Times the config file was read anew.", [
    "outcome",
  ]);
  readonly #admissions = this.#counter("admissions_total", "Registrations that the webhook saw.", [
    "outcome",
  ]);
  readonly #labelled = this.#histogram(
    "registration_to_labels_seconds",
    "Time from a node's registration until it has its labels.",
  );
  readonly #admissionTime = this.#histogram(
    "admission_seconds",
    "Time that the webhook added to a registration.",
  );
  #hasConfigErrors = false;

  constructor(log: Pick<Log, "onDrop">) {
    const dropped = this.#counter(
      "log_lines_dropped_total",
      "Log lines lost to a stalled reader.",
      [],
    );
    log.onDrop = () => dropped.inc();
    collectDefaultMetrics({ register: this.registry });
    // promtool rejects these gauges for being named like counters.
    for (const name of ["handles", "requests", "resources"])
      this.registry.removeSingleMetric(`nodejs_active_${name}_total`);
    for (const reason of ["stale", "contested"]) this.#conflicts.inc({ reason }, 0);
  }

  apiCall(service: string, action: string, outcome: CallOutcome): void {
    this.#calls.inc({ service, action, outcome });
    this.#throttles.inc({ service, action }, outcome === "throttled" ? 1 : 0);
  }

  nodeLabelled(seconds: number): void {
    this.#labelled.observe(seconds);
  }

  conflict(reason: string): void {
    this.#conflicts.inc({ reason });
  }

  configLoaded(outcome: "ok" | "warnings" | "error"): void {
    this.#loads.inc({ outcome });
    this.#hasConfigErrors = outcome !== "ok";
  }

  admission(outcome: AdmissionOutcome, seconds: number): void {
    this.#admissions.inc({ outcome });
    this.#admissionTime.observe(seconds);
  }

  /** Gauges are worked out when they are scraped, so that they cost nothing in between. */
  observe(controller: Controller, lastGoodAwsRead: () => number): void {
    const { context, nodes, pins, informer } = controller;
    const gated = (): number[] =>
      [...nodes.all()]
        .filter(({ node, state }) => state !== "unmanaged" && isGated(context.policy, node))
        .map(({ node }) => node.createdAt ?? Date.now());

    this.#gauge("nodes", "Nodes by state.", ["state"], () =>
      tally(
        "state",
        STATES,
        [...nodes.all()].map(({ state }) => state),
      ),
    );
    this.#gauge("gated_nodes", "Nodes that have the gate taint.", [], () => [[{}, gated().length]]);
    this.#gauge(
      "oldest_gated_node_seconds",
      "Age of the oldest node that has the gate taint, or 0.",
      [],
      () => [
        [
          {},
          gated().reduce((oldest, createdAt) => Math.max(oldest, Date.now() - createdAt), 0) / 1000,
        ],
      ],
    );
    this.#gauge(
      "unmanaged_gated_nodes",
      "Nodes outside node_selector that have the gate taint.",
      [],
      () => [
        [
          {},
          [...nodes.all()].filter(
            ({ node }) => !isManaged(context.policy, node) && isGated(context.policy, node),
          ).length,
        ],
      ],
    );
    this.#gauge(
      "held_changes",
      "Nodes on which the brake holds a change to this key.",
      ["target", "key"],
      () =>
        (context.leadership.isLeader ? controller.reporter.holds : [])
          .slice(0, MAX_HELD_KEYS)
          .map(({ target, key, nodes: waiting }) => [{ target, key }, waiting.length]),
    );
    this.#gauge("pin_shortfall", "Eligible holders that a pin lacks.", ["pin"], () =>
      [...pins.plans].map(([pin, { shortfall }]) => [{ pin }, shortfall]),
    );
    // Only the leader keeps the next two up to date. A standby reports 0, so that it raises no alert.
    this.#gauge("skips", "Keys and nodes that are being skipped now.", ["reason"], () => {
      const skippers = context.leadership.isLeader ? [...nodes.all(), ...pins.plans.values()] : [];
      const skips = skippers.flatMap((each) => each.skips);
      return tally(
        "reason",
        Object.keys(REASONS),
        skips.map(({ reason }) => reason),
      );
    });
    this.#gauge(
      "ec2_tags_failing_nodes",
      "Nodes for which a tag write has failed and not yet succeeded.",
      [],
      () => [[{}, context.leadership.isLeader ? controller.tags.queue.failures.size : 0]],
    );
    this.#gauge(
      "last_sync_timestamp_seconds",
      "When a source last answered, or 0.",
      ["source"],
      () => [
        [{ source: "kubernetes" }, informer.lastContact / 1000],
        [{ source: "aws" }, lastGoodAwsRead() / 1000],
      ],
    );
    this.#gauge("resync_interval_seconds", "How often AWS is read again.", [], () => [
      [{}, controller.resyncMs / 1000],
    ]);
    this.#gauge(
      "config_errors",
      "1 while the config file is refused, lost or has typos.",
      [],
      () => [
        [
          {},
          Number(this.#hasConfigErrors || (nodes.hasEverSynced && context.isConfigLost === true)),
        ],
      ],
    );
    this.#gauge("leader", "1 on the replica that may write.", [], () => [
      [{}, Number(context.leadership.isLeader)],
    ]);
  }

  #counter(name: string, help: string, labelNames: string[]): Counter {
    return new Counter({ name: PREFIX + name, help, labelNames, registers: [this.registry] });
  }

  #histogram(name: string, help: string): Histogram {
    return new Histogram({
      name: PREFIX + name,
      help,
      buckets: SECONDS,
      registers: [this.registry],
    });
  }

  #gauge(name: string, help: string, labelNames: string[], sample: () => Sample[]): void {
    const collect = function (this: Gauge): void {
      this.reset();
      for (const [labels, value] of sample()) this.set(labels, value);
    };
    this.registry.registerMetric(
      new Gauge({ name: PREFIX + name, help, labelNames, collect, registers: [] }),
    );
  }
}

function tally(label: string, values: readonly string[], seen: readonly string[]): Sample[] {
  const counts = new Map(values.map((value) => [value, 0]));
  for (const value of seen) counts.set(value, (counts.get(value) ?? 0) + 1);
  return [...counts].map(([value, count]) => [{ [label]: value }, count]);
}
