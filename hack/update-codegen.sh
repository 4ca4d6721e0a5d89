#!/usr/bin/env bash
# Regenerates the deepcopy functions, pkg/client and manifests/crds from pkg/apis.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export CGO_ENABLED=0
module=github.com/berth-project/berth
tools=${BERTH_CACHE:-$PWD/.cache}/generators
mkdir -p "$tools"
go -C hack/tools build -o "$tools/" ./crdpolish sigs.k8s.io/controller-tools/cmd/controller-gen \
  k8s.io/code-generator/cmd/{deepcopy,applyconfiguration,client,lister,informer}-gen

apis=()
inputs=()
for dir in pkg/apis/*/v*; do
  apis+=("$module/$dir")
  inputs+=(--input "${dir#pkg/apis/}")
done

rm -rf pkg/client manifests/crds pkg/apis/*/*/zz_generated.*

"$tools/deepcopy-gen" --output-file zz_generated.deepcopy.go "${apis[@]}"

generate() {
  local generator=$1 dir=pkg/client/$2
  shift 2
  "$tools/$generator" --output-dir "$dir" --output-pkg "$module/$dir" "$@"
}
core=k8s.io/api/core/v1
core_apply=k8s.io/client-go/applyconfigurations/core/v1
generate applyconfiguration-gen applyconfiguration "${apis[@]}" \
  --external-applyconfigurations "$core.PodTemplateSpec:$core_apply,$core.PersistentVolumeClaim:$core_apply,$core.ObjectReference:$core_apply"
generate client-gen clientset --clientset-name versioned --input-base "$module/pkg/apis" "${inputs[@]}" \
  --apply-configuration-package "$module/pkg/client/applyconfiguration"
generate lister-gen listers "${apis[@]}"
generate informer-gen informers "${apis[@]}" \
  --versioned-clientset-package "$module/pkg/client/clientset/versioned" \
  --listers-package "$module/pkg/client/listers"

"$tools/controller-gen" crd:generateEmbeddedObjectMeta=true paths=./pkg/apis/... output:crd:dir=manifests/crds
"$tools/crdpolish" manifests/crds/*.yaml
# kustomize reads this name, and kubectl apply -f passes over it.
(cd manifests/crds && { echo 'resources:'; printf -- '- %s\n' *.yaml; } >Kustomization)
