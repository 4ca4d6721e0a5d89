{{- /* Generated from manifests/ by hack/update-chart.sh. DO NOT EDIT. */ -}}
{{- define "berth.alerts" -}}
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
  - alert: BerthWorkloadStalled
    expr: max by (namespace, kind, workload) (berth_workload_stalled) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "A Deployment, StatefulSet or DaemonSet is not progressing; see kubectl berth status."
  - alert: BerthDeploymentHeldLong
    expr: max by (namespace, deployment) (berth_deployment_held) > 0 unless on (namespace, deployment) label_replace(berth_canary_step{kind="Deployment", phase=~"Pausing|AwaitingPromotion"}, "deployment", "$1", "workload", "(.*)")
    for: 2h
    labels: {severity: warning}
    annotations:
      summary: "A Deployment has been held for hours; see kubectl berth status."
  # Berth cannot report what it holds while it is down, so this needs kube-state-metrics. A user's pause looks the same.
  - alert: BerthDownWithPausedDeployment
    expr: max by (namespace, deployment) (kube_deployment_spec_paused) > 0 and on () absent(berth_leader == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: >-
        Berth is down. If this Deployment has the annotation berth.dev/held, release it with
        kubectl rollout resume deployment/{{ "{{" }} $labels.deployment }} --namespace {{ "{{" }} $labels.namespace }}
  - alert: BerthCanaryFailed
    expr: max by (namespace, kind, workload) (berth_canary_step{phase=~"Failed|RolledBack"}) > 0
    labels: {severity: warning}
    annotations:
      summary: "A canary step has failed; see kubectl berth status."
  - alert: BerthCanaryInconclusive
    expr: max by (namespace, kind, workload) (berth_canary_step{phase="Inconclusive"}) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "A check has no value, and holds its rollout; see kubectl berth status."
  - alert: BerthCanaryBypassed
    expr: sum by (job) (increase(berth_canary_outcomes_total{phase="Bypassed"}[30m])) > 0
    labels: {severity: warning}
    annotations:
      summary: "A workload has rolled out without its steps; see the events with the reason StepsBypassed."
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
  # This covers jobs of any kind. A mistyped tag is its author's problem, and is left out.
  - alert: BerthDaemonsCannotPull
    expr: sum by (reason) (increase(berth_image_pull_failures_total{reason!="NotFound"}[10m])) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: "Pulls keep failing; see kubectl berth images --all-namespaces --missing."
{{- end -}}
