# Build and push one with make deploy.
image: berth:dev
# A part that is turned off brings no CRD and no permission.
cloneSet: true
images: true
# In-place updates of Deployments, StatefulSets and DaemonSets. Unset, this is on if both of the above are.
workloads: null
# The admission policies for workloads: auto (the version that the cluster serves, if any), v1, v1beta1 or none.
admissionPolicies: auto
# Lets workloads follow Secrets as well as ConfigMaps. The controller may then read Secrets in all namespaces.
followSecrets: false
serviceMonitor: false
controller:
  replicas: 2
  args: []
  resources: {}  # replaces the defaults
daemon:
  runtimeSocket: /run/containerd/containerd.sock
  args: []
  resources: {}
