# Put in your own repository and registry.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: sluice, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/sluice.git
    targetRevision: main
    path: charts/sluice
    helm:
      valuesObject:
        image: {repository: your-repository/sluice}
        replicas: 2
  destination: {server: https://kubernetes.default.svc, namespace: sluice-system}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: erp-flows, namespace: argocd}
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/sluice.git
    targetRevision: main
    path: examples/gitops/kustomize
  destination: {server: https://kubernetes.default.svc, namespace: erp}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    # In the foreground, a publisher's pods would go before its flows have delivered.
    syncOptions: [SkipDryRunOnMissingResource=true, PrunePropagationPolicy=background]
    retry: {limit: 10}
