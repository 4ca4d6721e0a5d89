#!/usr/bin/env bash
# Gives each CloneSet in kubectl's current context its template as its update revision spells it, with all defaults.
# To Berth that is the same template. OpenKruise compares bytes, and would otherwise replace every pod.
# Run it while Berth still runs; see docs/migrating.md.
set -euo pipefail

sets=$(kubectl get clonesets.apps.kruise.io --all-namespaces --no-headers -o custom-columns=\
'NAMESPACE:.metadata.namespace,NAME:.metadata.name,VERSION:.metadata.resourceVersion,'\
'GENERATION:.metadata.generation,SEEN:.status.observedGeneration,REVISION:.status.updateRevision,'\
'REASON:.status.conditions[?(@.type=="Progressing")].reason')

status=0
while read -r namespace name version generation seen revision reason; do
  [[ -n $name ]] || continue
  # The revision of such a set may hold an earlier template, which would take the place of the user's.
  if [[ $generation != "$seen" || $reason != CloneSetAvailable ]]; then
    echo "$namespace/$name has not finished its rollout ($reason); run this again when it has" >&2
    status=1
    continue
  fi
  data=$(kubectl get controllerrevision "$revision" --namespace "$namespace" -o jsonpath='{.data}')
  # A merge patch knows no directive, and the version keeps it from undoing an edit.
  data=${data/'"$patch":"replace",'/}
  patch="{\"metadata\":{\"resourceVersion\":\"$version\"},${data#\{}"
  kubectl patch clonesets.apps.kruise.io "$name" --namespace "$namespace" --type=merge --patch-file=/dev/stdin \
    <<<"$patch" || status=1
done <<<"$sets"
exit "$status"
