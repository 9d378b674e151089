# yaml-language-server: $schema=../crds/schemas/all.json
#
# Keeps the Data Lake equal to the `sales` schema of a PostgreSQL database. It needs one Secret:
#
#   kubectl create secret generic erp --from-literal=url=postgres://… --from-file=ionapi=lake.ionapi
#   kubectl label secret erp sluice.dev/use=true
apiVersion: sluice.dev/v1alpha1
kind: DataPublisher
metadata:
  name: main
spec:
  microBatching: {maxDelay: 1m, minMessageSize: 5M}
---
apiVersion: sluice.dev/v1alpha1
kind: IngestionConnection
metadata:
  name: erp
spec:
  postgres:
    urlSecretRef: {name: erp, key: url}
---
apiVersion: sluice.dev/v1alpha1
kind: IngestionConnection
metadata:
  name: lake
spec:
  infor:
    ionApiSecretRef: {name: erp, key: ionapi}
    logicalId: lid://acme.erp.prod
---
apiVersion: sluice.dev/v1alpha1
kind: PublicationFlow
metadata:
  name: erp
spec:
  publisherRef: {name: main}
  source:
    database:
      connectionRef: {name: erp}
      tables:
        - name: sales.*
  destination:
    infor:
      connectionRef: {name: lake}
  verify: {schedule: "0 3 * * *"}
