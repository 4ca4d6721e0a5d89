# Gives the daemon's credential providers the host's certificate authorities. The path is that of Amazon Linux.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: DaemonSet, name: berth-daemon}
  patch: |
    - op: add
      path: /spec/template/spec/volumes/-
      value: {name: ca-bundle, hostPath: {path: /etc/pki/tls/certs/ca-bundle.crt, type: File}}
    - op: add
      path: /spec/template/spec/containers/0/volumeMounts/-
      value: {name: ca-bundle, mountPath: /etc/ssl/certs/ca-certificates.crt, readOnly: true}
