#!/usr/bin/env bash
# Says what stands in the way of replacing OpenKruise with Berth in kubectl's current context. It only reads, and exits
# with 1 if there is an obstacle. See docs/migrating.md.
set -euo pipefail

obstacles=0
obstacle() {
  echo "STOP: $*"
  obstacles=$((obstacles + 1))
}

# Each line has a CRD's name, the Helm release that owns it or <none>, and its stored versions.
crds=$(kubectl get crds --no-headers -o custom-columns=\
'NAME:.metadata.name,RELEASE:.metadata.annotations.meta\.helm\.sh/release-name,STORED:.status.storedVersions')

releases=
while read -r crd release stored; do
  case $crd in
  clonesets.apps.kruise.io)
    if [[ $stored != "[v1alpha1]" ]]; then
      obstacle "$crd stores $stored, and Berth serves only v1alpha1"
    fi
    ;;
  imagepulljobs.apps.kruise.io | imagelistpulljobs.apps.kruise.io | nodeimages.apps.kruise.io) ;;
  # OpenKruise makes one for each node, whether or not any PodProbeMarker needs it.
  nodepodprobes.apps.kruise.io) ;;
  *.apps.kruise.io | *.policy.kruise.io)
    count=$(kubectl get "$crd" --all-namespaces -o name | wc -l)
    if ((count > 0)); then
      obstacle "$((count)) of $crd exist, and nothing would act on them"
    fi
    ;;
  *) continue ;;
  esac
  if [[ $release != "<none>" ]]; then
    releases=$release
  fi
done <<<"$crds"

if [[ -n $releases ]]; then
  echo "NOTE: the Helm release $releases owns OpenKruise's CRDs; see docs/migrating.md before you touch it"
fi
if ((obstacles > 0)); then
  exit 1
fi
echo "Berth serves all of OpenKruise's kinds that are in use."
