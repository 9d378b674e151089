# yaml-language-server: $schema=../../crds/schemas/all.json
#
# Every quarter of an hour: invoices, their lines and payments, and the lookup tables that they refer to.
apiVersion: sluice.dev/v1alpha1
kind: PublicationFlow
metadata:
  name: billing
  labels: {bundle: finance}
spec:
  publisherRef: {name: main}
  schedule: "*/15 * * * *"
  source:
    database:
      connectionRef: {name: erp}
      capture: Triggers
      tables:
        - name: invoice
          includeRelated: true
      excludeColumnTypes: [Bit, Geometry, LongText, Binary]
  destination:
    infor:
      connectionRef: {name: lake}
