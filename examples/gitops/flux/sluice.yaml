# Put in your own repository and registry.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: sluice, namespace: flux-system}
spec:
  interval: 10m
  url: https://git.example.com/platform/sluice.git
  ref: {branch: main}
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: sluice, namespace: flux-system}
spec:
  interval: 30m
  releaseName: sluice
  targetNamespace: sluice-system
  install: {createNamespace: true}
  chart:
    spec:
      chart: charts/sluice
      sourceRef: {kind: GitRepository, name: sluice}
  values:
    image: {repository: your-repository/sluice}
    replicas: 2
---
# It fails until the release has installed the CRDs, and is then retried.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: erp-flows, namespace: flux-system}
spec:
  interval: 10m
  retryInterval: 1m
  sourceRef: {kind: GitRepository, name: sluice}
  path: examples/gitops/kustomize
  prune: true
  wait: true
  timeout: 1h # a flow is Ready once its tables are loaded
