# The chart replaces SELECTOR with the label matchers of the release, and adds each runbook_url.
groups:
  - name: eks-node-labeler
    rules:
      - alert: EksNodeLabelerNoLeader
        expr: absent(eks_node_labeler_leader{SELECTOR} == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica leads, so new nodes get no labels and stay gated.

      - alert: EksNodeLabelerNodeGated
        expr: max by (namespace, job) (eks_node_labeler_oldest_gated_node_seconds{SELECTOR}) > 300
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A node that is over five minutes old still has the gate taint.

      - alert: EksNodeLabelerUnmanagedNodeGated
        expr: max by (namespace, job) (eks_node_labeler_unmanaged_gated_nodes{SELECTOR}) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: A node outside node_selector has the gate taint, which this controller will not lift.

      - alert: EksNodeLabelerChangesHeld
        expr: max by (namespace, job, target, key) (eks_node_labeler_held_changes{SELECTOR}) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: The brake holds changes to the {{ $labels.target }} {{ $labels.key }} on {{ $value }} nodes.

      - alert: EksNodeLabelerNodesPaused
        expr: max by (namespace, job) (eks_node_labeler_nodes{SELECTOR, state="paused"}) > 0
        for: 4h
        labels: { severity: warning }
        annotations:
          summary: Nodes have been paused for four hours, so their keys are not being repaired.

      - alert: EksNodeLabelerPinShortfall
        expr: |-
          max by (namespace, job, pin) (
            eks_node_labeler_pin_shortfall{SELECTOR}
            and on (instance) eks_node_labeler_leader{SELECTOR} == 1
          ) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Too few eligible nodes hold the label {{ $labels.pin }}.

      - alert: EksNodeLabelerConfigInvalid
        expr: max by (namespace, job) (eks_node_labeler_config_errors{SELECTOR}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The config was refused, has typos or was lost. New nodes may stay gated, and a pod that restarts may not come back.

      - alert: EksNodeLabelerNodesFailing
        expr: |-
          max by (namespace, job, state) (
            eks_node_labeler_nodes{SELECTOR, state=~"failing|waiting"}
            and on (instance) eks_node_labeler_leader{SELECTOR} == 1
          ) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Some nodes have been {{ $labels.state }} for 15 minutes.

      - alert: EksNodeLabelerKubernetesStale
        expr: time() - eks_node_labeler_last_sync_timestamp_seconds{SELECTOR, source="kubernetes"} > 900
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A replica has not heard from the API server for 15 minutes.

      - alert: EksNodeLabelerAwsFailing
        expr: |-
          sum by (namespace, job, action) (
            rate(eks_node_labeler_api_calls_total{SELECTOR, service!="kubernetes", outcome=~"error|throttled"}[10m])
          )
          / sum by (namespace, job, action) (rate(eks_node_labeler_api_calls_total{SELECTOR, service!="kubernetes"}[10m]))
          > 0.5
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Most {{ $labels.action }} calls fail or are throttled.

      - alert: EksNodeLabelerAccessDenied
        expr: sum by (namespace, job, service, action) (rate(eks_node_labeler_api_calls_total{SELECTOR, outcome="denied"}[10m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The controller lacks the right to {{ $labels.action }} on {{ $labels.service }}.

      - alert: EksNodeLabelerTagWritesFailing
        expr: max by (namespace, job) (eks_node_labeler_ec2_tags_failing_nodes{SELECTOR}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: EC2 tags cannot be written for some nodes.

      - alert: EksNodeLabelerKeyContested
        expr: sum by (namespace, job) (rate(eks_node_labeler_conflicts_total{SELECTOR, reason="contested"}[15m])) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Another writer keeps reverting a key that the config sets.

      - alert: EksNodeLabelerWebhookDegraded
        expr: |-
          sum by (namespace, job) (rate(eks_node_labeler_admissions_total{SELECTOR, outcome=~"deadline|overloaded|error"}[30m]))
          / sum by (namespace, job) (rate(eks_node_labeler_admissions_total{SELECTOR}[30m]))
          > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Over a tenth of new nodes register unlabelled because the webhook gives up.
