apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- account.yaml
- rbac.yaml
- priority.yaml
- own-node.yaml
- startup-taint.yaml
- daemonset.yaml
- service.yaml
