{{/* The config file's text. */}}
{{- define "eks-node-labeler.configText" -}}
{{- $config := .Values.labelerConfig | default "" }}
{{- if kindIs "string" $config }}
  {{- /* A running controller takes a file that turns blank for an accident, and keeps its config. */}}
  {{- empty (trim $config) | ternary "{}\n" $config }}
{{- else }}
  {{- /* The controller does not act on node_groups, so their spelling does not matter here. */}}
  {{- include "eks-node-labeler.requireText" (list "labelerConfig" (omit $config "node_groups")) }}
  {{- printf "%s\n" (toYaml $config) }}
{{- end }}
{{- end }}

{{/*
Text as the value of a key in a ConfigMap's `data`, one line for each of its lines. It is a literal
block if that reads back as the same bytes. Otherwise it is quoted and escaped: with CRLF, with lines
of only spaces, on which YAML parsers disagree, and with the words "<no value>", which Helm deletes
from its output. Another key must follow `data`, because Helm trims the end of each manifest.
*/}}
{{- define "eks-node-labeler.textScalar" -}}
{{- $block := print "|2" (hasSuffix "\n" . | ternary "+" "-") (trimSuffix "\n" . | nindent 4) }}
{{- $readBack := printf "data:\n  text: %s\nnext: key" $block | fromYaml | dig "data" "text" "" }}
{{- if and (eq $readBack .) (not (regexMatch "<no value>|(?m:^[ \\t]+$)|[\\x{2028}\\x{2029}\\x{feff}]" .)) }}
  {{- $block }}
{{- else -}}
  "\
  {{- range regexFindAll ".*\n|.+" . -1 }}
    {{- $escaped := quote . | trimPrefix `"` | trimSuffix `"` | replace "<no value>" `\x3cno value>` }}
    {{- print (hasPrefix " " . | ternary `\` "") $escaped `\` | nindent 4 }}
  {{- end }}
    "
{{- end }}
{{- end }}

{{/*
Helm reads 1.10 as 1.1, 007 as 7 and no as false before any template runs, and what was typed is
lost. So a number or a boolean is refused wherever its spelling matters. Takes a path and a value.
*/}}
{{- define "eks-node-labeler.requireText" -}}
{{- $path := first . }}
{{- $value := last . }}
{{- if kindIs "map" $value }}
  {{- range $key, $member := omit $value "count" "when" "overwrite" "lists" "cluster_autoscaler" "group_tags" "evict" "max_disrupted" "max_evicted" }}
    {{- include "eks-node-labeler.requireText" (list (printf "%s.%s" $path $key) $member) }}
  {{- end }}
{{- else if kindIs "slice" $value }}
  {{- range $index, $item := $value }}
    {{- include "eks-node-labeler.requireText" (list (printf "%s[%d]" $path $index) $item) }}
  {{- end }}
{{- else if not (or (kindIs "string" $value) (kindIs "invalid" $value)) }}
  {{- fail (printf "%s: Helm read this as %s, which may not be what you typed: put it in quotes" $path (toJson $value)) }}
{{- end }}
{{- end }}

{{/* One setting, without surrounding space. Takes a path and a value. */}}
{{- define "eks-node-labeler.word" -}}
{{- include "eks-node-labeler.requireText" . }}
{{- last . | default "" | toString | trim }}
{{- end }}

{{/* What the other templates need to know about the config, as JSON. */}}
{{- define "eks-node-labeler.policy" -}}
{{- $config := .Values.labelerConfig | default dict }}
{{- if kindIs "string" $config }}
  {{- $config = fromYaml $config | default dict }}
  {{- with $config.Error }}
    {{- fail (printf "labelerConfig must be a YAML map: %s" .) }}
  {{- end }}
{{- end }}
{{- range $key, $kind := dict "gate" "map" "from_tags" "map" "pins" "slice" "taints" "slice" }}
  {{- if and (get $config $key) (not (kindIs $kind (get $config $key))) }}
    {{- fail (printf "labelerConfig.%s must be a %s" $key (eq $kind "map" | ternary "map" "list")) }}
  {{- end }}
{{- end }}

{{- $owner := include "eks-node-labeler.word" (list "labelerConfig.owner" $config.owner) }}
{{- $gate := include "eks-node-labeler.word" (list "labelerConfig.gate.taint" ($config.gate | default dict).taint) }}

{{- $pins := list }}
{{- $claims := list }}
{{- range $index, $pin := $config.pins | default list | compact }}
  {{- $path := printf "labelerConfig.pins[%d]" $index }}
  {{- $pins = append $pins (include "eks-node-labeler.word" (list (print $path ".name") $pin.name) | required (print $path ".name is required")) }}
  {{- with include "eks-node-labeler.word" (list (print $path ".zone_of_claim") $pin.zone_of_claim) }}
    {{- if ne (len (splitList "/" . | compact)) 2 }}
      {{- fail (print $path ".zone_of_claim: expected NAMESPACE/NAME") }}
    {{- end }}
    {{- $claims = append $claims . }}
  {{- end }}
{{- end }}

{{- /* Tags and `name_suffix` make taints whose keys are not known until the controller runs. */}}
{{- $evictsByUnknownKey := ($config.from_tags | default dict).evict | toString | trim | lower | regexMatch "^(true|yes|on)$" }}
{{- $taints := list }}
{{- range $index, $taint := $config.taints | default list | compact }}
  {{- if $taint.name_suffix }}
    {{- $evictsByUnknownKey = or $evictsByUnknownKey (toString $taint.effect | lower | contains "execute") }}
  {{- else }}
    {{- $path := printf "labelerConfig.taints[%d].name" $index }}
    {{- $taints = append $taints (include "eks-node-labeler.word" (list $path $taint.name) | required (print $path " is required")) }}
  {{- end }}
{{- end }}

{{- dict
  "owner" $owner
  "record" (list "eks-node-labeler/managed" $owner | compact | join ".")
  "history" (list "eks-node-labeler/history" $owner | compact | join ".")
  "lease" (list "eks-node-labeler" $owner | compact | join "-")
  "gate" ($gate | default "startup-taint.cluster-autoscaler.kubernetes.io/eks-node-labeler")
  "pins" $pins
  "claims" ($claims | uniq | sortAlpha)
  "taints" $taints
  "evictsByUnknownKey" $evictsByUnknownKey
  | toJson }}
{{- end }}
