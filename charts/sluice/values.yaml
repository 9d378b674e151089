# The image of the operator, the publishers and the local lake.
image:
  repository: sluice
  tag: '' # the chart's appVersion by default
  pullPolicy: IfNotPresent
# For the operator and the lake. Publishers take theirs from spec.pod.imagePullSecrets.
imagePullSecrets: []

crds:
  # They upgrade with the chart and stay after an uninstall. Turn this off for a second release in one cluster.
  install: true

# Empty for all namespaces. With a list, the operator gets rights in those alone, and they must exist.
watchNamespaces: []

# On OpenShift, pods get the user and groups that it assigns. `auto` asks the cluster; `helm template` cannot.
openShift: auto

# One leads, and the others stand by.
replicas: 1
logLevel: info
# How long a deleted flow may take to deliver what is staged and to clean up its source.
finalizerTimeout: 5m
resources:
  requests: {cpu: 50m, memory: 200Mi}
  limits: {memory: 512Mi}
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ''

# `helm uninstall` refuses while there are flows, unless it is given --no-hooks.
uninstallGuard:
  enabled: true

networkPolicy:
  enabled: false
  # Where the publishers run, if watchNamespaces is empty.
  publisherNamespaces: []
  # Who else may reach port 8080, as NetworkPolicy peers: Prometheus, and clients of the REST API.
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  restFrom:
    - podSelector: {}

# These two need the Prometheus Operator's CRDs.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # Where docs/runbook.md can be read. Each alert then links to its entry.
  runbookUrl: ''

dashboard:
  enabled: false
  labels: {grafana_dashboard: '1'}

# A local Data Lake, for trials.
lake:
  enabled: false
  # The URL that goes into its .ionapi file. By default, the address of its Service.
  publicUrl: ''
  persistence:
    enabled: true
    size: 5Gi
    storageClassName: ''
  resources:
    requests: {cpu: 100m, memory: 256Mi}
