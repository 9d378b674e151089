# Merge into Argo CD's own ConfigMap: kubectl -n argocd patch configmap argocd-cm --patch-file health.yaml
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cm, namespace: argocd}
data:
  resource.customizations: |
    "sluice.dev/*":
      health.lua: |
        local health = {status = "Progressing", message = "Waiting for the operator"}
        if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
          return health
        end
        for _, condition in ipairs(obj.status.conditions or {}) do
          if condition.type == "Stalled" and condition.status == "True" then
            return {status = "Degraded", message = condition.message}
          end
          if condition.type == "Ready" then
            health.message = condition.message
            if condition.reason == "Suspended" then
              health.status = "Suspended"
            elseif condition.status == "True" or condition.reason == "NotInUse" then
              health.status = "Healthy"
            end
          end
        end
        return health
