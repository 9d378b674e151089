# yaml-language-server: $schema=../../crds/schemas/all.json
#
# What the bundles in this folder share: a publisher, a MySQL or MariaDB database and the Data Lake. It needs one Secret:
#
#   kubectl create secret generic erp --from-literal=url=mysql://… --from-file=ionapi=lake.ionapi
#   kubectl label secret erp sluice.dev/use=true
apiVersion: sluice.dev/v1alpha1
kind: DataPublisher
metadata:
  name: main
spec: {}
---
apiVersion: sluice.dev/v1alpha1
kind: IngestionConnection
metadata:
  name: erp
spec:
  mysql:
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
