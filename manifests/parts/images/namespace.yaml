# OpenKruise's objects and the user's pull secrets may be in here too. So it lacks the label by which make undeploy
# selects.
apiVersion: v1
kind: Namespace
metadata:
  name: kruise-daemon-config
  labels:
    # The daemon mounts folders of the host, which only this level allows.
    pod-security.kubernetes.io/enforce: privileged
