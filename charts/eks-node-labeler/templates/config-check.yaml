{{- /* Runs `validate` before Helm changes anything. A rollback has no hook, so this never holds one up. */}}
{{- if and .Values.configCheck.enabled .Values.labelerConfig }}
{{- $name := print (include "eks-node-labeler.fullname" .) "-check" }}
{{- /* Another name label keeps the pod out of the controller's Services and disruption budget. */}}
{{- $ownLabels := dict "app.kubernetes.io/name" (print (include "eks-node-labeler.name" . | trunc 57) "-check") }}
{{- $labels := merge $ownLabels (include "eks-node-labeler.labels" . | fromYaml) }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" $labels }}
{{- $hook := dict "helm.sh/hook" "pre-install,pre-upgrade" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- /* An upgrade that drops a wrong taint must be checked on nodes that still have that taint. */}}
{{- $installed := lookup "apps/v1" "Deployment" .Release.Namespace (include "eks-node-labeler.fullname" .) }}
{{- $tolerations := concat
  (include "eks-node-labeler.tolerations" . | fromYamlArray)
  (dig "spec" "template" "spec" "tolerations" list $installed) }}
apiVersion: v1
kind: ConfigMap
data:
  candidate.yaml: {{ include "eks-node-labeler.textScalar" (include "eks-node-labeler.configText" .) }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
    helm.sh/hook-weight: "-1"
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- toYaml $metadata | nindent 2 }}
  annotations:
    {{- toYaml $hook | nindent 4 }}
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  # A failed check stays for a day, so that its log can be read.
  ttlSecondsAfterFinished: 86400
  template:
    metadata:
      labels:
        {{- merge (dict) $labels (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      {{- include "eks-node-labeler.podSettings" . | nindent 6 }}
      {{- with (.Values.affinity | default dict).nodeAffinity }}
      affinity:
        nodeAffinity:
          {{- toYaml . | nindent 10 }}
      {{- end }}
      tolerations:
        {{- uniq $tolerations | toYaml | nindent 8 }}
      containers:
        - name: check
          {{- include "eks-node-labeler.containerSettings" . | nindent 10 }}
          args: [validate, --config=/etc/eks-node-labeler/config/candidate.yaml]
          volumeMounts:
            - name: config
              mountPath: /etc/eks-node-labeler/config
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: {{ quote $name }}
{{- end }}
