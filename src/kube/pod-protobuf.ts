/**
 * The fields of `KubePod`, by their numbers in Kubernetes' protobuf definitions.
 * https://github.com/kubernetes/api/blob/master/core/v1/generated.proto
 */
import { message, optionalText, sharedText, text, textEntry, time } from "./protobuf.ts";

const owner = message({
  1: ["kind", sharedText],
  3: ["name", sharedText],
  6: ["controller", "bool"],
});

const metadata = message({
  1: ["name", text],
  3: ["namespace", sharedText],
  9: ["deletionTimestamp", time],
  11: ["labels", textEntry, "map"],
  13: ["ownerReferences", owner, "list"],
});

const toleration = message({
  1: ["key", sharedText],
  2: ["operator", sharedText],
  3: ["value", sharedText],
  4: ["effect", sharedText],
  // A negative number is read as 0, and both evict at once.
  5: ["tolerationSeconds", "int"],
});

const expression = message({
  1: ["key", sharedText],
  2: ["operator", sharedText],
  3: ["values", sharedText, "list"],
});
const term = message({
  1: ["matchExpressions", expression, "list"],
  2: ["matchFields", expression, "list"],
});
const nodeAffinity = message({
  1: [
    "requiredDuringSchedulingIgnoredDuringExecution",
    message({ 1: ["nodeSelectorTerms", term, "list"] }),
  ],
});

const spec = message({
  7: ["nodeSelector", textEntry, "map"],
  10: ["nodeName", optionalText],
  18: ["affinity", message({ 1: ["nodeAffinity", nodeAffinity] })],
  22: ["tolerations", toleration, "list"],
});

export const POD = message({
  1: ["metadata", metadata],
  2: ["spec", spec],
  3: ["status", message({ 1: ["phase", sharedText] })],
});
