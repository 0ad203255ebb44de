{{- if .Values.admissionPolicy.enabled }}
{{- $policy := include "eks-node-labeler.policy" . | fromJson }}
{{- $metadata := include "eks-node-labeler.metadata" (dict "root" . "namespace" "") }}
{{- $lists := list "labels" "annotations" "taints" }}
{{- $canonical := `^\{"v":1` }}
{{- range append $lists "tagged" }}
  {{- $canonical = printf `%s(,"%s":\["[-\w./:]+"(,"[-\w./:]+")*\])?` $canonical . }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- $metadata | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      # A write to the status can change labels and annotations too.
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [nodes, nodes/status]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: kubelets
      expression: '"system:nodes" in request.userInfo.?groups.orValue([])'
  variables:
    - name: record
      expression: {{ toJson $policy.record | toJson }}
    # The record that a node registers with, and the keys in each of its lists.
    - name: firstRecord
      expression: >-
        oldObject == null ? object.metadata.?annotations[?variables.record].orValue('{"v":1}') : '{"v":1}'
    {{- range $lists }}
    - name: {{ . }}
      expression: >-
        variables.firstRecord.contains('"{{ . }}":[')
        ? variables.firstRecord.split('"{{ . }}":[')[1].split(']')[0].replace('"', '').split(',')
        : []
    {{- end }}
    - name: history
      expression: {{ toJson $policy.history | toJson }}
    {{- with $policy.pins }}
    - name: changedPins
      expression: >-
        {{ toJson . }}.filter(key, oldObject == null
        ? object.metadata.?labels[?key].hasValue()
        : object.metadata.?labels[?key] != oldObject.metadata.?labels[?key])
    {{- end }}
  validations:
    # The webhook writes the record during registration, in the kubelet's own request.
    - expression: >-
        oldObject == null ||
        object.metadata.?annotations[?variables.record] == oldObject.metadata.?annotations[?variables.record]
      messageExpression: '"a kubelet may not change the annotation " + variables.record'
      reason: Forbidden
    # Only the controller's own spelling is allowed, so that the lists above are read as it reads them.
    - expression: >-
        variables.firstRecord.matches(r'{{ $canonical }}\}$')
      messageExpression: '"a kubelet may not register with this value of the annotation " + variables.record'
      reason: Forbidden
    # The controller removes what the record lists, so a key listed in advance would undo a later
    # change by an administrator. Keys that a kubelet can remove anyway are not checked, so that a
    # node still joins when another webhook drops one of ours.
    - expression: >-
        variables.taints.all(id, object.?spec.?taints.orValue([]).exists(t, t.key + ":" + t.effect == id)) &&
        variables.labels.all(key, object.metadata.?labels[?key].hasValue() ||
        !(key.matches(r'(^|\.)(kubernetes|k8s)\.io/') || key in {{ toJson $policy.pins }})) &&
        !variables.annotations.exists(key, key.matches(r'^eks-node-labeler/(managed|history)($|\.)'))
      messageExpression: '"a kubelet may not list a key that the node lacks in the annotation " + variables.record'
      reason: Forbidden
    # The brake trusts the history, and the webhook never writes it.
    - expression: >-
        oldObject == null
        ? !object.metadata.?annotations[?variables.history].hasValue()
        : object.metadata.?annotations[?variables.history] == oldObject.metadata.?annotations[?variables.history]
      messageExpression: '"a kubelet may not set or change the annotation " + variables.history'
      reason: Forbidden
    {{- if $policy.pins }}
    - expression: size(variables.changedPins) == 0
      messageExpression: '"a kubelet may not set or change the label " + variables.changedPins[0] + ", which belongs to a pin"'
      reason: Forbidden
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- $metadata | nindent 2 }}
spec:
  policyName: {{ include "eks-node-labeler.fullname" . | quote }}
  validationActions: [{{ .Values.dryRun | ternary "Warn" "Deny" }}]
{{- end }}
