# yaml-language-server: $schema=../../crds/schemas/all.json
#
# Every night: assets and their work orders. Meter readings are many, so a cursor keeps them out of the triggers' log.
apiVersion: sluice.dev/v1alpha1
kind: PublicationFlow
metadata:
  name: assets
  labels: {bundle: operations}
spec:
  publisherRef: {name: main}
  schedule: "30 1 * * *"
  timeZone: Europe/Amsterdam
  source:
    database:
      connectionRef: {name: erp}
      capture: Triggers
      tables:
        - name: asset*
        - name: work_order
        - name: meter_reading
          cursor: changed_at
      excludeTables: [asset_import]
      excludeColumnTypes: [Bit, Geometry, LongText, Binary]
      uploadLimit: 2000
  destination:
    infor:
      connectionRef: {name: lake}
