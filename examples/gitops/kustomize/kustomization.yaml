# A production overlay on the cluster example: three pods on a shared store, and the usual batching.
# It needs one more labelled Secret: state, with the URL of a database for the store under `url`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: erp
resources:
  - ../../cluster
patches:
  - target: {kind: DataPublisher, name: main}
    patch: |-
      - {op: replace, path: /spec/microBatching/maxDelay, value: 10m}
      - {op: add, path: /spec/replicas, value: 3}
      - {op: add, path: /spec/state, value: {postgres: {urlSecretRef: {name: state, key: url}}}}
