# Gives the daemon the kubelet's credential providers. The paths on the host are those of EKS; see docs/daemon.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: DaemonSet, name: berth-daemon}
  patch: |
    - op: add
      path: /spec/template/spec/volumes/-
      value: {name: provider-config, hostPath: {path: /etc/eks/image-credential-provider/config.json}}
    - op: add
      path: /spec/template/spec/containers/0/volumeMounts/-
      value: {name: provider-config, mountPath: /providers/config, readOnly: true}
    - op: add
      path: /spec/template/spec/volumes/-
      value: {name: provider-programs, hostPath: {path: /etc/eks/image-credential-provider, type: Directory}}
    - op: add
      path: /spec/template/spec/containers/0/volumeMounts/-
      value: {name: provider-programs, mountPath: /providers/bin, readOnly: true}
    - op: add
      path: /spec/template/spec/containers/0/args/-
      value: --image-credential-provider-config=/providers/config
    - op: add
      path: /spec/template/spec/containers/0/args/-
      value: --image-credential-provider-bin-dir=/providers/bin
