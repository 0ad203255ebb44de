/** Stands in for AWS offline, with what the AWS CLI printed. */
import * as z from "zod";
import type { Lookups } from "../../facts/gather.ts";
import { ATTACHED_SOURCES, SOURCES } from "../../facts/sources/index.ts";
import { instance } from "../../facts/sources/instance.ts";
import type { RelatedSource, Source } from "../../facts/sources/source.ts";
import { PackedMap } from "./packed-map.ts";
import {
  isRegularFile,
  listOf,
  notOutputOf,
  readSnapshot,
  text,
  type SnapshotItem,
} from "./snapshot-file.ts";

const COMMAND = "aws ec2 describe-instances";

// Only what the table of sources takes apart is checked. Other fields are picked by their shape.
const tags = listOf(z.object({ Key: z.string(), Value: text }));
const item = z.looseObject({ Tags: tags, TagSet: tags });
const element = item.extend({ Instances: listOf(item) });
const bareElement = z.union([element, z.array(element)], "expected what describes an instance");
const document = z.union([z.looseObject({}), z.tuple([])], "expected a map or a list of maps");

interface Items {
  /** Each item is kept as JSON, which takes far less memory, until it is looked up. */
  texts: PackedMap;
  /** Nodes share a reading only if they get the same object. */
  shared: Map<string, object>;
}

/** Parses only what mentions the first instance that is looked up, until that is not enough. */
export async function searchAwsSnapshot(paths: readonly string[]): Promise<Lookups> {
  if (!(await Promise.all(paths.map(isRegularFile))).every(Boolean)) return readAwsSnapshot(paths);
  let first: { id: string; lookups: Promise<Lookups> } | undefined;
  let all: Promise<Lookups> | undefined;
  return {
    async get(source, key, subject, trim) {
      first ??= { id: subject.id, lookups: readAwsSnapshot(paths, subject.id) };
      const found = first.id === subject.id ? await first.lookups : undefined;
      const inAll = async (): Promise<Lookups> => (all ??= readAwsSnapshot(paths));
      if (!found) return (await inAll()).get(source, key, subject, trim);
      // A volume that is described without its attachment does not mention the instance.
      return found.get(source, key, subject, trim).catch(async (error: unknown) => {
        if (!(source.name in ATTACHED_SOURCES)) throw error;
        return (await inAll()).get(source, key, subject, trim);
      });
    },
  };
}

export async function readAwsSnapshot(paths: readonly string[], onlyOf?: string): Promise<Lookups> {
  const given = new Map<Source, Items>();
  for (const path of paths) {
    let isRecognized = false;
    for await (const piece of readSnapshot(path, COMMAND)) {
      const mayBeSkipped = SOURCES.some(
        (source) => source.list === piece.list && isOfOneInstance(source),
      );
      if (onlyOf !== undefined && mayBeSkipped && !piece.mentions(onlyOf)) continue;
      for (const [source, found] of itemsIn(piece)) {
        const items = given.getOrInsertComputed(source, () => ({
          texts: new PackedMap(),
          shared: new Map(),
        }));
        isRecognized = true;
        for (const each of found) {
          const key = source.keyOf(each);
          if (typeof key !== "string") {
            const cause = `one ${source.noun} has no id; --query must keep whole items`;
            throw notOutputOf(path, COMMAND, cause);
          }
          items.texts.set(key, jsonWithoutNulls(each));
        }
      }
    }
    if (!isRecognized) throw notOutputOf(path, COMMAND, "it has no Reservations");
  }
  return {
    async get(source, key, _, trim) {
      const found = lookUp(source, key, given.get(source));
      return found && trim(found);
    },
    all(source) {
      const items = given.get(source);
      return [...(items?.texts.keys() ?? [])].map((key) => lookUp(source, key, items));
    },
  };
}

function lookUp<Item extends object>(
  source: Source<Item> & Pick<RelatedSource, "mayVanish">,
  key: string,
  items: Items | undefined,
): Item | undefined {
  const stored = items?.shared.get(key) ?? items?.texts.get(key);
  if (stored === undefined) {
    // Where one command prints all the items, one that it leaves out can really be gone.
    const mayBeGone = source.name === instance.name || (source.mayVanish && source.batchSize > 1);
    if (items && mayBeGone) return undefined;
    throw new Error(
      `no --instances file has the ${source.noun} ${source.name === "spot" ? `of ${key}` : key}; add the output of \`${source.command}\``,
    );
  }
  const parsed = (typeof stored === "string" ? JSON.parse(stored) : stored) as Item;
  if (!isOfOneInstance(source)) items?.shared.set(key, parsed);
  return parsed;
}

function isOfOneInstance({ cache }: Pick<Source, "cache">): boolean {
  return cache === undefined;
}

function itemsIn(piece: SnapshotItem): [Source, readonly object[]][] {
  if (piece.list === "") {
    return [piece.check(bareElement)].flat().map((value) => {
      const source = SOURCES.find(({ marker }) => marker in value) ?? instance;
      return [source, source === instance && value.Instances ? value.Instances : [value]];
    });
  }
  if (piece.list !== undefined) {
    const source = SOURCES.find(({ list }) => list === piece.list);
    if (!source) return [];
    const value = piece.check(element);
    return [[source, source.unwrap?.(value) ?? [value]]];
  }
  // The rest of the document shows which lists were given empty, and holds a node group itself.
  const rest = piece.check(document);
  if (Array.isArray(rest)) return [[instance, []]];
  const lists = SOURCES.filter(({ list }) => list in rest);
  const schema = z.object(Object.fromEntries(lists.map(({ list }) => [list, oneOrMany])));
  const found = piece.check(schema);
  return lists.map((source) => [source, [found[source.list] ?? []].flat()]);
}

const oneOrMany = z.union([z.array(item), item], "expected a list of maps");

/** A replacer makes `JSON.stringify` several times slower, and few items have a null. */
function jsonWithoutNulls(value: object): string {
  const json = JSON.stringify(value);
  return json.includes("null") ? JSON.stringify(value, (_, each) => each ?? undefined) : json;
}
