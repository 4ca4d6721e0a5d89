apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-controller
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
