{{- /* The same roles as `permissions rbac --leader-elect` prints. */}}
{{- define "eks-node-labeler.role" }}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- include "eks-node-labeler.metadata" . | nindent 2 }}
rules:
  {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- include "eks-node-labeler.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: "{{ include "eks-node-labeler.fullname" .root }}-{{ .suffix }}"
subjects:
  - kind: ServiceAccount
    name: {{ include "eks-node-labeler.serviceAccountName" .root | quote }}
    namespace: {{ quote .root.Release.Namespace }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $policy := include "eks-node-labeler.policy" . | fromJson }}
{{- $core := list "" }}

{{- $rules := list (dict "apiGroups" $core "resources" (list "nodes") "verbs" (list "get" "list" "watch" "patch")) }}
{{- if $policy.claims }}
  {{- $rules = append $rules (dict "apiGroups" $core "resources" (list "persistentvolumes") "verbs" (list "get")) }}
{{- end }}
{{- if $policy.pins }}
  {{- $rules = append $rules (dict "apiGroups" (list "karpenter.sh") "resources" (list "nodeclaims") "verbs" (list "list" "watch")) }}
{{- end }}
{{- $rules = append $rules (dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") "resourceNames" (list $policy.lease) "verbs" (list "list")) }}
{{- include "eks-node-labeler.role" (dict "root" . "suffix" "nodes" "namespace" "" "rules" $rules) }}

{{- /* The API server keeps a node's Events in the default namespace. */}}
{{- $rules = list (dict "apiGroups" $core "resources" (list "events") "verbs" (list "create")) }}
{{- include "eks-node-labeler.role" (dict "root" . "suffix" "events" "namespace" "default" "rules" $rules) }}

{{- $claimsByNamespace := dict }}
{{- range $policy.claims }}
  {{- $_ := set $claimsByNamespace (dir .) (append (get $claimsByNamespace (dir .) | default list) (base .)) }}
{{- end }}
{{- range $namespace, $names := $claimsByNamespace }}
  {{- $rules = list (dict "apiGroups" $core "resources" (list "persistentvolumeclaims") "resourceNames" $names "verbs" (list "get")) }}
  {{- include "eks-node-labeler.role" (dict "root" $ "suffix" "claims" "namespace" $namespace "rules" $rules) }}
{{- end }}

{{- /* RBAC cannot limit `create` to a name. */}}
{{- $leases := dict "apiGroups" (list "coordination.k8s.io") "resources" (list "leases") }}
{{- $rules = list
  (merge (dict "verbs" (list "create")) $leases)
  (merge (dict "verbs" (list "get" "update") "resourceNames" (list $policy.lease)) $leases) }}
{{- include "eks-node-labeler.role" (dict "root" . "suffix" "lease" "namespace" .Release.Namespace "rules" $rules) }}
{{- end }}
