#!/usr/bin/env bash
# Usage: undeploy.sh KUSTOMIZATION CONTROLLER_BINARY
# Removes Berth from kubectl's current context, and releases what it held. It can be run again after a failure.
set -euo pipefail
kustomization=$1
controller=$2

# The CRDs, the policy that guards them and the daemon's namespace lack this label, so they and all workloads stay.
ours=app.kubernetes.io/name=berth

had_images=$(kubectl kustomize "$kustomization" | sed -n '/name: berth-images$/p')

kinds=$(kubectl api-resources --api-group=admissionregistration.k8s.io -o name)
if [[ $kinds == *mutatingadmissionpolicies* ]]; then
  kubectl delete mutatingadmissionpolicybindings,mutatingadmissionpolicies -l "$ours"
  kubectl delete validatingadmissionpolicybindings,validatingadmissionpolicies berth-pending-hold --ignore-not-found
fi
# This waits for the namespace to go, and so for the controller to stop.
kubectl delete -k "$kustomization" -l "$ours" --ignore-not-found
is_copy='@.metadata.annotations.imagepulljobs\.kruise\.io/source-key'
copies=$(kubectl get secrets --namespace kruise-daemon-config -o jsonpath="{.items[?($is_copy)].metadata.name}")
# Without Berth's image controllers, any copies are OpenKruise's.
if [[ -n $copies && -n $had_images ]]; then
  xargs kubectl delete secrets --namespace kruise-daemon-config <<<"$copies"
fi
kubectl delete clusterrolebinding,clusterrole berth-follow-secrets --ignore-not-found
"$controller" --release-workloads
