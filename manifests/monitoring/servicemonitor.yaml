# Needs the Prometheus Operator.
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: berth
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
spec:
  namespaceSelector:
    matchNames: [berth-system, kruise-daemon-config]
  selector:
    matchLabels: {app.kubernetes.io/name: berth}
  endpoints:
  - port: metrics
    honorLabels: true  # keeps the namespace of a workload
