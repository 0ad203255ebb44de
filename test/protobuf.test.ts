/** Our reader of protobuf, against the JSON of the same objects from the real API server. */
import { buffer } from "node:stream/consumers";
import * as fc from "fast-check";
import { afterAll, expect, it } from "vitest";
import { NODES as NODES_PATH, startSandbox } from "../sandbox/index.ts";
import { KubeClient } from "../src/kube/client.ts";
import { list, watch } from "../src/kube/list-watch.ts";
import { NODE_WITH_CAPACITY as NODE } from "../src/kube/node-protobuf.ts";
import { listReader, splitFrames } from "../src/kube/protobuf-stream.ts";
import { decode } from "../src/kube/protobuf.ts";
import { infoOf, viewNode } from "../src/model/node.ts";

const sandbox = await startSandbox();
const { kube, fleet, cluster } = sandbox;
const client = await KubeClient.connect({ kubeconfig: cluster.adminKubeconfig });
afterAll(() => sandbox.stop());

const NODES = { plural: "nodes", path: NODES_PATH, protobuf: NODE };

const whatWeRead = (node) => ({
  ...viewNode(node),
  capacity: node.status.capacity,
  allocatable: node.status.allocatable,
});

it("lists and watches nodes as their JSON has them", async () => {
  const { metadata } = await kube.get(NODES_PATH);
  const texts = await fc.sample(fc.string({ unit: "grapheme", maxLength: 120 }), {
    seed: 20270102,
    numRuns: 200,
  });
  const [cordoned, deleted] = await fleet.joinMany(2, {
    labels: { constructor: "", empty: "" },
    annotations: {
      big: "é".repeat(100_000),
      ...Object.fromEntries(texts.map((text, index) => [`a${index}`, text])),
    },
    taints: [
      { key: "bare", effect: "NoSchedule" },
      { key: "timed", value: "v", effect: "NoExecute", timeAdded: "2026-02-03T04:05:06Z" },
    ],
  });
  await fleet.cordon(cordoned.name);
  await kube.patchNodeStatus(cordoned.name, { nodeInfo: { swap: { capacity: 8 * 2 ** 30 } } });
  await fleet.setReady(cordoned.name, false);
  await kube.patchNode(deleted.name, { metadata: { finalizers: ["example.com/wait"] } });
  await kube.delete(`${NODES_PATH}/${deleted.name}`);
  await kube.create(NODES_PATH, { metadata: { name: "with-nothing" } });
  const expected = (await kube.nodes()).map(whatWeRead);

  const listed = [];
  for await (const { items } of list(client, { ...NODES, pageSize: 2 })) listed.push(...items);
  expect(listed.map(whatWeRead)).toEqual(expected);
  const swapping = listed.find((node) => node.metadata.name === cordoned.name);
  expect(infoOf(viewNode(swapping)).swap).toEqual({ capacity: 8 * 2 ** 30 });
  expect(listed[0].status).not.toHaveProperty("images");

  const watched = new Map();
  const stop = new AbortController();
  const watching = watch(
    client,
    NODES,
    metadata.resourceVersion,
    stop.signal,
    ({ type, object }) => {
      if (type !== "BOOKMARK") watched.set(object.metadata.name, object);
    },
  );
  await expect
    .poll(() => expected.map(({ name }) => watched.has(name) && whatWeRead(watched.get(name))))
    .toEqual(expected);
  stop.abort();
  await watching.catch(() => {});
});

it("reads a list wherever its bytes are split, and refuses one that is cut short", async () => {
  await sandbox.reset();
  await fleet.joinMany(3);
  const expected = (await kube.nodes()).map(whatWeRead);
  const bytes = await buffer(
    await client.open({ action: "list", path: NODES_PATH, protobuf: NODE }),
  );
  const read = (size, end = bytes.length) => {
    const reader = listReader(NODE);
    for (let at = 0; at < end; at += size)
      reader.push(bytes.subarray(at, Math.min(at + size, end)));
    return reader.end().items.map(whatWeRead);
  };
  for (const size of [1, 2, 3, 7, 1000, 9000, bytes.length]) expect(read(size)).toEqual(expected);
  // The envelope ends with two empty fields, which say nothing about the list.
  const cuts = [0, 3, 4, 20, 40, 3000, bytes.length >> 1, bytes.length - 5];
  for (const end of cuts) expect(() => read(4096, end)).toThrow("cut short");
});

it("reads the server's refusals, in an answer and in a watch", async () => {
  const request = {
    action: "create nodes",
    method: "POST",
    path: NODES_PATH,
    body: { metadata: { name: "NO" } },
  };
  const [inJson, inProtobuf] = await Promise.all(
    [undefined, NODE].map((protobuf) =>
      client.call({ ...request, protobuf }).catch((error) => error),
    ),
  );
  expect(inProtobuf.status).toEqual({
    code: 422,
    message: inJson.status.message,
    details: { causes: [{ reason: "FieldValueInvalid" }] },
  });
  // A restarted API server has no history to replay.
  await cluster.restartApiServer();
  const fresh = await KubeClient.connect({ kubeconfig: cluster.adminKubeconfig });
  await expect(
    watch(fresh, NODES, "1", AbortSignal.timeout(60_000), () => {}),
  ).rejects.toMatchObject({ code: 410 });
});

it("finds the frames of a watch wherever the stream is cut, and refuses a cut message", async () => {
  const framed = (bytes) => Buffer.concat([Buffer.from([0, 0, 0, bytes.length]), bytes]);
  const property = fc.property(
    fc.array(fc.uint8Array({ maxLength: 20 })),
    fc.integer({ min: 1, max: 30 }),
    (frames, size) => {
      const [stream, found] = [Buffer.concat(frames.map(framed)), []];
      const take = splitFrames((frame) => found.push(Uint8Array.from(frame)));
      for (let at = 0; at < stream.length; at += size) take(stream.subarray(at, at + size));
      expect(found).toEqual(frames);
    },
  );
  await fc.assert(property, { seed: 20270102 });
  expect(() => decode(NODE, Buffer.from("k8s\0\x12\x05\x0a"))).toThrow("malformed");
});
