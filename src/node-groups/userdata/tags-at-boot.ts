/** The shell with which a node reads its own list tags, by the rules that the controller follows. */
import { kubeletMaySetLabel } from "../../model/keys.ts";
import { formatTaint, type Taint } from "../../model/taints.ts";
import { FUNCTIONS } from "../boot/own-scripts.ts";
import { shellQuote } from "../boot/shell/quote.ts";
import { JOIN_TAINTS_FUNCTION } from "./shell-text.ts";

/** What the config says about the keys that tags may set. */
export interface TagRules {
  /** `from_tags.allow`. */
  allow: readonly string[];
  /** The keys of pins and of `node_selector`. */
  reservedLabels: readonly string[];
  gateTaint: string;
}

/** Keeps pods off a node that may lack a taint from its tags. A person removes it. */
export const TAGS_FAILED_TAINT: Taint = {
  key: "eks-node-labeler/tags-failed",
  effect: "NoSchedule",
};

// `${` would start a substitution in these templates, so the shell's is written `@{`.
const FETCH = String.raw`# Prints a line for each list entry, "label ENTRY" or "taint ENTRY". Fails if the answer is unsure.
fetch_entries() {
  local imds=@{AWS_EC2_METADATA_SERVICE_ENDPOINT:-http://169.254.169.254} token identity
  local get=(curl -fsS --max-time 2 --noproxy '*')
  token=$("@{get[@]}" -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "@{imds%/}/latest/api/token") &&
    identity=$("@{get[@]}" -H "X-aws-ec2-metadata-token: $token" "@{imds%/}/latest/dynamic/instance-identity/document") &&
    timeout 20 aws ec2 describe-instances --output json \
      --region "$(jq -r .region <<<"$identity")" --instance-ids "$(jq -r .instanceId <<<"$identity")" |
    jq -rs '.[0].Reservations[0].Instances[0].Tags | if length == 0 then error("no tags yet") else . end
      | sort_by(.Key)[] | (.Key | ascii_downcase | capture("^ *aws[.]eks[.]node/+(?<kind>label|taint)s? *$").kind) as $kind
      | .Value | explode | map(if . < 32 then 32 else . end) | implode | split(",")[] | "\($kind) \(.)"'
}`;

const WAIT = String.raw`# Tags can lag a launch, so an answer with no list tag is believed only at the fifth try.
known=false delay=1
for attempt in 1 2 3 4 5 6 7 8; do
  if entries=$(fetch_entries) && [[ -n $entries || $attempt -ge 5 ]]; then
    known=true
    break
  fi
  sleep "$delay"
  delay=$((delay < 8 ? delay * 2 : 8))
done`;

const VALIDATE = String.raw`is_name() { [[ $1 =~ ^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$ ]]; }
is_key() {
  local word='[a-z0-9]([-a-z0-9]*[a-z0-9])?'
  is_name "@{1#*/}" && [[ $1 != */* || $1 =~ ^$word(\.$word)*/ && ! $1 =~ ^[^/]{254} ]]
}
is_protected() {
  [[ $1 =~ (^|\.)(kubernetes\.io|k8s\.io|eks\.amazonaws\.com|karpenter\.sh)/ && $1 != node.kubernetes.io/lifecycle ]]
}
kubelet_may_set() {
  [[ ! $1 =~ (^|\.)(kubernetes|k8s)\.io/ || $1 =~ (^|\.)(kubelet|node)\.kubernetes\.io/ ]] || is_well_known "$1"
}

# Adds one entry to tag_labels or tag_taints, or sets problem.
add_entry() {
  local kind=$1 shape='^([^=]*)(=([^=]*))?$' effect=''
  [[ $kind == label ]] || shape='^([^=:]*)(=([^=:]*):|[=:])([^=:]*)$'
  if [[ ! $2 =~ $shape ]]; then
    problem="not one $kind"
    return
  fi
  local key=@{BASH_REMATCH[1]} value=@{BASH_REMATCH[3]:-} spelling=@{BASH_REMATCH[4]:-}
  key=@{key%"@{key##*[! ]}"}
  value=$(sed -E 's/[^-A-Za-z0-9_.]+/-/g; s/^[-_.]+|[-_.]+$//g' <<<"$value")
  spelling=@{spelling//[ _]/}
  case @{spelling,,} in
    noschedule) effect=NoSchedule ;;
    prefernoschedule) effect=PreferNoSchedule ;;
    noexecute) effect=NoExecute ;;
  esac
  if [[ $kind == taint ]] && is_gate "$key"; then return
  elif [[ $kind == taint && -z $effect ]]; then problem='bad effect'
  elif ! is_key "$key"; then problem='bad key'
  elif [[ -n $value ]] && ! is_name "$value"; then problem='the value is too long'
  elif is_protected "$key" && ! is_allowed "$key"; then problem='the key needs from_tags.allow'
  elif [[ $kind == taint ]]; then tag_taints+=",$key@{value:+=$value}:$effect"
  elif is_reserved "$key"; then problem='the key belongs to a pin or node_selector'
  elif ! kubelet_may_set "$key"; then problem='a kubelet may not set the key'
  else tag_labels+=",$key=$value"
  fi
}`;

const APPLY = String.raw`# In other locales [A-Z] matches more than ASCII.
export LC_ALL=C
tag_labels='' tag_taints=''
if ! $known; then
  echo "eks-node-labeler: could not read this instance's tags" >&2
  entries='' tag_taints=${formatTaint(TAGS_FAILED_TAINT)}
fi
while read -r kind entry; do
  problem=''
  [[ -z $entry ]] || add_entry "$kind" "$entry"
  [[ -n $problem ]] || continue
  printf 'eks-node-labeler: skipped %s %q: %s\n' "$kind" "$entry" "$problem" >&2
  [[ $kind == label ]] || tag_taints+=,${formatTaint(TAGS_FAILED_TAINT)}
done <<<"$entries"
# The group's own labels and taints come last, and so win.
labels=$tag_labels@{labels:+,$labels}
labels=@{labels#,}
taints=$(${FUNCTIONS.joinTaints} "$tag_taints" "$taints")
unset LC_ALL`;

/** Adds the tags' entries to the shell variables `labels` and `taints`. It never stops the boot. */
export function readTagsAtBoot({ allow, reservedLabels, gateTaint }: TagRules): string {
  const shell = (template: string): string => template.replaceAll("@{", "${");
  const tests = [
    matcher("is_allowed", allow),
    matcher("is_reserved", reservedLabels),
    matcher("is_gate", [gateTaint]),
    matcher(
      "is_well_known",
      allow.filter((key) => !key.includes("*") && kubeletMaySetLabel(key)),
    ),
  ];
  return [
    shell(FETCH),
    [...tests, shell(VALIDATE)].join("\n"),
    JOIN_TAINTS_FUNCTION,
    `${FUNCTIONS.addTags}() {\n${shell(WAIT)}\n\n${shell(APPLY)}\n}\n${FUNCTIONS.addTags}`,
  ].join("\n\n");
}

/** A function that succeeds for these keys, in which only `*` is special. */
function matcher(name: string, patterns: readonly string[]): string {
  const tests = patterns.map(
    (pattern) => `[[ $1 == ${pattern.split("*").map(shellQuote).join("*")} ]]`,
  );
  return `${name}() { ${tests.join(" || ") || "false"}; }`;
}
