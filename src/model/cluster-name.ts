/** The names that EKS allows for a cluster. They are safe in shell quotes, ARNs and tag keys. */
export const CLUSTER_NAME = /^[0-9A-Za-z][\w-]{0,99}$/;
