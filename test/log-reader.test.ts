import { afterAll, beforeEach, expect, it } from "vitest";
import { builtProgram, freePort, startSandbox } from "../sandbox/index.ts";

const sandbox = await startSandbox({ notReadyTaint: false });
beforeEach(() => sandbox.reset());
afterAll(() => sandbox.stop());

// Each node's `updated node` line quotes this, so 40 nodes log more than the backlog holds.
const NOTE = "x".repeat(150_000);
const config = { annotations: [{ name: "note", value: NOTE }] };

async function startWithStderr(redirection, nodes) {
  await sandbox.fleet.joinMany(nodes, { bytes: 0 });
  const port = await freePort();
  const program = sandbox.spawn(["run", `--metrics-address=127.0.0.1:${port}`], {
    config,
    command: ["sh", "-c", `mkfifo pipe && exec "$@" ${redirection}`, "sh", ...builtProgram()],
  });
  const metrics = () =>
    fetch(`http://127.0.0.1:${port}/metrics`).then(
      (response) => response.text(),
      () => "",
    );
  await program.until("it had updated every node", async () =>
    (await metrics()).includes(`nodes{state="settled"} ${nodes}\n`),
  );
  return { program, metrics };
}

it("goes on working, counts dropped lines and obeys SIGTERM while nobody reads its log", async () => {
  // Opened for reading too, the pipe has a reader that never reads.
  const { program, metrics } = await startWithStderr("2<>pipe", 40);
  expect(await metrics()).toMatch(/^eks_node_labeler_log_lines_dropped_total [1-9]/m);
  expect(await program.stop()).toMatchObject({ code: 0 });
});

it.each([
  ["has no reader", "4<>pipe 2>pipe 4<&-"],
  ["is on a full disk", "2>/dev/full"],
])("goes on working when its log %s", async (_, redirection) => {
  const { program } = await startWithStderr(redirection, 2);
  expect(await program.stop()).toMatchObject({ code: 0 });
});
