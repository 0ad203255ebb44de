import { expect, test } from "vitest";
import { AwsSimulator, runProgram } from "../sandbox/index.ts";
import { instanceTypeLimits } from "../src/facts/instance-types/table.ts";
import { publishedData } from "./support/node-groups.ts";

const published = publishedData("eni-max-pods.txt");

async function maxPods(args, options?) {
  const { code, stdout, stderr } = await runProgram(["max-pods", ...args, "-o", "json"], options);
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  return JSON.parse(stdout);
}

test.skipIf(!published)("agrees with AWS's table on every type that both know", async () => {
  const shared = [...published.matchAll(/^([^#\s]+) (\d+)$/gm)].filter(([, name]) =>
    instanceTypeLimits(name),
  );
  expect(shared.length).toBeGreaterThan(1380);
  const results = await maxPods(shared.map(([, name]) => name));
  expect(results.map((row) => `${row.instanceType} ${row.maxPods}`)).toEqual(
    shared.map(([line]) => line),
  );
});

test.each([
  [[], [17, 29, 58, 234, 100]],
  [["--custom-networking"], [12, 20, 44, 205, 51]],
  [
    ["--custom-networking", "--trunk-interface"],
    [12, 11, 30, 176, 2],
  ],
  [["--ipv6"], [110, 110, 110, 250, 250]],
  [["--prefix-delegation"], [110, 110, 110, 250, 250]],
])("%j", async (flags, expected) => {
  const results = await maxPods([
    "t3.medium",
    "m5.large",
    "m6i.2xlarge",
    "m5.8xlarge",
    "p5.48xlarge",
    ...flags,
  ]);
  expect(results.map((row) => row.maxPods)).toEqual(expected);
});

test("reserves from the capped figure with prefix delegation", async () => {
  expect(await maxPods(["m5.large", "m5.metal", "--prefix-delegation"])).toMatchObject([
    { maxPods: 110, kubeReserved: { cpu: "70m", memory: "1465Mi" } },
    { maxPods: 250, kubeReserved: { cpu: "310m", memory: "3005Mi" } },
  ]);
});

test("says that the smallest type sets a managed group's limit", async () => {
  const { stdout } = await runProgram(["max-pods", "T3.Medium,", "m5.xlarge"]);
  expect(stdout).toMatch(
    /^m5\.xlarge +4 +4 +15 +58 +58 +cpu=80m,memory=893Mi,ephemeral-storage=1Gi$/m,
  );
  expect(stdout).toContain("gives every node 17 pods");
});

test("gives a Xen type no prefixes, and says so", async () => {
  const { stdout, stderr } = await runProgram([
    "max-pods",
    "m4.large",
    "--prefix-delegation",
    "-o",
    "json",
  ]);
  expect(JSON.parse(stdout)[0].maxPods).toBe(20);
  expect(stderr).toContain("m4.large is not a Nitro type");
});

test("asks EC2 only about a type that is not built in", async () => {
  const aws = await AwsSimulator.start();
  try {
    const options = { awsEndpoint: aws.endpoint };
    aws.instanceTypes.set("m99.large", {
      ...aws.instanceTypes.get("m5.xlarge"),
      InstanceType: "m99.large",
    });
    await maxPods(["m5.large"], options);
    expect(aws.calls).toHaveLength(0);
    expect(await maxPods(["m99.large", "m5.large"], options)).toMatchObject([
      { maxPods: 58 },
      { maxPods: 29 },
    ]);
    expect(aws.calls).toHaveLength(1);

    for (const name of ["m98.large", "m5.*"]) {
      const { code, stderr } = await runProgram(["max-pods", name], options);
      expect(code).toBe(2);
      expect(stderr).toContain(`unknown instance type "${name}"`);
    }
    expect(aws.calls).toHaveLength(2);
  } finally {
    await aws.stop();
  }
});
