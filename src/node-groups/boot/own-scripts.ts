/** The names by which the reader recognises what `user-data` wrote. */

/** The second line of each part that we write, by which a later merge knows what to replace. */
export const SIGNATURE = "# Written by eks-node-labeler";

/** On AL2, the file that bootstrap.sh is made to source, and the variables that it defines. */
export const HOOK = {
  path: "/etc/eks/eks-node-labeler.sh",
  flags: "labeler_flags",
  taints: "labeler_taints",
};

/** Shell functions of ours whose effect the reader knows, since they use awk, jq or the network. */
export const FUNCTIONS = {
  joinTaints: "join_taints",
  addTags: "add_tags",
  mergeConfig: "merge_kubelet_config",
};
