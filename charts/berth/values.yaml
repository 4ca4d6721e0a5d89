# Build and push one with make deploy.
image: berth:dev
# Either can be turned off, and then brings no CRD and no permission.
cloneSet: true
images: true
serviceMonitor: false
controller:
  replicas: 2
  args: []
  resources: {}  # replaces the defaults
daemon:
  runtimeSocket: /run/containerd/containerd.sock
  args: []
  resources: {}
