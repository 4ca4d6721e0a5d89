apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth-controller
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: controller}
---
apiVersion: v1
kind: Service
metadata:
  name: berth-controller
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: berth, app.kubernetes.io/component: controller}
  ports:
  - {name: metrics, port: 8080, targetPort: metrics}
