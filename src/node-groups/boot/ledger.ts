/** Records what user data does to the kubelet's settings, and gives the outcome of each. */
import { TAINTS, type Field } from "../kubelet/fields.ts";
import {
  collectSettings,
  type Setting,
  type SettingId,
  type Settings,
} from "../kubelet/settings.ts";
import type { Value } from "../kubelet/value-types.ts";
import type { Origin } from "./source.ts";

/**
 * Where a step takes effect, from weakest to strongest. A `guess` is a program that could not be
 * followed: it may set anything, but a setting that is seen to arrive is taken to hold.
 */
const CHANNELS = ["guess", "config", "drop-in", "flag"] as const;
export type Channel = (typeof CHANNELS)[number];

/** A step with no field covers every setting, and one with no key covers a whole map. */
export type Step = { channel: Channel; origin: Origin; field?: Field; key?: string } & (
  | { action: "set"; field: Field; value: Value }
  /** Empties a map, the OS's defaults included. */
  | { action: "clear"; field: Field }
  /** Sets something that is known only at boot. */
  | { action: "doubt" }
);

/** Each costs a few bytes, so this is well above what user data of 16 KB holds in practice. */
const MAX_STEPS = 2000;

export type SetStep = Step & { action: "set" };

export class Ledger {
  private readonly steps: Step[] = [];

  /** A step goes after all of its own channel and the weaker ones. */
  add(step: Step): void {
    if (this.steps.length >= MAX_STEPS)
      throw new Error(`it states more than ${MAX_STEPS} settings`);
    const strength = CHANNELS.indexOf(step.channel);
    const last = this.steps.findLastIndex(({ channel }) => CHANNELS.indexOf(channel) <= strength);
    this.steps.splice(last + 1, 0, step);
  }

  /** The step that decides a setting. With none, it keeps the OS's default. */
  decider({ field, key }: SettingId): Step | undefined {
    return this.steps.findLast(
      (step) =>
        (step.field === undefined || step.field === field) &&
        (step.key === undefined || step.key === key),
    );
  }

  isUnknown(id: SettingId): boolean {
    return this.decider(id)?.action === "doubt";
  }

  /** Every value that the user data states, whether it holds or not. */
  stated(): SetStep[] {
    return this.steps.filter((step) => step.action === "set");
  }

  /** The values that the kubelet is sure to get. */
  effective(): SetStep[] {
    return this.stated().filter((step) => this.decider(step) === step);
  }

  settings(isKept: (step: SetStep) => boolean = () => true): Settings {
    return collectSettings(this.effective().filter(isKept) satisfies Setting[]);
  }

  doubts(): Step[] {
    return this.steps.filter(({ action }) => action === "doubt");
  }

  /** Whether a step of this channel bears on the field. */
  uses(channel: Channel, field: Field): boolean {
    return this.steps.some((step) => step.channel === channel && (step.field ?? field) === field);
  }

  /** The maps whose keys no longer fall back to the OS's defaults. */
  cleared(): Field[] {
    return this.steps.flatMap(({ action, field }) =>
      action === "clear" && field !== TAINTS ? field : [],
    );
  }
}
