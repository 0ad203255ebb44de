/** The fields that we read of what kubectl prints. Parsing drops the others, which are most of it. */
import * as z from "zod";
import { EFFECTS } from "../../model/taints.ts";
import { listOf, text } from "./snapshot-file.ts";

const time = z.string().nullish();
const strings = z.record(z.string(), z.string()).optional();
const identity = { name: z.string(), namespace: text, labels: strings };

export const nodeSchema = z.object({
  metadata: z.object({
    ...identity,
    uid: text,
    // A node with no such time is taken to be still registering, which a listed one is not.
    creationTimestamp: time.transform((typed) => typed ?? new Date(0).toISOString()),
    deletionTimestamp: text,
    annotations: strings,
  }),
  spec: z
    .object({
      providerID: text,
      unschedulable: z.boolean().optional(),
      taints: listOf(z.object({ key: z.string(), value: text, effect: z.enum(EFFECTS) })),
    })
    .optional(),
  status: z
    .object({
      conditions: listOf(
        z.object({ type: z.string(), status: z.string(), lastTransitionTime: time }),
      ),
      capacity: strings,
      allocatable: strings,
      nodeInfo: z.looseObject({ osImage: text, kubeletVersion: text }).optional(),
    })
    .optional(),
});

const expressions = listOf(
  z.object({ key: z.string(), operator: z.string(), values: listOf(z.string()) }),
);
const required = z.object({
  nodeSelectorTerms: listOf(z.object({ matchExpressions: expressions, matchFields: expressions })),
});
const podSpec = z.object({
  nodeName: text,
  nodeSelector: strings,
  tolerations: listOf(
    z.object({
      key: text,
      operator: text,
      value: text,
      effect: text,
      tolerationSeconds: z.number().optional(),
    }),
  ),
  affinity: z
    .object({
      nodeAffinity: z
        .object({ requiredDuringSchedulingIgnoredDuringExecution: required.optional() })
        .optional(),
    })
    .optional(),
});

export const podSchema = z.object({
  metadata: z.object({
    ...identity,
    deletionTimestamp: text,
    ownerReferences: listOf(
      z.object({ kind: z.string(), name: z.string(), controller: z.boolean().optional() }),
    ),
  }),
  spec: podSpec,
  status: z.object({ phase: text }).optional(),
});

export const daemonSetSchema = z.object({
  metadata: z.object(identity),
  spec: z.object({ template: z.object({ spec: podSpec }) }),
});

/** For kinds of which a cluster has few, or whose objects are small. */
export const otherSchema = z.object({
  metadata: z.object(identity),
  spec: z.looseObject({}).optional(),
  status: z.looseObject({}).optional(),
});
