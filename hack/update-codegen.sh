#!/usr/bin/env bash
# Regenerates the deepcopy functions, pkg/client and manifests/crds from pkg/apis, and then the chart's copies.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export CGO_ENABLED=0
module=github.com/berth-project/berth
tools=${BERTH_CACHE:-$PWD/.cache}/generators
mkdir -p "$tools"
go -C hack/tools build -o "$tools/" ./crdpolish sigs.k8s.io/controller-tools/cmd/controller-gen \
  k8s.io/code-generator/cmd/{deepcopy,applyconfiguration,client,lister,informer}-gen

rm -rf pkg/client manifests/crds pkg/apis/*/*/zz_generated.*

core=k8s.io/api/core/v1
core_apply=k8s.io/client-go/applyconfigurations/core/v1

# generate_client GROUP DIR writes the clientset, listers and informers of pkg/apis/GROUP.
generate_client() {
  local version=$1/v1alpha1 client=$2
  local api=$module/pkg/apis/$version
  generate() {
    local generator=$1 dir=$client/$2
    shift 2
    "$tools/$generator" --output-dir "$dir" --output-pkg "$module/$dir" "$@"
  }
  "$tools/deepcopy-gen" --output-file zz_generated.deepcopy.go "$api"
  generate applyconfiguration-gen applyconfiguration "$api" \
    --external-applyconfigurations "$core.PodTemplateSpec:$core_apply,$core.PersistentVolumeClaim:$core_apply,$core.ObjectReference:$core_apply"
  generate client-gen clientset --clientset-name versioned --input-base "$module/pkg/apis" --input "$version" \
    --apply-configuration-package "$module/$client/applyconfiguration"
  generate lister-gen listers "$api"
  generate informer-gen informers "$api" \
    --versioned-clientset-package "$module/$client/clientset/versioned" \
    --listers-package "$module/$client/listers"
}
# Each group has a clientset of its own: one more method in a released interface would break whoever implements it.
generate_client apps pkg/client
generate_client berth pkg/client/rollouts

"$tools/controller-gen" crd:generateEmbeddedObjectMeta=true paths=./pkg/apis/... output:crd:dir=manifests/crds
"$tools/crdpolish" manifests/crds/*.yaml
# kustomize reads this name, and kubectl apply -f passes over it.
(cd manifests/crds && { echo 'resources:'; printf -- '- %s\n' *.yaml; } >Kustomization)

hack/update-chart.sh
