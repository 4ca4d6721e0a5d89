# promtool test rules
rule_files: [../../../manifests/monitoring/alerts.yaml]
tests:
- interval: 1m
  input_series: [{series: 'berth_leader', values: '0x20'}]
  alert_rule_test:
  - {eval_time: 2m, alertname: BerthHasNoLeader}
  - eval_time: 19m
    alertname: BerthHasNoLeader
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations: {summary: "No Berth controller is acting: rollouts stand and lost pods are not replaced."}
- interval: 1m
  input_series: [{series: 'berth_leader', values: '1x20'}]
  alert_rule_test: [{eval_time: 19m, alertname: BerthHasNoLeader}]
- interval: 1m
  input_series: [{series: 'berth_reconcile_errors_total{controller="cloneset"}', values: '0+60x20'}]
  alert_rule_test:
  - {eval_time: 2m, alertname: BerthSyncsFail}
  - eval_time: 19m
    alertname: BerthSyncsFail
    exp_alerts:
    - exp_labels: {severity: warning, controller: cloneset}
      exp_annotations: {summary: "Syncs keep failing; see the log."}
- interval: 1m
  input_series: [{series: 'berth_reconcile_errors_total{controller="cloneset"}', values: '7x20'}]
  alert_rule_test: [{eval_time: 19m, alertname: BerthSyncsFail}]
- interval: 1m
  input_series: [{series: 'berth_cloneset_stalled{namespace="a",cloneset="web",reason="PodStalled"}', values: '1x20'}]
  alert_rule_test:
  - {eval_time: 2m, alertname: BerthRolloutStalled}
  - eval_time: 19m
    alertname: BerthRolloutStalled
    exp_alerts:
    - exp_labels: {severity: warning, namespace: a, cloneset: web}
      exp_annotations: {summary: "A CloneSet is not progressing; see kubectl berth status."}
- interval: 1m
  input_series: [{series: 'berth_cloneset_stalled{namespace="a",cloneset="web",reason="PodStalled"}', values: '1x5 stale'}]
  alert_rule_test: [{eval_time: 19m, alertname: BerthRolloutStalled}]
- interval: 1m
  input_series: [{series: 'berth_runtime_up', values: '0x20'}]
  alert_rule_test:
  - {eval_time: 2m, alertname: BerthRuntimeUnreachable}
  - eval_time: 19m
    alertname: BerthRuntimeUnreachable
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: "A daemon cannot reach its container runtime; see kubectl get nodeimages -o wide."}
- interval: 1m
  input_series: [{series: 'berth_runtime_up', values: '1x20'}]
  alert_rule_test: [{eval_time: 19m, alertname: BerthRuntimeUnreachable}]
- name: a cache that never fills
  interval: 1m
  input_series:
  - {series: 'berth_cache_synced{kind="ImagePullJob"}', values: '0x20'}
  - {series: 'berth_cache_synced{kind="Pod"}', values: '0x2 1x18'}
  alert_rule_test:
  - {eval_time: 2m, alertname: BerthCacheNotSynced}
  - eval_time: 6m
    alertname: BerthCacheNotSynced
    exp_alerts:
    - exp_labels: {severity: critical, kind: ImagePullJob}
      exp_annotations: {summary: "The leader cannot list a kind, and no controller starts until it can; see the log."}
- name: a cache that fails once a minute, and one that failed while the API server restarted
  interval: 1m
  input_series:
  - {series: 'berth_cache_errors_total{job="berth-controller"}', values: '0+1x20'}
  - {series: 'berth_cache_errors_total{job="berth-daemon"}', values: '0 10 20 30x17'}
  alert_rule_test:
  - {eval_time: 5m, alertname: BerthCacheFallsBehind}
  - eval_time: 12m
    alertname: BerthCacheFallsBehind
    exp_alerts:
    - exp_labels: {severity: critical, job: berth-controller}
      exp_annotations: {summary: "A cache keeps failing to list or watch, so Berth misses changes; see the log."}
- name: a job whose nodes fail again after a retry
  interval: 1m
  input_series: [{series: 'berth_imagepulljob_failed_nodes{namespace="a",imagepulljob="warm"}', values: '2x8 0 2x11'}]
  alert_rule_test:
  - {eval_time: 2m, alertname: BerthImagePullsFail}
  - eval_time: 19m
    alertname: BerthImagePullsFail
    exp_alerts:
    - exp_labels: {severity: warning, namespace: a, imagepulljob: warm}
      exp_annotations: {summary: "An ImagePullJob cannot keep its image on some nodes; see its status.errors."}
