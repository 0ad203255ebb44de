/** Like `Map.groupBy`, which Node.js 20 lacks. An item with no name is left out. */
export function groupBy<Item, Name = string>(
  items: Iterable<Item>,
  nameOf: (item: Item) => Name | undefined,
): Map<Name, Item[]> {
  const groups = new Map<Name, Item[]>();
  for (const item of items) {
    const name = nameOf(item);
    if (name === undefined) continue;
    const members = groups.get(name);
    if (members) members.push(item);
    else groups.set(name, [item]);
  }
  return groups;
}
