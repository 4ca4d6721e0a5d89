apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: berth-daemon
  namespace: kruise-daemon-config
  labels:
    app.kubernetes.io/name: berth
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: daemon}
  updateStrategy: {rollingUpdate: {maxUnavailable: 10%}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: daemon}
    spec:
      serviceAccountName: berth-daemon
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
      - operator: Exists
      # The socket belongs to root.
      securityContext: {runAsUser: 0, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: daemon
        image: berth:dev
        command: [/daemon]
        args: [--runtime-endpoint=/runtime.sock, --restart-containers=true]
        env:
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        ports:
        - {name: metrics, containerPort: 10221}
        - {name: health, containerPort: 10222}
        # A restarted runtime makes a new socket, which only a restarted container has mounted.
        livenessProbe: {httpGet: {path: /readyz, port: health}, initialDelaySeconds: 10, periodSeconds: 5, timeoutSeconds: 5}
        readinessProbe: {httpGet: {path: /readyz, port: health}, periodSeconds: 2, timeoutSeconds: 2}
        resources:
          requests: {cpu: 10m, memory: 32Mi}
          limits: {memory: 256Mi}
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
        volumeMounts:
        - {name: runtime, mountPath: /runtime.sock}
      volumes:
      - name: runtime
        hostPath: {path: /run/containerd/containerd.sock, type: Socket}
---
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
