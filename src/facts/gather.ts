/** Turns lookups, live or from a snapshot, into the facts that a policy needs. Nothing here rejects. */
import type { Instance } from "@aws-sdk/client-ec2";
import { messageOf } from "../base/errors.ts";
import type { StringMap } from "../base/maps.ts";
import type { Why } from "../model/outcome.ts";
import type { AttachedKind, Policy } from "../model/policy.ts";
import type { InstanceRef } from "../model/provider-id.ts";
import {
  ABSENT,
  instanceFacts,
  readingOf,
  type Facts,
  type InstanceFacts,
  type Reading,
} from "./facts.ts";
import { relatedSourcesOf, VARIABLE_SHAPES } from "./sources/index.ts";
import { instance as instanceSource } from "./sources/instance.ts";
import type { RelatedSource, Source } from "./sources/source.ts";
import { spot } from "./sources/spot.ts";
import { tagList } from "./tags.ts";

/** The instance on whose behalf a lookup is made. */
export interface Subject extends InstanceRef {
  urgent: boolean;
}

export interface Lookups {
  /**
   * Gives what `trim` keeps of the item, so that AWS's large answer is freed at once. Gives nothing
   * where the answer lacks the item, and rejects where there is no answer. The error has `isDenied`
   * set if the role may not make the call.
   */
  get<Item extends object, Kept>(
    source: Source<Item>,
    key: string,
    subject: Subject,
    trim: (item: Item) => Kept,
  ): Promise<Kept | undefined>;
  /** Every item of the source. Only a snapshot has this. */
  all?(source: Source): unknown[];
}

export interface Request {
  policy: Policy;
  lookups: Lookups;
  subject: Subject;
  attached: readonly AttachedKind[];
  /** Known from an earlier reading, which saves asking for a spot request. */
  isOnDemand?: boolean;
}

type Gap = Pick<Facts, "gap" | "error">;
interface Answer extends Gap {
  reading: Reading;
}

// All the nodes of one type, subnet, image or group share one reading of it.
const sharedReadings = new WeakMap<object, { policy: Policy; reading: Reading }>();

export async function gatherFacts(request: Request): Promise<Facts> {
  const { policy, lookups, subject, isOnDemand } = request;
  const sources = relatedSourcesOf(policy);
  const lookUp = (source: RelatedSource, key: string): Promise<Reading | undefined> =>
    lookups.get(source, key, subject, (item) => sharedReading(policy, source, item));
  // Asking for the spot request beside the instance, and not after it, halves a spot node's wait.
  const earlySpot = sources.includes(spot) && !isOnDemand ? lookUp(spot, subject.id) : undefined;
  earlySpot?.catch(() => {});

  const found: Trimmed | undefined = await lookups
    .get(instanceSource, subject.id, subject, (item) => trim(request, sources, item))
    .catch(failed);
  if (!found) return { gap: { reason: "not-found", message: "the instance was not found" } };
  const { instance, keys, ...failure } = found;
  if (!instance) return failure;
  if (sources.length === 0) return { instance };

  const answers = await Promise.all(
    sources.map(async (source, index): Promise<Answer> => {
      const key = keys?.[index];
      if (key === undefined) return { reading: ABSENT };
      return answerOf(source, key, (source === spot && earlySpot) || lookUp(source, key));
    }),
  );
  const { reading: _, ...gap } =
    answers.find(({ error }) => error) ?? answers.find((answer) => answer.gap) ?? {};
  const related = sources.map(({ name }, index) => [name, answers[index]?.reading]);
  return { instance, related: Object.fromEntries(related), ...gap };
}

/**
 * The facts of an instance and of its items, given by the name of their source. An item may have a
 * map of `tags` in place of AWS's list. An item that is not given is absent.
 */
export function factsFrom(
  policy: Policy,
  instance: Instance,
  items: Readonly<Record<string, object | undefined>>,
): Facts {
  const related = relatedSourcesOf(policy).map((source) => {
    const item = items[source.name] as { tags?: StringMap } | undefined;
    const Tags = item?.tags && tagList(item.tags);
    return [source.name, item ? readingOf(policy, source, { Tags, ...item }) : ABSENT];
  });
  return { instance: instanceFacts(policy, instance, false), related: Object.fromEntries(related) };
}

/** The rights that the role lacks. The right to describe spot requests is optional, so it is left out. */
export function deniedSources({ related = {} }: Facts): Why[] {
  return Object.values(related).flatMap((reading) =>
    reading.state === "unknown" && reading.why.reason === "source-denied" ? [reading.why] : [],
  );
}

/** The same policy, but reading every field of every variable and every tag. */
export function readingEverything(policy: Policy): Policy {
  const variables = Object.keys(VARIABLE_SHAPES).map((name) => [name, "all"]);
  const reads = { ...policy.needs.reads, ...Object.fromEntries(variables), tags: "all" };
  return { ...policy, needs: { ...policy.needs, reads } };
}

interface Trimmed extends Gap {
  instance?: InstanceFacts;
  /** The instance's key for each source. */
  keys?: (string | undefined)[];
}

function trim(
  { policy, attached }: Request,
  sources: readonly RelatedSource[],
  found: Instance,
): Trimmed {
  const instance = instanceFacts(policy, found, attached.length > 0);
  // EC2 strips a terminated instance of fields, which must not strip the node of labels.
  if (instance.isGone)
    return { gap: { reason: "instance-gone", message: "the instance is terminating" } };
  return { instance, keys: sources.map((source) => source.keyFor(found, policy)) };
}

async function answerOf(
  source: RelatedSource,
  key: string,
  lookup: Promise<Reading | undefined>,
): Promise<Answer> {
  try {
    const reading = await lookup;
    if (reading) return { reading };
    const named = source === spot ? source.noun : `${source.noun} ${key}`;
    const why: Why = { reason: "not-found", message: `the ${named} was not found` };
    return { reading: { state: "unknown", why }, ...(!source.mayVanish && { gap: why }) };
  } catch (error) {
    if ((error as { isDenied?: boolean }).isDenied) {
      const reason = source === spot ? "spot-denied" : "source-denied";
      const why: Why = { reason, message: `the role lacks ${source.action}` };
      return { reading: { state: "unknown", why } };
    }
    const failure = failed(error);
    return { reading: { state: "unknown", why: failure.gap }, ...failure };
  }
}

function failed(error: unknown): Required<Gap> {
  return { gap: { reason: "lookup-failed", message: messageOf(error) }, error };
}

function sharedReading(policy: Policy, source: RelatedSource, item: object): Reading {
  if (source.cache === undefined) return readingOf(policy, source, item);
  let shared = sharedReadings.get(item);
  if (shared?.policy !== policy) {
    shared = { policy, reading: readingOf(policy, source, item) };
    sharedReadings.set(item, shared);
  }
  return shared.reading;
}
