# Health checks for Argo CD; see docs/gitops.md. A check replaces Argo CD's own for the whole kind, so those of the
# built-in kinds also judge workloads that have not opted in.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.apps_Deployment: |
    local annotations = obj.metadata.annotations or {}
    local status = obj.status or {}
    local held = obj.spec.paused and annotations["berth.dev/held"] == "true"
    if (obj.spec.paused and not held) or (held and annotations["berth.dev/paused"] == "true") then
      return {status = "Suspended", message = "The rollout is paused"}
    end
    if held then
      return {status = "Progressing", message = "Berth holds the Deployment; see its RolloutState"}
    end
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the controller"}
    end
    for _, condition in ipairs(status.conditions or {}) do
      if condition.reason == "ProgressDeadlineExceeded" then
        return {status = "Degraded", message = condition.message}
      end
    end
    local updated = status.updatedReplicas or 0
    if updated < obj.spec.replicas or updated < (status.replicas or 0) or (status.availableReplicas or 0) < updated then
      return {status = "Progressing", message = "Not all pods are updated and available"}
    end
    return {status = "Healthy"}
  resource.customizations.health.apps_StatefulSet: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the controller"}
    end
    local strategy = obj.spec.updateStrategy
    local due = obj.spec.replicas - ((strategy.rollingUpdate or {}).partition or 0)
    if strategy.type == "OnDelete" and obj.spec.template.metadata.labels["berth.dev/in-place"] ~= "true" then
      due = 0
    end
    if (status.updatedReplicas or 0) >= due and (status.availableReplicas or 0) >= obj.spec.replicas then
      return {status = "Healthy"}
    end
    if (obj.metadata.annotations or {})["berth.dev/paused"] == "true" then
      return {status = "Suspended", message = "The rollout is paused"}
    end
    return {status = "Progressing", message = "Not all pods are updated and available"}
  resource.customizations.health.apps_DaemonSet: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Waiting for the controller"}
    end
    if obj.spec.updateStrategy.type == "OnDelete" and obj.spec.template.metadata.labels["berth.dev/in-place"] ~= "true" then
      return {status = "Healthy"}
    end
    local due = status.desiredNumberScheduled
    if (status.updatedNumberScheduled or 0) >= due and (status.numberAvailable or 0) >= due then
      return {status = "Healthy"}
    end
    if (obj.metadata.annotations or {})["berth.dev/paused"] == "true" then
      return {status = "Suspended", message = "The rollout is paused"}
    end
    return {status = "Progressing", message = "Not all pods are updated and available"}
  resource.customizations.health.berth.dev_RolloutState: &conditions |
    local conditions = {}
    for _, condition in ipairs((obj.status or {}).conditions or {}) do
      conditions[condition.type] = condition
    end
    local progress = conditions.Progressing
    if progress == nil or (obj.kind == "CloneSet" and obj.status.observedGeneration ~= obj.metadata.generation) then
      return {status = "Progressing", message = "Waiting for the controller"}
    end
    local health = {status = "Progressing", message = progress.message}
    if conditions.Stalled ~= nil then
      health.status = "Degraded"
    elseif progress.reason == "Paused" or progress.reason == "CloneSetPaused" or progress.reason == "AwaitingPromotion" then
      health.status = "Suspended"
    elseif conditions.Reconciling == nil then
      health.status = "Healthy"
    end
    return health
  resource.customizations.health.apps.kruise.io_CloneSet: *conditions
