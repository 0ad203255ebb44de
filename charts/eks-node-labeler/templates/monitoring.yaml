{{- $monitor := .Values.metrics.serviceMonitor }}
{{- $rule := .Values.metrics.prometheusRule }}
{{- if $monitor.enabled }}
{{- $component := dict "app.kubernetes.io/component" "metrics" }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "eks-node-labeler.metadata" (dict "root" . "suffix" "metrics" "labels" $component) | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "eks-node-labeler.selectorLabels" . | nindent 4 }}
  ports:
    - name: metrics
      port: {{ int .Values.metrics.port }}
      targetPort: metrics
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "eks-node-labeler.metadata" (dict "root" . "labels" $monitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "eks-node-labeler.selectorLabels" . | nindent 6 }}
      {{- toYaml $component | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ toJson $monitor.interval }}
      # Otherwise the target's own `service` label would replace that of the API metrics.
      honorLabels: true
{{- end }}
{{- if $rule.enabled }}
{{- if not (or $monitor.enabled $rule.selector) }}
  {{- fail "metrics.prometheusRule needs metrics.serviceMonitor.enabled, or a selector for the series that you scrape yourself" }}
{{- end }}
{{- $selector := $rule.selector | default (printf "namespace=%q, job=\"%s-metrics\"" .Release.Namespace (include "eks-node-labeler.fullname" .)) }}
{{- $alerts := .Files.Get "alerts.yaml" | fromYaml }}
{{- $group := first $alerts.groups }}
{{- $enabled := list }}
{{- range $group.rules }}
  {{- if get $rule.alerts (trimPrefix "EksNodeLabeler" .alert) }}
    {{- $_ := set . "expr" (replace "SELECTOR" $selector .expr) }}
    {{- $_ = set .annotations "runbook_url" (print $rule.runbookUrl "#" (lower .alert)) }}
    {{- $enabled = append $enabled . }}
  {{- end }}
{{- end }}
{{- $_ := set $group "rules" $enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "eks-node-labeler.metadata" (dict "root" . "labels" $rule.labels) | nindent 2 }}
spec:
  {{- toYaml $alerts | nindent 2 }}
{{- end }}
{{- with .Values.metrics.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
data:
  eks-node-labeler.json: {{ include "eks-node-labeler.textScalar" ($.Files.Get "dashboard.json") }}
metadata:
  {{- include "eks-node-labeler.metadata" (dict "root" $ "suffix" "dashboard" "labels" .labels) | nindent 2 }}
{{- end }}
{{- end }}
