groups:
- name: berth
  rules:
  - alert: BerthHasNoLeader
    expr: absent(berth_leader == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: "No Berth controller is acting: rollouts stand and lost pods are not replaced."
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
