export type StringMap = Readonly<Record<string, string>>;

/** Reads a key that users chose. A plain lookup of the valid label `constructor` would find the inherited one. */
export function own<Value>(map: Readonly<Record<string, Value>>, key: string): Value | undefined {
  return Object.hasOwn(map, key) ? map[key] : undefined;
}

export function without(map: StringMap, isHidden: (key: string) => boolean): StringMap {
  const hasAny = Object.keys(map).some(isHidden);
  return hasAny ? Object.fromEntries(Object.entries(map).filter(([key]) => !isHidden(key))) : map;
}
