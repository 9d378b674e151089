# yaml-language-server: $schema=../../crds/schemas/all.json
#
# On request (`sluice publish customers`): customers without their card numbers, and with a full name.
apiVersion: sluice.dev/v1alpha1
kind: PublicationFlow
metadata:
  name: customers
  labels: {bundle: finance}
spec:
  publisherRef: {name: main}
  schedule: Manual
  source:
    database:
      connectionRef: {name: erp}
      capture: Triggers
      tables:
        - name: customer
          objectName: customer_contact
      excludeColumnTypes: [Bit, Geometry, LongText, Binary]
  transforms:
    - object: customer_contact
      calculatedFields: {full_name: 'row.first_name + " " + row.last_name'}
      excludeColumns: [card_number]
  destination:
    infor:
      connectionRef: {name: lake}
