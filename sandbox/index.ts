export { clientConfig, awsEnvironment, DEFAULT_REGION } from "./aws/environment.ts";
export { startMoto, type Moto } from "./aws/moto.ts";
export { AwsSimulator, type AwsCall, type AwsFault } from "./aws/simulator.ts";
export { AwsError } from "./aws/wire.ts";
export { Child, FRUGAL_GO, scratchDirectory } from "./child.ts";
export { concurrently } from "./concurrently.ts";
export type { Injection } from "./faults.ts";
export { Fleet, type Machine, type MachineSpec } from "./fleet/fleet.ts";
export {
  addGroup,
  attachInterface,
  attachVolume,
  CLUSTER_NAME,
  launchInstance,
} from "./fleet/instances.ts";
export { nodeFor } from "./fleet/nodes.ts";
export { bindPolicy, unbindPolicy } from "./kube/admission-policies.ts";
export { KubeClient, KubeError, METADATA_ONLY, type Watch } from "./kube/client.ts";
export { ControlPlane } from "./kube/control-plane.ts";
export { NODES, type KubeObject, type Node, type PolicyRule, type Taint } from "./kube/objects.ts";
export { KubeProxy, type KubeFault, type KubeRequest } from "./kube/proxy.ts";
export { ORIGINAL_RULES, type ServiceAccount } from "./kube/service-account.ts";
export { freePort, servingCertificate } from "./loopback.ts";
export {
  builtProgram,
  Program,
  runProgram,
  type Config,
  type LogLine,
  type ProgramOptions,
  type Result,
} from "./program.ts";
export { Sandbox, startSandbox } from "./sandbox.ts";
export { hasTools, tool } from "./tools.ts";
