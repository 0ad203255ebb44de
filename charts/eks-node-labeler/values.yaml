# The config: a map, or its text (--set-file labelerConfig=config.yaml). The roles, the tolerations
# and the admission policy follow it. Pods pick up a change without a restart.
labelerConfig:
# The ConfigMap's name. Default: the release's full name.
labelerConfigMap: ""

# Runs `validate` in a Job before each install and upgrade, so that a bad config reaches no pod.
configCheck:
  enabled: true

# Log the changes and make none. The admission policy then only warns.
dryRun: false

# No image is published: build one, push it to your registry and name it here.
image:
  repository: eks-node-labeler
  # Default: the chart's appVersion.
  tag: ""
  # sha256:..., used instead of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Sets AWS_REGION, which IRSA needs in order to reach the regional STS endpoint.
awsRegion: ""

serviceAccount:
  create: true
  # Default: the release's full name. Pod Identity binds the IAM role to this name.
  name: ""
  # For IRSA: eks.amazonaws.com/role-arn.
  annotations: {}

rbac:
  create: true

# Stops kubelets from editing the ownership record and the brake's history, and from setting a pin's label.
admissionPolicy:
  enabled: true

# Labels nodes as they register. If it fails, they register unchanged.
webhook:
  enabled: false
  # The control plane's security group must be able to reach this port on the nodes.
  port: 9443
  # The program answers within one second. The rest is for the network.
  timeoutSeconds: 2
  # The secret part of the webhook's path: 16 to 128 lowercase letters, digits and inner dashes.
  # Default: generated once and kept. Set it where Helm cannot read the cluster, as under Argo CD.
  token: ""
  # A Secret of your own with tls.crt and tls.key, for the name FULLNAME-webhook.NAMESPACE.svc.
  existingSecret: ""
  # The PEM certificate of the authority that signed existingSecret. Default: that Secret's ca.crt.
  caBundle: ""
  certManager:
    # false: the chart generates a certificate for ten years and keeps it across upgrades.
    enabled: false
    # Default: a self-signed Issuer. An issuer of your own must fill in ca.crt.
    issuerRef: {}

metrics:
  # Serves /metrics and the probes.
  port: 9780
  # Both of these need the Prometheus Operator.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
    # The label matchers that pick this release's series. Default: those of the ServiceMonitor.
    selector: ""
    # Where docs/operations.md can be read. Each alert links to its own section of that page.
    runbookUrl: docs/operations.md
    # Set an alert to false to leave it out.
    alerts:
      NoLeader: true
      NodeGated: true
      UnmanagedNodeGated: true
      ChangesHeld: true
      NodesPaused: true
      PinShortfall: true
      ConfigInvalid: true
      NodesFailing: true
      KubernetesStale: true
      AwsFailing: true
      AccessDenied: true
      TagWritesFailing: true
      KeyContested: true
      WebhookDegraded: true
  # A ConfigMap with a Grafana dashboard, and the labels by which Grafana's sidecar finds it.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

replicaCount: 2
podDisruptionBudget:
  enabled: true

# Turn this on where pod networking cannot start before the controller (see docs/install.md). The namespace must then
# allow privileged pods, and each replica needs a node of its own.
hostNetwork: false
# The node's resolver, so that AWS can be reached while CoreDNS is pending.
dnsPolicy: Default
priorityClassName: system-cluster-critical

# Enough for 5,000 nodes with every feature. See docs/performance.md.
resources:
  requests:
    cpu: 20m
    memory: 128Mi
  limits:
    memory: 384Mi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

nodeSelector:
  kubernetes.io/os: linux
# Added to those that the controller needs in order to start on new nodes and survive its own taints.
tolerations: []
affinity: {}
# Default: prefer different nodes and zones.
topologySpreadConstraints: []

# Labels for every object that the chart creates, pods included.
commonLabels: {}
podAnnotations: {}
podLabels: {}
# More environment variables, in the Pod's own format.
env: []

nameOverride: ""
fullnameOverride: ""
