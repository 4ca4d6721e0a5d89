apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-controller
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: controller}
  template:
    metadata:
      labels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: controller}
    spec:
      serviceAccountName: berth-controller
      priorityClassName: berth-controller
      nodeSelector: {kubernetes.io/os: linux}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: controller}
      containers:
      - name: controller
        image: berth:dev
        command: [/controller]
        args: ["--controllers=*,workload"]
        ports:
        - {name: metrics, containerPort: 8080}
        - {name: health, containerPort: 8081}
        startupProbe: {httpGet: {path: /healthz, port: health}, periodSeconds: 1, failureThreshold: 60}
        livenessProbe: {httpGet: {path: /healthz, port: health}, timeoutSeconds: 5}
        readinessProbe: {httpGet: {path: /readyz, port: health}, periodSeconds: 2, timeoutSeconds: 2}
        resources:
          requests: {cpu: 100m, memory: 128Mi}
          limits: {memory: 2Gi}
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
