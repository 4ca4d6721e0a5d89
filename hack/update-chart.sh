#!/usr/bin/env bash
# Writes the chart's templates for the objects that take no value but the namespace: CRDs, roles, policies and alerts.
# A chart must hold all its files, and these have their source in manifests/.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/../manifests"

out=../charts/berth/templates/generated
rm -rf $out
mkdir -p $out
notice='{{- /* Generated from manifests/ by hack/update-chart.sh. DO NOT EDIT. */ -}}'

# template NAME CONDITION FILE... writes a template that holds the files' objects if the condition is true.
template() {
  local name=$1 condition=$2 file
  shift 2
  {
    echo "$notice"
    echo "{{- if $condition }}"
    for file in "$@"; do
      echo ---
      sed -e '1{/^---$/d;}' \
        -e 's/namespace: berth-system/namespace: {{ quote .Release.Namespace }}/' \
        -e 's/berth-system/{{ .Release.Namespace }}/' "$file"
    done
    echo '{{- end }}'
  } >"$out/$name.yaml"
}

workloads='(include "berth.workloads" .)'
updates_pods='(include "berth.updatesPods" .)'

template controller true parts/controller/{rbac,service}.yaml
template controller-priority 'kindIs "invalid" .Values.controller.priorityClassName' parts/controller/priority.yaml
template flowschema 'dig "enabled" true (.Values.flowSchema | default dict)' parts/controller/flowschema.yaml
template keep-crds 'or .Values.cloneSet .Values.images' parts/controller/keep-crds.yaml

template cloneset .Values.cloneSet parts/cloneset/rbac.yaml
template cloneset-crd .Values.cloneSet crds/*_clonesets.yaml

template images .Values.images parts/images/{rbac,own-node,startup-taint,service}.yaml
template image-crds .Values.images crds/*image*.yaml
template daemon-namespace 'and .Values.images (include "berth.createsDaemonNamespace" .)' parts/images/namespace.yaml
template daemon-priority 'and .Values.images (kindIs "invalid" .Values.daemon.priorityClassName)' \
  parts/images/priority.yaml

template workloads "$workloads" parts/workloads/rbac.yaml
template workloads-pull "and $workloads (not .Values.images)" parts/workloads-pull/rbac.yaml
template rollouts "$updates_pods" parts/rollouts/rbac.yaml
template rollout-crds "$updates_pods" crds/berth.dev_*.yaml
template combined "and $updates_pods .Values.images" parts/combined/rbac.yaml
template follow-secrets "and $updates_pods .Values.followSecrets" parts/follow-secrets/rbac.yaml

# The line before a mutating policy's kind is its API version, which depends on the cluster.
template admission 'include "berth.policyVersion" .' admission/v1/{pending-hold,deployment-hold,gate-condition,readiness-gate}.yaml
policies=$(sed -e '/^apiVersion:/{N;s|/v1\(\nkind: Mutating\)|/{{ include "berth.policyVersion" . }}\1|;}' $out/admission.yaml)
echo "$policies" >$out/admission.yaml

# The alerts have templates of their own, which Helm must leave to Prometheus.
{
  echo "$notice"
  echo '{{- define "berth.alerts" -}}'
  sed -e 's/{{/{{ "{{" }}/g' monitoring/alerts.yaml
  echo '{{- end -}}'
} >$out/_alerts.tpl
