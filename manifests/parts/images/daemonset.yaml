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
      priorityClassName: berth-daemon
      nodeSelector: {kubernetes.io/os: linux}
      tolerations:
      - operator: Exists
      # The socket belongs to root.
      securityContext: {runAsUser: 0, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: daemon
        image: berth:dev
        command: [/daemon]
        args: [--restart-containers=true]
        env:
        - name: NODE_NAME
          valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
        ports:
        - {name: metrics, containerPort: 10221}
        - {name: health, containerPort: 10222}
        livenessProbe: {httpGet: {path: /healthz, port: health}, initialDelaySeconds: 10, periodSeconds: 5, timeoutSeconds: 5}
        readinessProbe: {httpGet: {path: /readyz, port: health}, periodSeconds: 2, timeoutSeconds: 2}
        resources:
          requests: {cpu: 10m, memory: 32Mi}
          limits: {memory: 256Mi}
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
        volumeMounts:
        - {name: run, mountPath: /hostvarrun, readOnly: true}
        - {name: microk8s, mountPath: /var/snap/microk8s/common/run, readOnly: true}
      # The daemon looks for the runtime's socket in these.
      volumes:
      - name: run
        hostPath: {path: /run, type: Directory}
      - name: microk8s
        hostPath: {path: /var/snap/microk8s/common/run, type: DirectoryOrCreate}
