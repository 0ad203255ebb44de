import { DescribeInstanceTypesCommand, EC2Client, type _InstanceType } from "@aws-sdk/client-ec2";
import { describedType } from "../facts/instance-types/sources.ts";
import type { InstanceType } from "../facts/instance-types/table.ts";
import { callAws, commandClientConfig } from "./describe-call.ts";

/** Those of `names` that EC2 knows. One call each, since one unknown name fails a whole call. */
export async function describeTypes(
  names: readonly string[],
  region: string | undefined,
): Promise<InstanceType[]> {
  const ec2 = new EC2Client(commandClientConfig(region));
  const types: InstanceType[] = [];
  try {
    for (const name of names) {
      const command = new DescribeInstanceTypesCommand({ InstanceTypes: [name as _InstanceType] });
      const reply = await callAws("ec2:DescribeInstanceTypes", () =>
        ec2.send(command).catch((error: Error) => {
          if (!error.name.startsWith("InvalidInstanceType")) throw error;
        }),
      );
      types.push(...(reply?.InstanceTypes ?? []).flatMap((info) => describedType(info) ?? []));
    }
    return types;
  } finally {
    ec2.destroy();
  }
}
