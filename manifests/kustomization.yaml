apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- crds
- parts/controller
- parts/cloneset
- parts/workloads
- parts/rollouts
- parts/images
- parts/combined
