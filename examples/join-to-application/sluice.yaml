# Open invoices, each with its customer's name, go from PostgreSQL to a topic, and from there into an application.
# The Secret `erp` holds the database's URL, for a role that may only SELECT. The Secret `collections` holds a token.
apiVersion: sluice.dev/v1alpha1
kind: DataPublisher
metadata:
  name: main
spec:
  topics:
    - name: receivables
---
apiVersion: sluice.dev/v1alpha1
kind: IngestionConnection
metadata:
  name: erp
spec:
  postgres:
    urlSecretRef: { name: erp, key: url }
---
apiVersion: sluice.dev/v1alpha1
kind: IngestionConnection
metadata:
  name: collections
spec:
  http:
    url: https://collections.example.com/api
    tokenSecretRef: { name: collections, key: token }
    requestsPerMinute: 600
---
apiVersion: sluice.dev/v1alpha1
kind: PublicationFlow
metadata:
  name: open-invoices
spec:
  publisherRef: { name: main }
  source:
    database:
      connectionRef: { name: erp }
      capture: Compare
      tables:
        - name: open_invoices
          key: [id]
          query: |
            SELECT invoice.id, customer.name AS customer, invoice.total
            FROM invoice JOIN customer ON customer.id = invoice.customer_id
            WHERE NOT invoice.paid
  destination:
    topic: { name: receivables }
---
apiVersion: sluice.dev/v1alpha1
kind: PublicationFlow
metadata:
  name: collections
spec:
  publisherRef: { name: main }
  source:
    topic: { name: receivables }
  destination:
    http:
      connectionRef: { name: collections }
      upsert: { method: PUT, path: '/{object}/{id}' }
      create: { method: POST, path: '/{object}' }
      delete: { method: DELETE, path: '/{object}/{id}' }
