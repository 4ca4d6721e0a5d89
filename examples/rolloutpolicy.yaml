apiVersion: berth.dev/v1alpha1
kind: RolloutPolicy
metadata:
  name: careful
spec:
  steps:
  - {pods: 1, pause: 5s}  # minutes, in production
  - {pods: 50%, manual: true}
  checks:
  - name: errors
    prometheus:
      # A few lucky requests prove nothing. With five or fewer this gives no data, which holds the rollout.
      query: |
        sum(increase(http_errors_total{namespace="${namespace}", pod=~"${canaryPods}"}[${elapsed}]))
        / (sum(increase(http_requests_total{namespace="${namespace}", pod=~"${canaryPods}"}[${elapsed}])) > 5)
      max: "0.01"
      interval: 3s
      failureLimit: 1
  onFailure: Rollback
