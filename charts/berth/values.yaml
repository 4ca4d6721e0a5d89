# values.schema.json refuses any value that is not described here.

# No image is published: build and push one with make push. A whole reference works too: "image: example/berth:1".
image:
  repository: berth
  # If empty, the chart's appVersion.
  tag: ""
  digest: ""
  pullPolicy: ""
# Such as [{name: login}]. Each Secret must be in the release's namespace and in the daemon's, kruise-daemon-config.
imagePullSecrets: []

# A part that is turned off brings no CRD and no permission.
cloneSet: true
images: true
# In-place updates of Deployments, StatefulSets and DaemonSets. Unset, this is on if both of the above are.
workloads: null
# The admission policies for workloads: auto (the version that the cluster serves, if any), v1, v1beta1 or none.
admissionPolicies: auto
# Lets workloads follow Secrets as well as ConfigMaps. The controller may then read Secrets in all namespaces.
followSecrets: false

# Keeps the renewals of the controller's lease from queueing behind its other writes.
flowSchema:
  enabled: true

# These two need the Prometheus Operator. "serviceMonitor: true" works too.
serviceMonitor:
  enabled: false
  labels: {}
  interval: ""
prometheusRule:
  enabled: false
  labels: {}

# The Job that releases workloads at an uninstall runs as the controller does.
controller:
  replicas: 2
  args: []
  # Replaces the defaults.
  resources: {}

  # Unset, the chart makes a PriorityClass that preempts nothing. "" means none.
  priorityClassName: null
  # Added to kubernetes.io/os: linux.
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Unset, the pods are spread over nodes where that is possible.
  topologySpreadConstraints: null

  # Each field replaces that of the defaults, which meet restricted Pod Security. Set a field to null to remove it.
  podSecurityContext: {}
  securityContext: {}

  labels: {}
  annotations: {}
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  env: []
  volumes: []
  volumeMounts: []

daemon:
  args: []
  resources: {}
  # Unset, the chart makes the namespace kruise-daemon-config unless someone else has. An uninstall deletes it only if
  # the chart made it.
  createNamespace: null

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

  priorityClassName: null
  nodeSelector: {}
  # Unset, the daemon tolerates every taint.
  tolerations: null
  affinity: {}

  # The daemon runs as root, who owns the runtime's socket.
  podSecurityContext: {}
  securityContext: {}

  labels: {}
  annotations: {}
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  env: []
  volumes: []
  volumeMounts: []
