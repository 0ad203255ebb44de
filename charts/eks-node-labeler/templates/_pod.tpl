{{/* What the controller's pods and the config check's pod have in common. */}}

{{- define "eks-node-labeler.podSettings" -}}
enableServiceLinks: false
hostNetwork: {{ .Values.hostNetwork }}
dnsPolicy: {{ .Values.dnsPolicy }}
{{- range $field := list "priorityClassName" "imagePullSecrets" "nodeSelector" }}
{{- with get $.Values $field }}
{{ dict $field . | toYaml }}
{{- end }}
{{- end }}
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- end }}

{{- define "eks-node-labeler.containerSettings" -}}
{{- with .Values.image -}}
image: {{ empty .digest | ternary (print .repository ":" (.tag | default $.Chart.AppVersion)) (print .repository "@" .digest) | toJson }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
terminationMessagePolicy: FallbackToLogsOnError
resources:
  {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  {{- toYaml .Values.securityContext | nindent 2 }}
{{- end }}

{{/*
The controller tolerates every taint that its config can set, so that it is still running when a
wrong rule is rolled back. It never tolerates all NoSchedule taints, so cordons and drains move it.
*/}}
{{- define "eks-node-labeler.tolerations" -}}
{{- $policy := include "eks-node-labeler.policy" . | fromJson }}
{{- range concat (list $policy.gate "CriticalAddonsOnly") $policy.taints | uniq }}
- key: {{ toJson . }}
  operator: Exists
{{- end }}
{{- if .Values.hostNetwork }}
{{- /* These stay until pod networking is up, which may be waiting for this controller. */}}
{{- range list "node.kubernetes.io/not-ready" "node.kubernetes.io/network-unavailable" }}
- key: {{ . }}
  operator: Exists
  effect: NoSchedule
{{- end }}
{{- range list "ebs.csi.aws.com/agent-not-ready" "efs.csi.aws.com/agent-not-ready" "node.cilium.io/agent-not-ready" }}
- key: {{ . }}
  operator: Exists
{{- end }}
{{- end }}
{{- with .Values.tolerations }}
{{ toYaml . }}
{{- end }}
{{- if $policy.evictsByUnknownKey }}
{{- /* The first toleration that matches a taint decides, so these keep dead nodes out of the last one. */}}
{{- range $key, $seconds := dict "not-ready" 300 "unreachable" 300 "out-of-service" 0 }}
- key: node.kubernetes.io/{{ $key }}
  operator: Exists
  effect: NoExecute
  tolerationSeconds: {{ $seconds }}
{{- end }}
- operator: Exists
  effect: NoExecute
{{- end }}
{{- end }}
