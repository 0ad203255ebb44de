/**
 * The fields of `KubeNode`, by their numbers in Kubernetes' protobuf definitions.
 * https://github.com/kubernetes/api/blob/master/core/v1/generated.proto
 */
import {
  entry,
  message,
  only,
  optionalText,
  sharedText,
  text,
  textEntry,
  time,
  type FieldReader,
  type Message,
} from "./protobuf.ts";

const metadata = message({
  1: ["name", text],
  5: ["uid", text],
  6: ["resourceVersion", text],
  8: ["creationTimestamp", time],
  9: ["deletionTimestamp", time],
  11: ["labels", textEntry, "map"],
  12: ["annotations", textEntry, "map"],
});

// A patch tests the list of taints as it is read here, so this must equal the JSON exactly.
const taint = message({
  1: ["key", sharedText],
  2: ["value", optionalText],
  3: ["effect", sharedText],
  4: ["timeAdded", time],
});

const spec = message({
  3: ["providerID", optionalText],
  4: ["unschedulable", "bool"],
  5: ["taints", taint, "list"],
});

const condition = message({
  1: ["type", sharedText],
  2: ["status", sharedText],
  4: ["lastTransitionTime", time],
});

const nodeInfo = message({
  1: ["machineID", text],
  2: ["systemUUID", text],
  3: ["bootID", text],
  4: ["kernelVersion", sharedText],
  5: ["osImage", sharedText],
  6: ["containerRuntimeVersion", sharedText],
  7: ["kubeletVersion", sharedText],
  8: ["kubeProxyVersion", sharedText],
  9: ["operatingSystem", sharedText],
  10: ["architecture", sharedText],
  11: ["swap", message({ 1: ["capacity", "int"] })],
});

const quantity = entry(only(1, text));

const status: Message = { 4: ["conditions", condition, "list"], 7: ["nodeInfo", nodeInfo] };

function node(statusFields: Message): FieldReader {
  return message({
    1: ["metadata", metadata],
    2: ["spec", spec],
    3: ["status", message(statusFields)],
  });
}

/** What planning needs. It also reads a PartialObjectMetadata, whose only field has the same number. */
export const NODE = node(status);

export const NODE_WITH_CAPACITY = node({
  ...status,
  1: ["capacity", quantity, "map"],
  2: ["allocatable", quantity, "map"],
});
