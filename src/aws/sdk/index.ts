/** The parts of the AWS SDK that the controller uses, found by IAM action. */
import type { Service, Source } from "../../facts/sources/source.ts";
import * as ec2 from "./ec2.ts";

export interface SdkClient {
  send(command: object): Promise<Record<string, unknown>>;
  destroy(): void;
}

type Sdk = Record<string, (new (input: object) => object) | undefined>;

// Every config needs EC2. Another service is loaded only if a rule reads it.
const SDKS: Record<Service, () => Promise<object>> = {
  ec2: async () => ec2,
  autoscaling: () => import("./auto-scaling.ts"),
  eks: () => import("./eks.ts"),
};

export function splitAction(action: Source["action"]): [Service, string] {
  return action.split(":") as [Service, string];
}

export async function createClient(service: Service, config: object): Promise<SdkClient> {
  return (await construct(service, "Client", config)) as SdkClient;
}

export function createCommand(action: Source["action"], input: object): Promise<object> {
  const [service, operation] = splitAction(action);
  return construct(service, `${operation}Command`, input);
}

async function construct(service: Service, name: string, input: object): Promise<object> {
  const Class = ((await SDKS[service]()) as Sdk)[name];
  if (!Class) throw new Error(`the ${service} module in aws/sdk does not export ${name}`);
  return new Class(input);
}
