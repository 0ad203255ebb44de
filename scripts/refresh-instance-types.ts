/**
 * Rewrites the built-in table of instance types.
 *
 *   aws ec2 describe-instance-types --region us-east-1 --output json > us-east-1.json
 *   node scripts/refresh-instance-types.ts --sizes us-east-1.json
 *
 * `--limits`, `--info` and `--sizes` each take a file or a URL. Repeat `--sizes` to cover more regions.
 */
import { readFile, writeFile } from "node:fs/promises";
import { parseArgs } from "node:util";
import type { InstanceTypeInfo } from "@aws-sdk/client-ec2";
import { parseInstanceInfo, parseLimitsGo } from "../src/facts/instance-types/sources.ts";
import { formatRow } from "../src/facts/instance-types/table.ts";

const UPSTREAM_LIMITS =
  "https://raw.githubusercontent.com/aws/amazon-vpc-resource-controller-k8s/master/pkg/aws/vpc/limits.go";
const UPSTREAM_INFO =
  "https://raw.githubusercontent.com/awslabs/amazon-eks-ami/main/nodeadm/internal/kubelet/instance-info.jsonl";

const HEADER = `// Written by scripts/refresh-instance-types.ts. Do not edit.
//
// Network figures: pkg/aws/vpc/limits.go of aws/amazon-vpc-resource-controller-k8s (Apache-2.0,
// Copyright Amazon.com, Inc. or its affiliates), and for the types that it lacks, nodeadm's
// instance-info.jsonl in awslabs/amazon-eks-ami (MIT-0). Sizes: EC2's DescribeInstanceTypes.
//
// Columns: type, interfaces on the default card, IPv4 addresses each, vCPUs, MiB of memory,
// features (p: prefix delegation, t: trunking, ?: trunking is not known).
`;

async function read(source: string): Promise<string> {
  if (!/^https?:\/\//.test(source)) return new TextDecoder().decode(await readFile(source));
  const response = await fetch(source, { signal: AbortSignal.timeout(60_000) });
  if (!response.ok) throw new Error(`${source}: HTTP ${response.status}`);
  return response.text();
}

const { values } = parseArgs({
  options: {
    limits: { type: "string", default: UPSTREAM_LIMITS },
    info: { type: "string", default: UPSTREAM_INFO },
    sizes: { type: "string", multiple: true },
    out: { type: "string" },
  },
});
if (!values.sizes) throw new Error("--sizes is required: the output of describe-instance-types");

const types = new Map([
  ...parseInstanceInfo(await read(values.info)),
  ...parseLimitsGo((await read(values.limits)).replaceAll("\r\n", "\n")),
]);
for (const source of values.sizes) {
  const { InstanceTypes } = JSON.parse(await read(source)) as {
    InstanceTypes?: InstanceTypeInfo[];
  };
  if (!InstanceTypes) throw new Error(`${source}: not the output of describe-instance-types`);
  for (const { InstanceType = "", VCpuInfo, MemoryInfo } of InstanceTypes) {
    const limits = types.get(InstanceType);
    if (!limits) continue;
    limits.vcpus = VCpuInfo?.DefaultVCpus;
    limits.memoryMiB = MemoryInfo?.SizeInMiB;
  }
}

const rows = [...types].map(([name, limits]) => formatRow(name, limits)).sort();
await writeFile(
  values.out ?? new URL("../src/facts/instance-types/table.generated.ts", import.meta.url),
  `${HEADER}export const ROWS: string = \`\n${rows.join("\n")}\n\`;\n`,
);
const unsized = [...types.values()].filter(({ vcpus }) => vcpus === undefined).length;
console.error(`${rows.length} instance types, ${unsized} of them without a size`);
