# For Kubernetes 1.36 and later.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- pending-hold.yaml
- deployment-hold.yaml
- gate-condition.yaml
- readiness-gate.yaml
