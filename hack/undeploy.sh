#!/usr/bin/env bash
# Usage: undeploy.sh KUSTOMIZATION CONTROLLER_BINARY
# Removes Berth from kubectl's current context, and releases what it held. It can be run again after a failure.
set -euo pipefail
kustomization=$1
controller=$2

# The CRDs and the policy that guards them lack this label, so they and all workloads stay.
ours=app.kubernetes.io/name=berth

kinds=$(kubectl api-resources --api-group=admissionregistration.k8s.io -o name)
if [[ $kinds == *mutatingadmissionpolicies* ]]; then
  kubectl delete mutatingadmissionpolicybindings,mutatingadmissionpolicies -l "$ours"
  kubectl delete validatingadmissionpolicybindings,validatingadmissionpolicies berth-pending-hold --ignore-not-found
fi
# This waits for the namespace to go, and so for the controller to stop.
kubectl delete -k "$kustomization" -l "$ours" --ignore-not-found
kubectl delete clusterrolebinding,clusterrole berth-follow-secrets --ignore-not-found
"$controller" --release-workloads
