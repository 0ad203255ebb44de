{{- if .Values.webhook.enabled }}
{{- $webhook := .Values.webhook }}
{{- $service := print (include "eks-node-labeler.fullname" .) "-webhook" }}
{{- $host := printf "%s.%s.svc" $service .Release.Namespace }}
{{- $secretName := include "eks-node-labeler.certificateSecretName" . }}
{{- $token := include "eks-node-labeler.webhookToken" . }}
{{- $metadata := include "eks-node-labeler.metadata" (dict "root" . "suffix" "webhook") }}
{{- $caBundle := "" }}
apiVersion: v1
kind: Service
metadata:
  {{- $metadata | nindent 2 }}
spec:
  selector:
    {{- include "eks-node-labeler.selectorLabels" . | nindent 4 }}
  ports:
    - name: webhook
      port: {{ int $webhook.port }}
      targetPort: webhook
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "eks-node-labeler.metadata" (dict "root" . "suffix" "webhook-token") | nindent 2 }}
data:
  token: {{ b64enc $token | quote }}
{{- if $webhook.existingSecret }}
{{- if $webhook.certManager.enabled }}
  {{- fail "set only one of webhook.existingSecret and webhook.certManager.enabled" }}
{{- end }}
{{- $caBundle = b64enc $webhook.caBundle | default (lookup "v1" "Secret" .Release.Namespace $secretName | dig "data" "ca.crt" "") }}
{{- if not $caBundle }}
  {{- fail (printf "Helm cannot read ca.crt from the Secret %s/%s: create the Secret first, or set webhook.caBundle" .Release.Namespace $secretName) }}
{{- end }}
{{- else if $webhook.certManager.enabled }}
{{- if not $webhook.certManager.issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  {{- $metadata | nindent 2 }}
spec:
  selfSigned: {}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- $metadata | nindent 2 }}
spec:
  secretName: {{ $secretName }}
  dnsNames: [{{ $host }}]
  issuerRef:
    {{- $webhook.certManager.issuerRef | default (dict "kind" "Issuer" "name" $service) | toYaml | nindent 4 }}
{{- else }}
{{- $tls := (lookup "v1" "Secret" .Release.Namespace $secretName).data | default dict }}
{{- if not (and (get $tls "ca.crt") (get $tls "tls.crt") (get $tls "tls.key")) }}
  {{- $authority := genCA "eks-node-labeler-ca" 3650 }}
  {{- $certificate := genSignedCert $service nil (list $host) 3650 $authority }}
  {{- $tls = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $certificate.Cert) "tls.key" (b64enc $certificate.Key) }}
{{- end }}
{{- $caBundle = get $tls "ca.crt" }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "eks-node-labeler.metadata" (dict "root" . "suffix" "webhook-tls") | nindent 2 }}
type: kubernetes.io/tls
data:
  {{- toYaml $tls | nindent 2 }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "eks-node-labeler.metadata" (dict "root" . "namespace" "") | nindent 2 }}
  {{- if $webhook.certManager.enabled }}
  annotations:
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ $service }}
  {{- end }}
webhooks:
  - name: {{ $host }}
    admissionReviewVersions: [v1]
    sideEffects: None
    # Nodes must be able to join while the controller has no node to run on.
    failurePolicy: Ignore
    timeoutSeconds: {{ int $webhook.timeoutSeconds }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [nodes]
        operations: [CREATE]
        scope: Cluster
    clientConfig:
      {{- with $caBundle }}
      caBundle: {{ . }}
      {{- end }}
      service:
        name: {{ $service }}
        namespace: {{ quote .Release.Namespace }}
        port: {{ int $webhook.port }}
        path: /mutate/{{ $token }}
{{- end }}
