# Rendered from charts/eks-node-labeler by scripts/manifests.ts. See docs/install.md.
# The roles, tolerations and admission policy fit a config with no pins, owner, gate.taint, taints or from_tags.evict.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: "eks-node-labeler"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: eks-node-labeler
    app.kubernetes.io/name: eks-node-labeler
    app.kubernetes.io/version: 0.1.0
spec:
  maxUnavailable: 1
  # A broken controller must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: "eks-node-labeler"
      app.kubernetes.io/instance: "eks-node-labeler"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "eks-node-labeler"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: eks-node-labeler
    app.kubernetes.io/name: eks-node-labeler
    app.kubernetes.io/version: 0.1.0
---
apiVersion: v1
kind: ConfigMap
data:
  config.yaml: |2+
    {}
metadata:
  name: "eks-node-labeler"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: eks-node-labeler
    app.kubernetes.io/name: eks-node-labeler
    app.kubernetes.io/part-of: eks-node-labeler
    app.kubernetes.io/version: 0.1.0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "eks-node-labeler-nodes"
  labels:
    app.kubernetes.io/instance: eks-node-labeler
    app.kubernetes.io/name: eks-node-labeler
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - ""
    resources:
    - nodes
    verbs:
    - get
    - list
    - watch
    - patch
  - apiGroups:
    - coordination.k8s.io
    resourceNames:
    - eks-node-labeler
    resources:
    - leases
    verbs:
    - list
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "eks-node-labeler-nodes"
  labels:
    app.kubernetes.io/instance: eks-node-labeler
    app.kubernetes.io/name: eks-node-labeler
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: "eks-node-labeler-nodes"
subjects:
  - kind: ServiceAccount
    name: "eks-node-labeler"
    namespace: "kube-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "eks-node-labeler-events"
  namespace: "default"
  labels:
    app.kubernetes.io/instance: eks-node-labeler
    app.kubernetes.io/name: eks-node-labeler
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - ""
    resources:
    - events
    verbs:
    - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: "eks-node-labeler-lease"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: eks-node-labeler
    app.kubernetes.io/name: eks-node-labeler
    app.kubernetes.io/version: 0.1.0
rules:
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - create
  - apiGroups:
    - coordination.k8s.io
    resourceNames:
    - eks-node-labeler
    resources:
    - leases
    verbs:
    - get
    - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "eks-node-labeler-events"
  namespace: "default"
  labels:
    app.kubernetes.io/instance: eks-node-labeler
    app.kubernetes.io/name: eks-node-labeler
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "eks-node-labeler-events"
subjects:
  - kind: ServiceAccount
    name: "eks-node-labeler"
    namespace: "kube-system"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: "eks-node-labeler-lease"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: eks-node-labeler
    app.kubernetes.io/name: eks-node-labeler
    app.kubernetes.io/version: 0.1.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: "eks-node-labeler-lease"
subjects:
  - kind: ServiceAccount
    name: "eks-node-labeler"
    namespace: "kube-system"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: "eks-node-labeler"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/instance: eks-node-labeler
    app.kubernetes.io/name: eks-node-labeler
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      # A rollback may need the old pods to remove a taint before the new ones can be scheduled.
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: "eks-node-labeler"
      app.kubernetes.io/instance: "eks-node-labeler"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: eks-node-labeler
        app.kubernetes.io/name: eks-node-labeler
        app.kubernetes.io/version: 0.1.0
      annotations:
        eks-node-labeler/owner: ""
    spec:
      serviceAccountName: "eks-node-labeler"
      automountServiceAccountToken: true
      enableServiceLinks: false
      hostNetwork: false
      dnsPolicy: Default
      priorityClassName: system-cluster-critical
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      tolerations:
        - key: "startup-taint.cluster-autoscaler.kubernetes.io/eks-node-labeler"
          operator: Exists
        - key: "CriticalAddonsOnly"
          operator: Exists
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: "eks-node-labeler"
              app.kubernetes.io/instance: "eks-node-labeler"
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: "eks-node-labeler"
              app.kubernetes.io/instance: "eks-node-labeler"
      containers:
        - name: controller
          image: "eks-node-labeler:0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 384Mi
            requests:
              cpu: 20m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          args:
            - run
            - --config=/etc/eks-node-labeler/config/config.yaml
            - --leader-elect
            - --metrics-address=:9780
          ports:
            - name: metrics
              containerPort: 9780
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
          # These are whole directories, because a subPath mount never sees an update.
          volumeMounts:
            - name: config
              mountPath: /etc/eks-node-labeler/config
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: "eks-node-labeler"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: "eks-node-labeler"
  labels:
    app.kubernetes.io/instance: eks-node-labeler
    app.kubernetes.io/name: eks-node-labeler
    app.kubernetes.io/version: 0.1.0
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
      expression: "\"eks-node-labeler/managed\""
    # The record that a node registers with, and the keys in each of its lists.
    - name: firstRecord
      expression: >-
        oldObject == null ? object.metadata.?annotations[?variables.record].orValue('{"v":1}') : '{"v":1}'
    - name: labels
      expression: >-
        variables.firstRecord.contains('"labels":[')
        ? variables.firstRecord.split('"labels":[')[1].split(']')[0].replace('"', '').split(',')
        : []
    - name: annotations
      expression: >-
        variables.firstRecord.contains('"annotations":[')
        ? variables.firstRecord.split('"annotations":[')[1].split(']')[0].replace('"', '').split(',')
        : []
    - name: taints
      expression: >-
        variables.firstRecord.contains('"taints":[')
        ? variables.firstRecord.split('"taints":[')[1].split(']')[0].replace('"', '').split(',')
        : []
    - name: history
      expression: "\"eks-node-labeler/history\""
  validations:
    # The webhook writes the record during registration, in the kubelet's own request.
    - expression: >-
        oldObject == null ||
        object.metadata.?annotations[?variables.record] == oldObject.metadata.?annotations[?variables.record]
      messageExpression: '"a kubelet may not change the annotation " + variables.record'
      reason: Forbidden
    # Only the controller's own spelling is allowed, so that the lists above are read as it reads them.
    - expression: >-
        variables.firstRecord.matches(r'^\{"v":1(,"labels":\["[-\w./:]+"(,"[-\w./:]+")*\])?(,"annotations":\["[-\w./:]+"(,"[-\w./:]+")*\])?(,"taints":\["[-\w./:]+"(,"[-\w./:]+")*\])?(,"tagged":\["[-\w./:]+"(,"[-\w./:]+")*\])?\}$')
      messageExpression: '"a kubelet may not register with this value of the annotation " + variables.record'
      reason: Forbidden
    # The controller removes what the record lists, so a key listed in advance would undo a later
    # change by an administrator. Keys that a kubelet can remove anyway are not checked, so that a
    # node still joins when another webhook drops one of ours.
    - expression: >-
        variables.taints.all(id, object.?spec.?taints.orValue([]).exists(t, t.key + ":" + t.effect == id)) &&
        variables.labels.all(key, object.metadata.?labels[?key].hasValue() ||
        !(key.matches(r'(^|\.)(kubernetes|k8s)\.io/') || key in [])) &&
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
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: "eks-node-labeler"
  labels:
    app.kubernetes.io/instance: eks-node-labeler
    app.kubernetes.io/name: eks-node-labeler
    app.kubernetes.io/version: 0.1.0
spec:
  policyName: "eks-node-labeler"
  validationActions: [Deny]
