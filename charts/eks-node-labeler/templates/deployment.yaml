{{- $policy := include "eks-node-labeler.policy" . | fromJson }}
{{- $webhook := .Values.webhook }}
{{- if and $webhook.enabled (eq (int $webhook.port) (int .Values.metrics.port)) }}
  {{- fail "webhook.port and metrics.port must differ" }}
{{- end }}
{{- /* The config and the certificate are reloaded. Only a new owner or token needs new pods. */}}
{{- $restartOn := dict "eks-node-labeler/owner" $policy.owner }}
{{- if $webhook.enabled }}
  {{- $_ := set $restartOn "eks-node-labeler/token-checksum" (include "eks-node-labeler.webhookToken" . | sha256sum) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "eks-node-labeler.metadata" (dict "root" .) | nindent 2 }}
spec:
  replicas: {{ int .Values.replicaCount }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      {{- if .Values.hostNetwork }}
      # A new pod may need the node, and so the ports, that an old one holds.
      maxSurge: 0
      maxUnavailable: 1
      {{- else }}
      # A rollback may need the old pods to remove a taint before the new ones can be scheduled.
      maxSurge: 1
      maxUnavailable: 0
      {{- end }}
  selector:
    matchLabels:
      {{- include "eks-node-labeler.selectorLabels" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "eks-node-labeler.selectorLabels" . | fromYaml) (.Values.podLabels | default dict) (include "eks-node-labeler.labels" . | fromYaml) | toYaml | nindent 8 }}
      annotations:
        {{- merge $restartOn (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "eks-node-labeler.serviceAccountName" . | quote }}
      automountServiceAccountToken: true
      {{- include "eks-node-labeler.podSettings" . | nindent 6 }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      tolerations:
        {{- include "eks-node-labeler.tolerations" . | trim | nindent 8 }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "eks-node-labeler.selectorLabels" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      containers:
        - name: controller
          {{- include "eks-node-labeler.containerSettings" . | nindent 10 }}
          args:
            - run
            - --config=/etc/eks-node-labeler/config/config.yaml
            - --leader-elect
            - --metrics-address=:{{ int .Values.metrics.port }}
            {{- if $webhook.enabled }}
            - --webhook-address=:{{ int $webhook.port }}
            - --webhook-cert-dir=/etc/eks-node-labeler/tls
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
          {{- if or .Values.awsRegion $webhook.enabled .Values.env }}
          env:
            {{- with .Values.awsRegion }}
            - name: AWS_REGION
              value: {{ quote . }}
            {{- end }}
            {{- if $webhook.enabled }}
            - name: WEBHOOK_TOKEN
              valueFrom:
                secretKeyRef:
                  name: {{ include "eks-node-labeler.fullname" . }}-webhook-token
                  key: token
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          ports:
            - name: metrics
              containerPort: {{ int .Values.metrics.port }}
            {{- if $webhook.enabled }}
            - name: webhook
              containerPort: {{ int $webhook.port }}
            {{- end }}
          startupProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: metrics }
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: metrics }
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if $webhook.enabled }}
          lifecycle:
            # Keep answering until the API server has seen this pod leave the Service.
            preStop:
              sleep: { seconds: 3 }
          {{- end }}
          # These are whole directories, because a subPath mount never sees an update.
          volumeMounts:
            - name: config
              mountPath: /etc/eks-node-labeler/config
              readOnly: true
            {{- if $webhook.enabled }}
            - name: tls
              mountPath: /etc/eks-node-labeler/tls
              readOnly: true
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "eks-node-labeler.configMapName" . | quote }}
        {{- if $webhook.enabled }}
        - name: tls
          secret:
            secretName: {{ include "eks-node-labeler.certificateSecretName" . | quote }}
        {{- end }}
