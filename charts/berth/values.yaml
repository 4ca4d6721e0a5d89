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
  # The CRI socket on the host. If empty, the daemon looks for it under the host's /run, and where MicroK8s has it.
  runtimeSocket: ""
  # The kubelet's flags --image-credential-provider-config (a file or a folder) and --image-credential-provider-bin-dir.
  credentialProviders:
    config: ""
    binDir: ""
    # Further files of the host that a provider reads. Each is mounted at its own path.
    hostFiles: []
  # The host's file of certificate authorities, for those providers.
  caBundle: ""
  hostNetwork: false
  args: []
  resources: {}