- name: a failing job that is deleted
  interval: 1m
  input_series: [{series: 'berth_imagepulljob_failed_nodes{namespace="a",imagepulljob="warm"}', values: '2x10 stale'}]
  alert_rule_test: [{eval_time: 19m, alertname: BerthImagePullsFail}]
- name: a Deployment that is held on a missing image
  interval: 5m
  input_series:
  - {series: 'berth_workload_stalled{namespace="a",kind="Deployment",workload="web",reason="ImageNotFound"}', values: '1x30'}
  - {series: 'berth_deployment_held{namespace="a",deployment="web"}', values: '1x30'}
  alert_rule_test:
  - {eval_time: 10m, alertname: BerthWorkloadStalled}
  - eval_time: 20m
    alertname: BerthWorkloadStalled
    exp_alerts:
    - exp_labels: {severity: warning, namespace: a, kind: Deployment, workload: web}
      exp_annotations: {summary: "A Deployment, StatefulSet or DaemonSet is not progressing; see kubectl berth status."}
  - {eval_time: 1h, alertname: BerthDeploymentHeldLong}
  - eval_time: 125m
    alertname: BerthDeploymentHeldLong
    exp_alerts:
    - exp_labels: {severity: warning, namespace: a, deployment: web}
      exp_annotations: {summary: "A Deployment has been held for hours; see kubectl berth status."}
- name: a paused Deployment, before and after Berth goes down
  interval: 1m
  input_series:
  - {series: 'berth_leader', values: '1x10 stale'}
  - {series: 'kube_deployment_spec_paused{namespace="a",deployment="web"}', values: '1x20'}
  - {series: 'kube_deployment_spec_paused{namespace="a",deployment="api"}', values: '0x20'}
  alert_rule_test:
  - {eval_time: 10m, alertname: BerthDownWithPausedDeployment}
  - eval_time: 19m
    alertname: BerthDownWithPausedDeployment
    exp_alerts:
    - exp_labels: {severity: critical, namespace: a, deployment: web}
      exp_annotations:
        summary: >-
          Berth is down. If this Deployment has the annotation berth.dev/held, release it with
          kubectl rollout resume deployment/web --namespace a
- interval: 1m
  input_series:
  - {series: 'berth_canary_step{namespace="a",kind="CloneSet",workload="failed",phase="RolledBack"}', values: '1x20'}
  - {series: 'berth_canary_step{namespace="a",kind="CloneSet",workload="blind",phase="Inconclusive"}', values: '1x20'}
  - {series: 'berth_canary_step{namespace="a",kind="CloneSet",workload="aborted",phase="Aborted"}', values: '1x20'}
  - {series: 'berth_canary_outcomes_total{job="berth",phase="Bypassed"}', values: '0x10 1x10'}
  alert_rule_test:
  - eval_time: 1m
    alertname: BerthCanaryFailed
    exp_alerts:
    - exp_labels: {severity: warning, namespace: a, kind: CloneSet, workload: failed}
      exp_annotations: {summary: "A canary step has failed; see kubectl berth status."}
  - {eval_time: 5m, alertname: BerthCanaryInconclusive}
  - eval_time: 19m
    alertname: BerthCanaryInconclusive
    exp_alerts:
    - exp_labels: {severity: warning, namespace: a, kind: CloneSet, workload: blind}
      exp_annotations: {summary: "A check has no value, and holds its rollout; see kubectl berth status."}
  - {eval_time: 5m, alertname: BerthCanaryBypassed}
  - eval_time: 19m
    alertname: BerthCanaryBypassed
    exp_alerts:
    - exp_labels: {severity: warning, job: berth}
      exp_annotations: {summary: "A workload has rolled out without its steps; see the events with the reason StepsBypassed."}
- interval: 1m
  input_series:
  - {series: 'berth_deployment_held{namespace="a",deployment="web"}', values: '1x130'}
  - {series: 'berth_canary_step{namespace="a",kind="Deployment",workload="web",phase="AwaitingPromotion"}', values: '1x130'}
  alert_rule_test: [{eval_time: 125m, alertname: BerthDeploymentHeldLong}]
- interval: 1m
  input_series:
  - {series: 'berth_image_pull_failures_total{reason="Throttled"}', values: '0+1x40'}
  - {series: 'berth_image_pull_failures_total{reason="NotFound"}', values: '0+1x40'}
  - {series: 'berth_image_pull_failures_total{reason="Denied"}', values: '0 1 2x38'}
  alert_rule_test:
  - {eval_time: 20m, alertname: BerthDaemonsCannotPull}
  - eval_time: 39m
    alertname: BerthDaemonsCannotPull
    exp_alerts:
    - exp_labels: {severity: warning, reason: Throttled}
      exp_annotations: {summary: "Pulls keep failing; see kubectl berth images --all-namespaces --missing."}
