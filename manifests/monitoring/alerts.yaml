groups:
- name: berth
  rules:
  - alert: BerthHasNoLeader
    expr: absent(berth_leader == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: "No Berth controller is acting: rollouts stand and lost pods are not replaced."
  - alert: BerthCacheNotSynced
    expr: min by (kind) (berth_cache_synced) == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: "The leader cannot list a kind, and no controller starts until it can; see the log."
  - alert: BerthCacheFallsBehind
    expr: sum by (job) (rate(berth_cache_errors_total[3m])) > 0
    for: 10m
    labels: {severity: critical}
    annotations:
      summary: "A cache keeps failing to list or watch, so Berth misses changes; see the log."
  - alert: BerthSyncsFail
    expr: sum by (controller) (rate(berth_reconcile_errors_total[5m])) > 0.1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "Syncs keep failing; see the log."
  - alert: BerthRolloutStalled
    expr: max by (namespace, cloneset) (berth_cloneset_stalled) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "A CloneSet is not progressing; see kubectl berth status."
  - alert: BerthRuntimeUnreachable
    expr: berth_runtime_up == 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "A daemon cannot reach its container runtime; see kubectl get nodeimages -o wide."
  # A node that is being tried again does not count as failed for a moment, hence the window.
  - alert: BerthImagePullsFail
    expr: max by (namespace, imagepulljob) (max_over_time(berth_imagepulljob_failed_nodes[12m]) and berth_imagepulljob_failed_nodes) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "An ImagePullJob cannot keep its image on some nodes; see its status.errors."
