{{- define "eks-node-labeler.name" -}}
{{ .Values.nameOverride | default .Chart.Name | trunc 63 | trimSuffix "-" }}
{{- end }}

{{/* 55 characters leave room for "-webhook" and "-metrics" in the name of a Service. */}}
{{- define "eks-node-labeler.fullname" -}}
{{- $name := include "eks-node-labeler.name" . }}
{{- $joined := contains $name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name $name) }}
{{- .Values.fullnameOverride | default $joined | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- define "eks-node-labeler.configMapName" -}}
{{ .Values.labelerConfigMap | default (include "eks-node-labeler.fullname" .) }}
{{- end }}

{{- define "eks-node-labeler.serviceAccountName" -}}
{{- if and (not .Values.serviceAccount.create) (not .Values.serviceAccount.name) }}
  {{- fail "serviceAccount.name is required when serviceAccount.create is false" }}
{{- end }}
{{- .Values.serviceAccount.name | default (include "eks-node-labeler.fullname" .) }}
{{- end }}

{{- define "eks-node-labeler.selectorLabels" -}}
app.kubernetes.io/name: {{ include "eks-node-labeler.name" . | quote }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The chart's own labels win over `commonLabels`, so that selectors keep matching. */}}
{{- define "eks-node-labeler.labels" -}}
{{- $own := include "eks-node-labeler.selectorLabels" . | fromYaml }}
{{- merge $own (dict "app.kubernetes.io/version" .Chart.AppVersion) (.Values.commonLabels | default dict) | toYaml }}
{{- end }}

{{/* Takes the root, a suffix for the name, and optionally a namespace ("" for none) and more labels. */}}
{{- define "eks-node-labeler.metadata" -}}
{{- $namespace := hasKey . "namespace" | ternary .namespace .root.Release.Namespace -}}
name: {{ list (include "eks-node-labeler.fullname" .root) .suffix | compact | join "-" | quote }}
{{- with $namespace }}
namespace: {{ quote . }}
{{- end }}
labels:
  {{- merge (include "eks-node-labeler.selectorLabels" .root | fromYaml) (.labels | default dict) (include "eks-node-labeler.labels" .root | fromYaml) | toYaml | nindent 2 }}
{{- end }}
