# The chart's hook for an uninstall. Once the controller and the admission policies are gone, it unpauses the Deployments
# that Berth held and opens the gates that it had closed.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-release
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-release
  labels:
    app.kubernetes.io/name: berth
rules:
- apiGroups: [apps]
  resources: [deployments]
  verbs: [list, patch]
- apiGroups: [""]
  resources: [pods]
  verbs: [get, list, patch]
- apiGroups: [""]
  resources: [pods/status, pods/resize]
  verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-release
  labels:
    app.kubernetes.io/name: berth
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-release}
subjects:
- {kind: ServiceAccount, name: berth-release, namespace: berth-system}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: berth-release
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
spec:
  template:
    metadata:
      labels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: release}
    spec:
      serviceAccountName: berth-release
      restartPolicy: Never
      nodeSelector: {kubernetes.io/os: linux}
      securityContext: {runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
      - name: release
        image: berth:dev
        command: [/controller]
        args: [--release-workloads]
        resources:
          requests: {cpu: 100m, memory: 128Mi}
          limits: {memory: 2Gi}
        securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
