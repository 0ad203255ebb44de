{{/* The token from the values, else the installed one, else a new one. It is stored so that every template sees the same. */}}
{{- define "eks-node-labeler.webhookToken" -}}
{{- if not .Values.webhook.token }}
  {{- $installed := lookup "v1" "Secret" .Release.Namespace (print (include "eks-node-labeler.fullname" .) "-webhook-token") }}
  {{- /* The API server allows no capitals in the path of a webhook's Service. */}}
  {{- $_ := set .Values.webhook "token" (dig "data" "token" "" $installed | b64dec | default (randAlphaNum 48 | lower)) }}
{{- end }}
{{- .Values.webhook.token }}
{{- end }}

{{/* The chart's and cert-manager's names differ, so that neither meets a Secret of the other's. */}}
{{- define "eks-node-labeler.certificateSecretName" -}}
{{- $suffix := .Values.webhook.certManager.enabled | ternary "issued" "tls" }}
{{- .Values.webhook.existingSecret | default (print (include "eks-node-labeler.fullname" .) "-webhook-" $suffix) }}
{{- end }}
