export type StringMap = Readonly<Record<string, string>>;

/** Reads a key that users chose. A plain lookup of the valid label `constructor` would find the inherited one. */
export function own<Value>(map: Readonly<Record<string, Value>>, key: string): Value | undefined {
  return Object.hasOwn(map, key) ? map[key] : undefined;
}

export function without(map: StringMap, isHidden: (key: string) => boolean): StringMap {
  const keys = Object.keys(map);
  const kept = keys.filter((key) => !isHidden(key));
  return kept.length === keys.length ? map : pick(map, kept);
}

/** The entries of those `keys` that the map has. */
export function pick(map: StringMap, keys: Iterable<string>): StringMap {
  const entries: [string, string][] = [];
  for (const key of keys) if (Object.hasOwn(map, key)) entries.push([key, map[key] as string]);
  return Object.fromEntries(entries);
}

/** Like `Map.groupBy`, but an item whose name is not known is left out. */
export function groupKnown<Item>(
  items: Iterable<Item>,
  nameOf: (item: Item) => string | undefined,
): Map<string, Item[]> {
  const groups = Map.groupBy(items, nameOf);
  groups.delete(undefined);
  return groups as Map<string, Item[]>;
}
