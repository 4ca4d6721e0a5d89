#!/usr/bin/env bash
# Applies the admission policies in the newest version that the cluster serves, if the workload controller is installed.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

role=$(kubectl get clusterrole berth-workloads --ignore-not-found -o name)
[[ -n $role ]] || exit 0

version=$(kubectl api-resources --api-group=admissionregistration.k8s.io |
  awk '$NF == "MutatingAdmissionPolicy" { sub(".*/", "", $(NF - 2)); print $(NF - 2) }')
case $version in
v1 | v1beta1) kubectl apply -k "manifests/admission/$version" ;;
*)
  echo "This cluster serves no MutatingAdmissionPolicy, so Deployments roll as they always did, and the pods of" \
    "StatefulSets and DaemonSets are updated without a drain. See docs/install.md." >&2
  ;;
esac
