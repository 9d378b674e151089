# build.js runs this flow once, so that the command starts with the usual code already compiled.
apiVersion: sluice.dev/v1alpha1
kind: DataPublisher
metadata:
  name: first
spec: {}
---
apiVersion: sluice.dev/v1alpha1
kind: IngestionConnection
metadata:
  name: in
spec:
  files: { path: in }
---
apiVersion: sluice.dev/v1alpha1
kind: IngestionConnection
metadata:
  name: out
spec:
  files: { path: out }
---
apiVersion: sluice.dev/v1alpha1
kind: PublicationFlow
metadata:
  name: first
spec:
  publisherRef: { name: first }
  source:
    files:
      connectionRef: { name: in }
      settleTime: 0s
      objects:
        - { name: row, pattern: '*.ndjson', key: [id] }
  destination:
    files:
      connectionRef: { name: out }
