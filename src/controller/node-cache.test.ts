import { expect, it } from "vitest";
import { FakeClock } from "../../test/support/fake-clock.ts";
import { NodeCache } from "./node-cache.ts";

const raw = (name, version, labels = {}) => ({
  metadata: { name, uid: name, resourceVersion: `${version}`, labels },
});

it("lets the watch overtake a list that is still being read", () => {
  const cache = new NodeCache({ changed() {}, removed() {} }, new FakeClock());
  cache.listStarted();
  cache.watched(raw("joined", 11), true);
  cache.watched(raw("edited", 12, { a: "new" }), false);
  cache.deleted(raw("deleted", 13));
  for (const name of ["edited", "deleted", "old"]) cache.listed(raw(name, 9, { a: "old" }));
  cache.listFinished();
  expect(
    [...cache.all()].map(({ node, isJoining }) => [node.name, node.labels.a, isJoining]),
  ).toEqual([
    ["joined", undefined, true],
    ["edited", "new", false],
    ["old", "old", false],
  ]);

  cache.listStarted();
  cache.listed(raw("edited", 5, { a: "restored" }));
  cache.listFinished();
  expect([...cache.all()].map(({ node }) => node.labels.a)).toEqual(["restored"]);
});
