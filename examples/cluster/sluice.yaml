# Publishes a PostgreSQL schema to the Data Lake. It needs two Secrets labelled sluice.dev/use=true:
# erp, with the database's URL under `url`, and lake, with the .ionapi file under `ionapi`.
apiVersion: sluice.dev/v1alpha1
kind: DataPublisher
metadata:
  name: main
spec:
  microBatching:
    maxDelay: 5s # for a trial; the default of 10m suits a real Data Lake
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
    ionApiSecretRef: {name: lake, key: ionapi}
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
        - name: public.*
  destination:
    infor:
      connectionRef: {name: lake}
