import {
  DEFAULT_RESERVED_STORAGE,
  defaultReservedCpu,
  defaultReservedMemory,
} from "../../node-groups/defaults.ts";
import { fieldNamed } from "../../node-groups/kubelet/fields.ts";
import { flagValue } from "../../node-groups/kubelet/flags.ts";
import { managedPods, maxPods, type Networking } from "../../node-groups/max-pods.ts";
import type { OutputOptions } from "../definitions/options.ts";
import { requireTypes } from "../inputs/node-group-lookups.ts";
import { paint, printJson, printLines, printNotice, table } from "../output/terminal.ts";

export interface MaxPodsOptions extends Networking, OutputOptions {
  region?: string;
}

const HEADINGS = ["TYPE", "VCPUS", "ENIS", "IPS/ENI", "MAX PODS", "MANAGED", "KUBE-RESERVED"];

export async function printMaxPods(
  typed: readonly string[],
  options: MaxPodsOptions,
): Promise<void> {
  const names = typed.flatMap((list) => list.toLowerCase().split(/[\s,]+/)).filter(Boolean);
  if (names.length === 0) throw new Error("name at least one instance type");
  const types = await requireTypes(names, options.region);
  for (const { name, prefixes } of options.prefixDelegation || options.ipv6 ? types : []) {
    if (!prefixes) printNotice(`warning: ${name} is not a Nitro type, so it gets no prefixes`);
  }

  const results = types.map((type) => {
    const pods = maxPods(type, options);
    return {
      instanceType: type.name,
      vcpus: type.vcpus ?? null,
      interfaces: type.interfaces,
      addressesPerInterface: type.addressesPerInterface,
      maxPods: pods,
      managedMaxPods: managedPods([type], options),
      kubeReserved: {
        ...(type.vcpus && { cpu: defaultReservedCpu(type.vcpus) }),
        memory: defaultReservedMemory(pods),
        "ephemeral-storage": DEFAULT_RESERVED_STORAGE,
      },
    };
  });
  if (options.output === "json") return printJson(results);

  const rows = results.map(({ kubeReserved, ...figures }) => [
    ...Object.values(figures).map((figure) => String(figure ?? "-")),
    flagValue(fieldNamed("kubeReserved"), { kubeReserved }),
  ]);
  printLines(table([HEADINGS.map((heading) => paint("bold", heading)), ...rows]));
  if (types.length > 1) {
    const pods = managedPods(types, options);
    printLines([
      "",
      `A managed group of these types gives every node ${pods} pods: the smallest wins.`,
    ]);
  }
}
