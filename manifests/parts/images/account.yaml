apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-daemon
  namespace: kruise-daemon-config
  labels:
    app.kubernetes.io/name: berth
