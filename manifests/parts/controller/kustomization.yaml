apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- account.yaml
- rbac.yaml
- priority.yaml
- flowschema.yaml
- deployment.yaml
- service.yaml
- keep-crds.yaml
