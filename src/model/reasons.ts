/** Stable codes for logs, metrics, Events and `-o json`. */
export const REASONS = {
  "no-provider-id": "The node has no providerID yet.",
  "not-ec2": "The node is Fargate, hybrid or otherwise not an EC2 instance.",
  "lookup-failed": "An AWS call failed or was throttled.",
  "not-found": "AWS's answer lacks the instance, or another item that a rule reads.",
  "instance-gone": "The instance is shutting down or terminated.",
  "spot-denied": "The role may not describe spot requests.",
  "source-denied": "The role may not make the AWS call that the rule needs.",
  "unknown-instance-type": "The instance-type table lacks this type.",
  "label-pending": "The rule reads a label that is still to come.",
  "expression-error": "A CEL expression failed, or cost too much.",
  "invalid-key": "Kubernetes or EC2 would refuse the key.",
  "invalid-value": "Kubernetes or EC2 would refuse the value.",
  "malformed-tag": "A tag does not spell a label or a taint.",
  "protected-key": "A tag asks for a key that needs `from_tags.allow`.",
  "reserved-key":
    "A tag asks for a mark of removal, or a key that belongs to a pin, `node_selector` or the record.",
  "would-evict": "A tag asks for NoExecute on a running node, without `from_tags.evict`.",
  "startup-taint": "A tag asks for a taint that another controller removes once a node is ready.",
  "ignored-hint":
    "A hint tag that cluster-autoscaler would ignore or misread disagrees with a key on the node.",
  "identity-mismatch": "The node's name is neither the instance's id nor its private host name.",
  "left-to-controller": "The webhook may not add this label during registration.",
  "unreadable-record": "The ownership record is damaged, or comes from a later release.",
  "gate-held": "The gate stays; the message says why.",
  "foreign-tag": "Someone else's EC2 tag has this key and another value.",
  "tag-limit": "The resource has no room for the tag, or the ownership tag none for its key.",
  "pin-shortfall": "Fewer eligible nodes than `count` hold a pin.",
  contested: "Another writer keeps reverting the key, or a tag's value keeps changing.",
  "over-budget": "The brake holds the change, because it would disturb too many running nodes.",
  paused: "The node has the pause label, so nothing on it is changed.",
  "gate-unmanaged":
    "The node has the gate but is outside `node_selector`, so nothing will lift it.",
  "write-refused": "The API server refused the patch. The message is the server's own.",
  "write-dropped":
    "The API server accepted the patch, but a mutating webhook or policy undid the key.",
  "no-room-for-record": "The node's annotations are too large for the ownership record to grow.",
} as const;
export type Reason = keyof typeof REASONS;
