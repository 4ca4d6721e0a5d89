apiVersion: v1
kind: Service
metadata:
  name: berth-daemon
  namespace: kruise-daemon-config
  labels:
    app.kubernetes.io/name: berth
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: berth, app.kubernetes.io/component: daemon}
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
