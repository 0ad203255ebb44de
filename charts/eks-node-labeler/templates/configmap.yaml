{{- /* Commands find the deployed config by this label and by the key. */}}
{{- $labels := dict "app.kubernetes.io/part-of" "eks-node-labeler" }}
apiVersion: v1
kind: ConfigMap
data:
  config.yaml: {{ include "eks-node-labeler.textScalar" (include "eks-node-labeler.configText" .) }}
metadata:
  name: {{ include "eks-node-labeler.configMapName" . | quote }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge $labels (include "eks-node-labeler.labels" . | fromYaml) | toYaml | nindent 4 }}
