# Written by `npm run generate` from the schemas in crds/.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: publicationflows.sluice.dev
spec:
  group: sluice.dev
  scope: Namespaced
  names:
    kind: PublicationFlow
    listKind: PublicationFlowList
    plural: publicationflows
    singular: publicationflow
    shortNames:
      - pflow
    categories:
      - sluice
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Publisher
          type: string
          jsonPath: .spec.publisherRef.name
        - name: Lag
          type: string
          jsonPath: .status.lag
        - name: Errors
          type: integer
          jsonPath: .status.errors
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
      schema:
        openAPIV3Schema:
          type: object
          description: One source, published to one destination.
          required:
            - spec
          x-kubernetes-validations:
            - rule: "!has(oldSelf.spec.source.rest) || !has(oldSelf.status) || !has(oldSelf.status.lastRun) || self.spec.publisherRef.name == oldSelf.spec.publisherRef.name"
              message: rows that were posted to this flow may wait in its publisher; delete the flow, which delivers them, and create it again
              fieldPath: .spec.publisherRef
          properties:
            apiVersion:
              type: string
              description: The version of this schema.
            kind:
              type: string
              description: The kind of this resource.
            metadata:
              type: object
            spec:
              type: object
              required:
                - publisherRef
                - source
                - destination
              x-kubernetes-validations:
                - rule: "!(has(self.source.topic) && has(self.destination.topic)) || self.source.topic.name != self.destination.topic.name"
                  message: a flow cannot publish to the topic that it subscribes to
                  fieldPath: .destination
                - rule: "!has(self.verify) || has(self.verify.schedule) && self.verify.schedule == 'Never' || (has(self.source.database) || has(self.source.http)) && (has(self.destination.infor) || has(self.destination.files) || has(self.destination.iceberg) || has(self.destination.database))"
                  message: verify needs a database or http source, and an infor, files, iceberg or database destination
                  fieldPath: .verify
                - rule: has(self.hashKeySecretRef) || self.transforms.all(transform, !has(transform.hashColumns))
                  message: hashColumns needs a key; set hashKeySecretRef
                  fieldPath: .hashKeySecretRef
                - rule: "!has(self.source.dataLake) || has(self.destination.database) || self.source.dataLake.objects.all(object, !has(object.adopt) || !object.adopt)"
                  message: adopt needs a database destination
                  fieldPath: .destination
                - rule: has(self.destination.infor) || has(self.destination.kinesis) || has(self.destination.files) || has(self.destination.topic) || !has(self.source.files) || self.source.files.objects.all(object, !has(object.format) || object.format != 'Document')
                  message: "format: Document needs an infor, kinesis, files or topic destination"
                  fieldPath: .destination
                - rule: has(self.destination.infor) || has(self.destination.kinesis) || has(self.destination.files) || has(self.destination.topic) || !has(self.source.rest) || self.source.rest.objects.all(object, !has(object.format) || object.format != 'Document')
                  message: "format: Document needs an infor, kinesis, files or topic destination"
                  fieldPath: .destination
                - rule: has(self.destination.infor) || has(self.destination.kinesis) || has(self.destination.files) || has(self.destination.topic) || !has(self.source.dataLake) || self.source.dataLake.objects.all(object, !has(object.format) || object.format != 'Document')
                  message: "format: Document needs an infor, kinesis, files or topic destination"
                  fieldPath: .destination
              description: What is published, where to, and when.
              properties:
                publisherRef:
                  type: object
                  required:
                    - name
                  description: The publisher that runs this flow.
                  properties:
                    name:
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      description: The name of a DataPublisher in this namespace.
                suspend:
                  default: false
                  description: Pause the flow. It goes on later from where it stopped.
                  type: boolean
                schedule:
                  description: A cron expression, or `Manual` to run on request. Without it, the flow runs continuously.
                  type: string
                  minLength: 1
                  maxLength: 4096
                  pattern: ^(Manual|@(yearly|annually|monthly|weekly|daily|hourly)|[0-9*?][-0-9*?,/]*( +[-0-9A-Za-z*?,/#]+){4,5})$
                timeZone:
                  default: UTC
                  description: The IANA time zone of the schedules.
                  type: string
                  maxLength: 64
                  pattern: ^[A-Za-z][-+/\w]*$
                microBatching:
                  description: Overrides the publisher's parameters, without a restart.
                  type: object
                  properties:
                    enabled:
                      description: Gather changes per table. If false, each transaction is sent by itself.
                      type: boolean
                    maxDelay:
                      description: A message is sealed once its oldest change has waited this long.
                      type: string
                      maxLength: 32
                      pattern: ^([0-9]{1,9}(\.[0-9]+)?(ms|s|m|h|d))+$
                      title: duration
                    minMessageSize:
                      description: A message is sealed once it is this large, before compression.
                      title: size
                      minimum: 1
                      pattern: ^([1-9][0-9]{0,14}(\.[0-9]+)?|0\.0*[1-9][0-9]*)(k|Ki|[MGT]i?)?$
                      x-kubernetes-int-or-string: true
                recordFields:
                  description: The names of the three fields that end every record.
                  default:
                    variation: _variation
                    timestamp: _timestamp
                    deleted: _deleted
                  type: object
                  x-kubernetes-validations:
                    - rule: self.variation != self.timestamp && self.variation != self.deleted && self.timestamp != self.deleted
                      message: the three record fields need different names
                  properties:
                    variation:
                      default: _variation
                      description: The version of a row. The highest is current.
                      type: string
                      minLength: 1
                      maxLength: 512
                    timestamp:
                      default: _timestamp
                      description: The commit time where known, else when the row was read.
                      type: string
                      minLength: 1
                      maxLength: 512
                    deleted:
                      default: _deleted
                      description: True in the record of a delete.
                      type: string
                      minLength: 1
                      maxLength: 512
                deletionPolicy:
                  default: Delete
                  description: What becomes of the flow's slot, publication and triggers when it is deleted.
                  type: string
                  enum:
                    - Delete
                    - Retain
                onGap:
                  default: Stall
                  description: "After a lost slot or store: wait for `sluice reload`, or read everything again at once."
                  type: string
                  enum:
                    - Stall
                    - Reload
                movedFrom:
                  description: Take over the objects that were filled from this server, as `ObjectConflict` names it, when the source has moved.
                  type: string
                  minLength: 1
                  maxLength: 4096
                verify:
                  description: Scheduled verification. A flow that can be verified is by default, weekly and with repair.
                  type: object
                  properties:
                    schedule:
                      description: "When to compare the destination with the source: a cron expression, or `Never`. Without it, weekly."
                      type: string
                      minLength: 1
                      maxLength: 4096
                      pattern: ^(Never|@(yearly|annually|monthly|weekly|daily|hourly)|[0-9*?][-0-9*?,/]*( +[-0-9A-Za-z*?,/#]+){4,5})$
                    repair:
                      description: Publish the differences that are found. True by default, unless `schedule` is set.
                      type: boolean
                tokenSecretRef:
                  description: A bearer token for starting runs and reading events over REST.
                  type: object
                  required:
                    - name
                    - key
                  properties:
                    name:
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      description: The name of a Secret in this namespace.
                    key:
                      type: string
                      maxLength: 253
                      pattern: ^[-._a-zA-Z0-9]+$
                      description: The key in that Secret.
                hashKeySecretRef:
                  description: The key for `hashColumns`.
                  type: object
                  required:
                    - name
                    - key
                  properties:
                    name:
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      description: The name of a Secret in this namespace.
                    key:
                      type: string
                      maxLength: 253
                      pattern: ^[-._a-zA-Z0-9]+$
                      description: The key in that Secret.
                source:
                  type: object
                  x-kubernetes-validations:
                    - rule: "[has(self.database), has(self.dataLake), has(self.files), has(self.http), has(self.topic), has(self.rest)].exists_one(given, given)"
                      message: set exactly one of database, dataLake, files, http, topic, rest
                  description: Where rows come from. Set exactly one key.
                  properties:
                    database:
                      type: object
                      required:
                        - connectionRef
                        - tables
                      x-kubernetes-validations:
                        - rule: self.capture == 'Compare' || self.tables.all(table, !has(table.query))
                          message: "a query needs capture: Compare"
                          fieldPath: .tables
                        - rule: self.tables.all(table, !has(table.query) || !has(table.schemaColumn))
                          message: a query has no schema for schemaColumn; select that column in the query
                          fieldPath: .tables
                        - rule: self.capture == 'Compare' || !has(self.interval) && !has(self.timeout)
                          message: "interval and timeout need capture: Compare"
                          fieldPath: .capture
                        - rule: self.capture != 'Compare' || !has(self.maxBacklog)
                          message: "capture: Compare keeps no backlog; remove maxBacklog"
                          fieldPath: .maxBacklog
                        - rule: self.capture == 'Triggers' || self.tables.all(table, !has(table.cursor))
                          message: "a cursor needs capture: Triggers"
                          fieldPath: .tables
                        - rule: self.capture == 'Triggers' || !has(self.uploadLimit)
                          message: "uploadLimit needs capture: Triggers"
                          fieldPath: .uploadLimit
                        - rule: self.capture == 'Log' || !has(self.publication)
                          message: "publication needs capture: Log"
                          fieldPath: .publication
                      description: "Tables of a database: loaded once, then followed."
                      properties:
                        connectionRef:
                          type: object
                          required:
                            - name
                          description: A `postgres`, `mysql` or `sqlite` connection.
                          properties:
                            name:
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              description: The name of an IngestionConnection in this namespace.
                        capture:
                          default: Log
                          description: Log reads PostgreSQL's write-ahead log or MySQL's binlog. Triggers adds triggers, and works on every database. Compare needs only SELECT, and takes views and queries too.
                          type: string
                          enum:
                            - Log
                            - Triggers
                            - Compare
                        publication:
                          description: A publication that you have made, which Sluice reads and never alters. The role then need not own the tables. Log only.
                          type: string
                          minLength: 1
                          maxLength: 63
                        tables:
                          minItems: 1
                          maxItems: 5000
                          type: array
                          x-kubernetes-list-type: map
                          x-kubernetes-list-map-keys:
                            - name
                          description: The tables to publish.
                          items:
                            type: object
                            required:
                              - name
                            properties:
                              name:
                                type: string
                                minLength: 1
                                maxLength: 512
                                description: The table, with or without its schema. `*` is a wildcard, and matches later tables too.
                              objectName:
                                description: The name in the destination. It may use `{table}` and `{schema}`.
                                type: string
                                minLength: 1
                                maxLength: 512
                              schemaColumn:
                                description: A column to add that holds the schema's name and joins the key, so that schemas can share an object.
                                type: string
                                minLength: 1
                                maxLength: 512
                              query:
                                description: One SELECT, whose result is published under `name`. Compare only.
                                type: string
                                minLength: 1
                                maxLength: 100000
                              key:
                                description: The columns that identify a row. By default, the primary key. With neither, Compare adds `_key`.
                                minItems: 1
                                maxItems: 4096
                                type: array
                                items:
                                  type: string
                                  minLength: 1
                                  maxLength: 512
                              cursor:
                                description: A column that the application moves forward on every write, so that triggers log less. Triggers only.
                                type: string
                                minLength: 1
                                maxLength: 512
                              includeRelated:
                                description: Also publish the tables that foreign keys link to this one.
                                type: boolean
                        excludeTables:
                          default: []
                          description: Names or patterns of tables to leave out.
                          maxItems: 5000
                          type: array
                          items:
                            type: string
                            minLength: 1
                            maxLength: 512
                        excludeColumnTypes:
                          default: []
                          description: Kinds of column to leave out of schemas and records.
                          type: array
                          items:
                            type: string
                            enum:
                              - Bit
                              - Geometry
                              - LongText
                              - Binary
                        maxBacklog:
                          description: The WAL or change table that the flow may leave unread. Past it, that is given up and the tables are reloaded. By default the larger of `10Gi` and the size of the tables.
                          title: size
                          minimum: 1
                          pattern: ^([1-9][0-9]{0,14}(\.[0-9]+)?|0\.0*[1-9][0-9]*)(k|Ki|[MGT]i?)?$
                          x-kubernetes-int-or-string: true
                        uploadLimit:
                          description: "Records read and staged at a time: by default 1000, or 2000 when streaming. Triggers only."
                          type: integer
                          minimum: 1
                          maximum: 1000000
                        interval:
                          description: "The pause between comparisons of a flow without a `schedule`: by default `5m`. Compare only."
                          type: string
                          maxLength: 32
                          pattern: ^([1-9][0-9]{0,8}(\.[0-9]+)?|0\.0*[1-9][0-9]*)(ms|s|m|h|d)([0-9]{1,9}(\.[0-9]+)?(ms|s|m|h))*$
                          title: duration
                        timeout:
                          description: "How long one table, view or query may take to read: by default `15m`. Compare only."
                          type: string
                          maxLength: 32
                          pattern: ^([1-9][0-9]{0,8}(\.[0-9]+)?|0\.0*[1-9][0-9]*)(ms|s|m|h|d)([0-9]{1,9}(\.[0-9]+)?(ms|s|m|h))*$
                          title: duration
                    dataLake:
                      type: object
                      required:
                        - connectionRef
                        - objects
                      x-kubernetes-validations:
                        - rule: self.objects.all(object, has(object.query) == (self.__function__ == 'query'))
                          message: "with function: query every object needs a query, and with another function none may have one"
                          fieldPath: .objects
                        - rule: self.__function__ != 'query' || self.objects.all(object, !has(object.filter))
                          message: "function: query takes no filter; put a WHERE clause into the query"
                          fieldPath: .objects
                        - rule: self.__function__ == 'queryAll' || self.objects.all(object, !has(object.adopt) || !object.adopt)
                          message: "adopt needs function: queryAll"
                          fieldPath: .objects
                        - rule: self.__function__ != 'query' || self.objects.all(object, !has(object.format))
                          message: "function: query gives rows; read documents with function: queryAll"
                          fieldPath: .objects
                      description: Objects of an Infor Data Lake.
                      properties:
                        connectionRef:
                          type: object
                          required:
                            - name
                          description: An `infor` connection.
                          properties:
                            name:
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              description: The name of an IngestionConnection in this namespace.
                        function:
                          default: queryAll
                          description: "What is read: NDJSON objects, the result of Compass SQL, CSV objects, or the deprecated v1 API."
                          type: string
                          enum:
                            - queryAll
                            - query
                            - queryAllCsv
                            - queryAllOld
                        variables:
                          description: Values for `${NAME}` in filters, such as `DATALAKE_HOURS`.
                          type: object
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                        objects:
                          minItems: 1
                          maxItems: 5000
                          type: array
                          x-kubernetes-list-type: map
                          x-kubernetes-list-map-keys:
                            - name
                          description: The objects to read.
                          items:
                            type: object
                            required:
                              - name
                            x-kubernetes-validations:
                              - rule: "!has(self.format) || self.format != 'Document' || !has(self.key) && !has(self.columns)"
                                message: "format: Document takes neither key nor columns"
                                fieldPath: .format
                            properties:
                              name:
                                type: string
                                minLength: 1
                                maxLength: 512
                                description: The name of the object.
                              key:
                                description: The columns that identify a row. By default, those that the Catalog names.
                                maxItems: 4096
                                type: array
                                items:
                                  type: string
                                  minLength: 1
                                  maxLength: 512
                              columns:
                                description: Names and types of columns.
                                maxItems: 4096
                                type: array
                                x-kubernetes-list-type: map
                                x-kubernetes-list-map-keys:
                                  - name
                                items:
                                  type: object
                                  required:
                                    - name
                                  properties:
                                    name:
                                      type: string
                                      minLength: 1
                                      maxLength: 512
                                      description: The name of the column.
                                    type:
                                      description: A `timestamp` has no zone, an `instant` is UTC, `binary` is Base64, and `any` is any JSON value.
                                      type: string
                                      enum:
                                        - boolean
                                        - integer
                                        - decimal
                                        - float
                                        - text
                                        - date
                                        - timestamp
                                        - instant
                                        - binary
                                        - any
                                    precision:
                                      description: The total digits of a decimal.
                                      type: integer
                                      minimum: 1
                                      maximum: 1000
                                    scale:
                                      description: The fractional digits of a decimal.
                                      type: integer
                                      minimum: 0
                                      maximum: 1000
                              format:
                                description: Read each data object byte for byte. The default for the types BOD and ANY.
                                type: string
                                enum:
                                  - Document
                              filter:
                                description: A filter on the properties of data objects. Not for `query`.
                                type: string
                                minLength: 1
                                maxLength: 4096
                              query:
                                description: Compass SQL. Only for `query`.
                                type: string
                                minLength: 1
                                maxLength: 100000
                              mode:
                                description: For `query`. Replace makes the target equal to the result. Incremental reads on from a watermark.
                                type: string
                                enum:
                                  - Replace
                                  - Incremental
                              adopt:
                                description: "For `queryAll`: go on from the highest `dlDocumentDate` of a table that Infor's ETL Client filled."
                                type: boolean
                    files:
                      type: object
                      required:
                        - connectionRef
                        - objects
                      description: CSV, JSON, XML and Excel files, or documents of any type.
                      properties:
                        connectionRef:
                          type: object
                          required:
                            - name
                          description: A `files` or `s3` connection.
                          properties:
                            name:
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              description: The name of an IngestionConnection in this namespace.
                        objects:
                          minItems: 1
                          maxItems: 5000
                          type: array
                          x-kubernetes-list-type: map
                          x-kubernetes-list-map-keys:
                            - name
                          description: The objects to read.
                          items:
                            type: object
                            required:
                              - name
                              - pattern
                            x-kubernetes-validations:
                              - rule: "!has(self.format) || self.format != 'Document' || !has(self.key) && !has(self.columns)"
                                message: "format: Document takes neither key nor columns"
                                fieldPath: .format
                              - rule: "!has(self.format) || self.format != 'Xml' || has(self.rowPath)"
                                message: "format: Xml needs rowPath, the element that is a row"
                                fieldPath: .rowPath
                              - rule: "!has(self.format) || self.format != 'Document' || !has(self.mode) || self.mode != 'Replace'"
                                message: documents replace nothing; remove mode
                                fieldPath: .mode
                            properties:
                              name:
                                type: string
                                minLength: 1
                                maxLength: 512
                                description: The name of the object.
                              key:
                                description: The columns that identify a row. An object without a key is only appended to.
                                maxItems: 4096
                                type: array
                                items:
                                  type: string
                                  minLength: 1
                                  maxLength: 512
                              columns:
                                description: Names and types of columns.
                                maxItems: 4096
                                type: array
                                x-kubernetes-list-type: map
                                x-kubernetes-list-map-keys:
                                  - name
                                items:
                                  type: object
                                  required:
                                    - name
                                  properties:
                                    name:
                                      type: string
                                      minLength: 1
                                      maxLength: 512
                                      description: The name of the column.
                                    type:
                                      description: A `timestamp` has no zone, an `instant` is UTC, `binary` is Base64, and `any` is any JSON value.
                                      type: string
                                      enum:
                                        - boolean
                                        - integer
                                        - decimal
                                        - float
                                        - text
                                        - date
                                        - timestamp
                                        - instant
                                        - binary
                                        - any
                                    precision:
                                      description: The total digits of a decimal.
                                      type: integer
                                      minimum: 1
                                      maximum: 1000
                                    scale:
                                      description: The fractional digits of a decimal.
                                      type: integer
                                      minimum: 0
                                      maximum: 1000
                              pattern:
                                type: string
                                minLength: 1
                                maxLength: 4096
                                description: The files that hold its rows, such as `invoice*.csv`.
                              format:
                                description: By default, what a file shows itself to be. A `Document` travels byte for byte.
                                type: string
                                enum:
                                  - Csv
                                  - Json
                                  - Xml
                                  - Xlsx
                                  - Document
                              mode:
                                description: With `Merge`, the default, each file adds and changes rows. With `Replace`, the newest is the table.
                                type: string
                                enum:
                                  - Merge
                                  - Replace
                              orderBy:
                                description: "Which of two files is the newer: by default the one written last, or the one whose name sorts last."
                                type: string
                                enum:
                                  - Time
                                  - Name
                              encoding:
                                description: Such as `windows-1252`. By default UTF-8, or what the file declares.
                                type: string
                                minLength: 1
                                maxLength: 512
                              delimiter:
                                description: What stands between the values of a CSV file. By default, found from its first rows.
                                type: string
                                maxLength: 8
                                pattern: ^[^\r\n]+$
                              quote:
                                description: The character that encloses values in a CSV file, or `None`. By default `"`.
                                type: string
                                maxLength: 4
                                pattern: ^(None|[!-~]?)$
                              header:
                                description: Whether a table begins with its column names. If not, `columns` names them in order.
                                type: boolean
                              totalRow:
                                description: Whether the last row of a table holds totals, and is left out.
                                type: boolean
                              decimalMark:
                                description: For declared numbers. By default, what their values show.
                                type: string
                                enum:
                                  - "."
                                  - ","
                              dateFormat:
                                description: For declared dates and times, such as `DD/MM/YYYY`. By default, what their values show.
                                type: string
                                maxLength: 32
                                pattern: ^((YYYY|yyyy|YY|yy|MMM|MM|M|DD|dd|D|d)[-./, ]{0,2}){3}$
                              nullValues:
                                description: Values that stand for null, such as `NULL` or `n/a`.
                                maxItems: 100
                                type: array
                                items:
                                  type: string
                                  minLength: 1
                                  maxLength: 512
                              sheet:
                                description: The name of the sheet to read in a workbook.
                                type: string
                                minLength: 1
                                maxLength: 512
                              rowPath:
                                description: "Where the rows are: an XML element such as `DataArea/ItemMaster`, or a JSON property such as `data`."
                                type: string
                                minLength: 1
                                maxLength: 4096
                        settleTime:
                          default: 5s
                          description: How long a file in a directory must be left alone before it is taken.
                          type: string
                          maxLength: 32
                          pattern: ^([0-9]{1,9}(\.[0-9]+)?(ms|s|m|h|d))+$
                          title: duration
                    http:
                      type: object
                      required:
                        - connectionRef
                        - objects
                      description: Lists of a REST or OData application.
                      properties:
                        connectionRef:
                          type: object
                          required:
                            - name
                          description: An `http` connection, or an `infor` one for the APIs behind its gateway.
                          properties:
                            name:
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              description: The name of an IngestionConnection in this namespace.
                        interval:
                          default: 5m
                          description: The pause between reads of a flow without a `schedule`.
                          type: string
                          maxLength: 32
                          pattern: ^([1-9][0-9]{0,8}(\.[0-9]+)?|0\.0*[1-9][0-9]*)(ms|s|m|h|d)([0-9]{1,9}(\.[0-9]+)?(ms|s|m|h))*$
                          title: duration
                        maxReplySize:
                          description: A larger reply is refused. At most `64Mi`.
                          title: size
                          minimum: 1
                          pattern: ^([1-9][0-9]{0,14}(\.[0-9]+)?|0\.0*[1-9][0-9]*)(k|Ki|[MGT]i?)?$
                          x-kubernetes-int-or-string: true
                        objects:
                          minItems: 1
                          maxItems: 5000
                          type: array
                          x-kubernetes-list-type: map
                          x-kubernetes-list-map-keys:
                            - name
                          description: The lists to read.
                          items:
                            type: object
                            required:
                              - name
                              - path
                            x-kubernetes-validations:
                              - rule: "!has(self.cursor) || has(self.key) && size(self.key) > 0"
                                message: a cursor needs a key
                            properties:
                              name:
                                type: string
                                minLength: 1
                                maxLength: 512
                                description: The name of the object.
                              key:
                                description: The fields that identify a record. Only a list of one page can do without.
                                maxItems: 4096
                                type: array
                                items:
                                  type: string
                                  minLength: 1
                                  maxLength: 512
                              columns:
                                description: Names and types of columns.
                                maxItems: 4096
                                type: array
                                x-kubernetes-list-type: map
                                x-kubernetes-list-map-keys:
                                  - name
                                items:
                                  type: object
                                  required:
                                    - name
                                  properties:
                                    name:
                                      type: string
                                      minLength: 1
                                      maxLength: 512
                                      description: The name of the column.
                                    type:
                                      description: A `timestamp` has no zone, an `instant` is UTC, `binary` is Base64, and `any` is any JSON value.
                                      type: string
                                      enum:
                                        - boolean
                                        - integer
                                        - decimal
                                        - float
                                        - text
                                        - date
                                        - timestamp
                                        - instant
                                        - binary
                                        - any
                                    precision:
                                      description: The total digits of a decimal.
                                      type: integer
                                      minimum: 1
                                      maximum: 1000
                                    scale:
                                      description: The fractional digits of a decimal.
                                      type: integer
                                      minimum: 0
                                      maximum: 1000
                              path:
                                type: string
                                minLength: 1
                                maxLength: 4096
                                pattern: ^[/?][^#]*$
                                description: What follows the connection's URL, with any query, such as `/contacts?limit=500`.
                              headers:
                                description: Further headers of its calls. Put nothing secret here.
                                type: object
                                additionalProperties:
                                  type: string
                                  maxLength: 4096
                                  pattern: ^[ -~]*$
                              records:
                                description: The field of a reply that holds the records, such as `data.items`. By default the reply, or OData's.
                                type: string
                                minLength: 1
                                maxLength: 512
                              paging:
                                description: How to get the next page. By default, by `Link` headers and OData next links.
                                type: object
                                x-kubernetes-validations:
                                  - rule: "[has(self.next), has(self.token), has(self.offset), has(self.page)].exists_one(given, given)"
                                    message: set exactly one of next, token, offset, page
                                properties:
                                  next:
                                    description: The field of a reply that holds the next page's URL, such as `links.next`.
                                    type: string
                                    minLength: 1
                                    maxLength: 512
                                  token:
                                    description: Each reply has a token for the next page.
                                    type: object
                                    required:
                                      - field
                                      - parameter
                                    properties:
                                      field:
                                        type: string
                                        minLength: 1
                                        maxLength: 512
                                        description: The field of a reply that holds the next page's token.
                                      parameter:
                                        type: string
                                        minLength: 1
                                        maxLength: 512
                                        description: The query parameter that takes it.
                                  offset:
                                    description: The query parameter for the number of records to skip, such as `$skip`.
                                    type: string
                                    minLength: 1
                                    maxLength: 512
                                  page:
                                    description: The query parameter for the number of the page.
                                    type: string
                                    minLength: 1
                                    maxLength: 512
                                  firstPage:
                                    description: "The number of the first page: by default 1."
                                    type: integer
                                    minimum: 0
                                    maximum: 1
                              ownLinks:
                                description: Take only the query of next and delta links, for a server behind a gateway that it does not know of.
                                type: boolean
                              cursor:
                                description: How to read only what has changed.
                                type: object
                                x-kubernetes-validations:
                                  - rule: has(self.field) == has(self.parameter) && has(self.field) != (has(self.delta) && self.delta)
                                    message: "set field and parameter, or else delta: true"
                                properties:
                                  field:
                                    description: "The field of a record that grows with every change: a time or a number."
                                    type: string
                                    minLength: 1
                                    maxLength: 512
                                  parameter:
                                    description: The query parameter that asks for records from a value on.
                                    type: string
                                    minLength: 1
                                    maxLength: 512
                                  value:
                                    description: The parameter's value, such as `modifiedAt ge {cursor}`. By default `{cursor}`.
                                    type: string
                                    minLength: 1
                                    maxLength: 4096
                                    pattern: \{cursor\}
                                  overlap:
                                    description: "How far back each read begins, to find late records: by default `5m`."
                                    type: string
                                    maxLength: 32
                                    pattern: ^([0-9]{1,9}(\.[0-9]+)?(ms|s|m|h|d))+$
                                    title: duration
                                  delta:
                                    description: Ask an OData service for delta links, in place of a `field`.
                                    type: boolean
                                  completeEvery:
                                    description: "How often everything is read, which finds deletes: by default `24h`."
                                    type: string
                                    maxLength: 32
                                    pattern: ^([1-9][0-9]{0,8}(\.[0-9]+)?|0\.0*[1-9][0-9]*)(ms|s|m|h|d)([0-9]{1,9}(\.[0-9]+)?(ms|s|m|h))*$
                                    title: duration
                    topic:
                      type: object
                      required:
                        - name
                      description: A subscription to a topic.
                      properties:
                        name:
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          description: One of the publisher's topics.
                    rest:
                      type: object
                      required:
                        - tokenSecretRef
                        - objects
                      description: Rows sent to `POST /v1/publications/{flow}/data`.
                      properties:
                        tokenSecretRef:
                          type: object
                          required:
                            - name
                            - key
                          description: The bearer token that callers must present.
                          properties:
                            name:
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              description: The name of a Secret in this namespace.
                            key:
                              type: string
                              maxLength: 253
                              pattern: ^[-._a-zA-Z0-9]+$
                              description: The key in that Secret.
                        groupingTime:
                          default: 0s
                          description: Requests within this period make one event. With `0s`, each does.
                          type: string
                          maxLength: 32
                          pattern: ^([0-9]{1,9}(\.[0-9]+)?(ms|s|m|h|d))+$
                          title: duration
                        objects:
                          minItems: 1
                          maxItems: 5000
                          type: array
                          x-kubernetes-list-type: map
                          x-kubernetes-list-map-keys:
                            - name
                          description: The objects that callers may publish.
                          items:
                            type: object
                            required:
                              - name
                            x-kubernetes-validations:
                              - rule: "!has(self.format) || self.format != 'Document' || !has(self.key) && !has(self.columns)"
                                message: "format: Document takes neither key nor columns"
                                fieldPath: .format
                            properties:
                              name:
                                type: string
                                minLength: 1
                                maxLength: 512
                                description: The name of the object.
                              key:
                                description: The columns that identify a row. An object without a key is only appended to.
                                maxItems: 4096
                                type: array
                                items:
                                  type: string
                                  minLength: 1
                                  maxLength: 512
                              columns:
                                description: Names and types of columns.
                                maxItems: 4096
                                type: array
                                x-kubernetes-list-type: map
                                x-kubernetes-list-map-keys:
                                  - name
                                items:
                                  type: object
                                  required:
                                    - name
                                  properties:
                                    name:
                                      type: string
                                      minLength: 1
                                      maxLength: 512
                                      description: The name of the column.
                                    type:
                                      description: A `timestamp` has no zone, an `instant` is UTC, `binary` is Base64, and `any` is any JSON value.
                                      type: string
                                      enum:
                                        - boolean
                                        - integer
                                        - decimal
                                        - float
                                        - text
                                        - date
                                        - timestamp
                                        - instant
                                        - binary
                                        - any
                                    precision:
                                      description: The total digits of a decimal.
                                      type: integer
                                      minimum: 1
                                      maximum: 1000
                                    scale:
                                      description: The fractional digits of a decimal.
                                      type: integer
                                      minimum: 0
                                      maximum: 1000
                              format:
                                description: The body of each request travels byte for byte.
                                type: string
                                enum:
                                  - Document
                transforms:
                  default: []
                  description: Applied in this order.
                  maxItems: 5000
                  type: array
                  items:
                    type: object
                    required:
                      - object
                    properties:
                      object:
                        type: string
                        minLength: 1
                        maxLength: 512
                        description: The object to transform, or a pattern such as `*`.
                      filter:
                        description: CEL over `row`. Only rows for which it is true are published.
                        type: string
                        minLength: 1
                        maxLength: 4096
                      calculatedFields:
                        description: Columns to add, each with its CEL over `row`.
                        type: object
                        additionalProperties:
                          type: string
                          minLength: 1
                          maxLength: 4096
                      includeColumns:
                        description: The only columns to publish, so that a new one stays out.
                        minItems: 1
                        maxItems: 4096
                        type: array
                        items:
                          type: string
                          minLength: 1
                          maxLength: 512
                      excludeColumns:
                        description: Columns to leave out of records, the store and logs.
                        maxItems: 4096
                        type: array
                        items:
                          type: string
                          minLength: 1
                          maxLength: 512
                      hashColumns:
                        description: Columns to publish as the HMAC-SHA256 of their values.
                        maxItems: 4096
                        type: array
                        items:
                          type: string
                          minLength: 1
                          maxLength: 512
                      publishColumns:
                        description: Columns to publish as they are, although they may once have been excluded or hashed ones.
                        maxItems: 4096
                        type: array
                        items:
                          type: string
                          minLength: 1
                          maxLength: 512
                      rename:
                        description: New names of columns, by their old names.
                        type: object
                        additionalProperties:
                          type: string
                          minLength: 1
                          maxLength: 512
                destination:
                  type: object
                  x-kubernetes-validations:
                    - rule: "[has(self.infor), has(self.kinesis), has(self.files), has(self.iceberg), has(self.database), has(self.http), has(self.topic), has(self.rest)].exists_one(given, given)"
                      message: set exactly one of infor, kinesis, files, iceberg, database, http, topic, rest
                  description: Where records go. Set exactly one key.
                  properties:
                    infor:
                      type: object
                      required:
                        - connectionRef
                      x-kubernetes-validations:
                        - rule: "!has(self.changes) || self.changes != 'DataLakeIngestion' || self.initialLoad == 'DataLakeIngestion'"
                          message: "changes: DataLakeIngestion needs initialLoad: DataLakeIngestion; set that, or set changes: IonMessaging"
                          fieldPath: .changes
                      description: An Infor Data Lake.
                      properties:
                        connectionRef:
                          type: object
                          required:
                            - name
                          description: An `infor` connection.
                          properties:
                            name:
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              description: The name of an IngestionConnection in this namespace.
                        initialLoad:
                          default: DataLakeIngestion
                          description: How loads travel.
                          type: string
                          enum:
                            - DataLakeIngestion
                            - IonMessaging
                        changes:
                          description: How changes travel. By default as loads do, but through IonMessaging if micro-batching is off.
                          type: string
                          enum:
                            - DataLakeIngestion
                            - IonMessaging
                        streaming:
                          default: Auto
                          description: When changes use streaming ingestion. Auto streams a message that would take at most about 10 s.
                          type: string
                          enum:
                            - Auto
                            - Always
                            - Never
                        loadMessageSize:
                          description: The size of a load's messages before compression. By default, the most that the service takes.
                          title: size
                          minimum: 1
                          pattern: ^([1-9][0-9]{0,14}(\.[0-9]+)?|0\.0*[1-9][0-9]*)(k|Ki|[MGT]i?)?$
                          x-kubernetes-int-or-string: true
                    kinesis:
                      type: object
                      required:
                        - connectionRef
                        - logicalId
                      description: ION documents in a Kinesis data stream.
                      properties:
                        connectionRef:
                          type: object
                          required:
                            - name
                          description: A `kinesis` connection.
                          properties:
                            name:
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              description: The name of an IngestionConnection in this namespace.
                        logicalId:
                          type: string
                          maxLength: 250
                          pattern: ^lid:\/\/[a-z0-9._:/-]+$
                          description: The `fromLogicalId` of every document.
                        localLogicalId:
                          default: lid://default
                          description: The `toLogicalId` of every document.
                          type: string
                          maxLength: 250
                          pattern: ^lid:\/\/[a-z0-9._:/-]+$
                        properties:
                          default: {}
                          description: Further `additionalProperties` of every document, such as `accountingEntity` or `custom_plant`.
                          type: object
                          additionalProperties:
                            type: string
                    files:
                      type: object
                      required:
                        - connectionRef
                      description: A file for each message, in a directory or a bucket.
                      properties:
                        connectionRef:
                          type: object
                          required:
                            - name
                          description: A `files` or `s3` connection.
                          properties:
                            name:
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              description: The name of an IngestionConnection in this namespace.
                        format:
                          default: Ndjson
                          description: The format of the files.
                          type: string
                          enum:
                            - Ndjson
                            - Csv
                            - Parquet
                        compression:
                          default: Gzip
                          description: How the files are compressed.
                          type: string
                          enum:
                            - Gzip
                            - None
                        escapeFormulas:
                          description: "For `Csv`: put an apostrophe before text that a spreadsheet would take for a formula."
                          type: boolean
                    iceberg:
                      type: object
                      required:
                        - connectionRef
                      x-kubernetes-validations:
                        - rule: has(self.catalogRef) || !has(self.__namespace__)
                          message: namespace needs a catalogRef
                          fieldPath: .namespace
                      description: An Apache Iceberg table for each object, holding its current state.
                      properties:
                        connectionRef:
                          type: object
                          required:
                            - name
                          description: A `files` or `s3` connection, which holds the tables.
                          properties:
                            name:
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              description: The name of an IngestionConnection in this namespace.
                        catalogRef:
                          description: An `icebergCatalog` connection. Without it, a table is its folder.
                          type: object
                          required:
                            - name
                          properties:
                            name:
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              description: The name of an IngestionConnection in this namespace.
                        namespace:
                          description: The tables' namespace in the catalog, with dots between its levels. By default, `default`.
                          type: string
                          minLength: 1
                          maxLength: 512
                        deletes:
                          default: Position
                          description: Position writes delete files. Rewrite replaces data files instead, for readers that apply no deletes.
                          type: string
                          enum:
                            - Position
                            - Rewrite
                        snapshotRetention:
                          default: 7d
                          description: How far back in time a table can be read.
                          type: string
                          maxLength: 32
                          pattern: ^([0-9]{1,9}(\.[0-9]+)?(ms|s|m|h|d))+$
                          title: duration
                    database:
                      type: object
                      required:
                        - connectionRef
                      description: A table for each object, holding its current state.
                      properties:
                        connectionRef:
                          type: object
                          required:
                            - name
                          description: A `postgres`, `mysql` or `sqlite` connection.
                          properties:
                            name:
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              description: The name of an IngestionConnection in this namespace.
                        schema:
                          description: The schema of the tables. By default, the connection's.
                          type: string
                          minLength: 1
                          maxLength: 512
                    http:
                      type: object
                      required:
                        - connectionRef
                      x-kubernetes-validations:
                        - rule: has(self.upsert) == has(self.delete)
                          message: set both upsert and delete, or neither
                        - rule: has(self.upsert) || !has(self.create)
                          message: create needs upsert
                          fieldPath: .create
                        - rule: "!has(self.upsert) || !has(self.path) && !has(self.maxRecords)"
                          message: path and maxRecords are for posting arrays; remove them, or remove upsert and delete
                      description: Arrays of records posted to a URL, or each row written to an application's API.
                      properties:
                        connectionRef:
                          type: object
                          required:
                            - name
                          description: An `http` connection, or an `infor` one for the APIs behind its gateway.
                          properties:
                            name:
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              description: The name of an IngestionConnection in this namespace.
                        path:
                          description: Where arrays of records are posted, after the connection's URL. It may use `{object}`.
                          type: string
                          minLength: 1
                          maxLength: 4096
                          pattern: ^[/?][^#]*$
                        headers:
                          description: Further headers of its calls. Put nothing secret here.
                          type: object
                          additionalProperties:
                            type: string
                            maxLength: 4096
                            pattern: ^[ -~]*$
                        signingSecretRef:
                          description: The key that signs each call.
                          type: object
                          required:
                            - name
                            - key
                          properties:
                            name:
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              description: The name of a Secret in this namespace.
                            key:
                              type: string
                              maxLength: 253
                              pattern: ^[-._a-zA-Z0-9]+$
                              description: The key in that Secret.
                        maxRequestSize:
                          description: The largest array to post. A larger record goes alone.
                          title: size
                          minimum: 1
                          pattern: ^([1-9][0-9]{0,14}(\.[0-9]+)?|0\.0*[1-9][0-9]*)(k|Ki|[MGT]i?)?$
                          x-kubernetes-int-or-string: true
                        maxRecords:
                          description: The most records in one array.
                          type: integer
                          minimum: 1
                        upsert:
                          description: The call that writes one row, in place of posting arrays.
                          type: object
                          required:
                            - path
                          properties:
                            method:
                              default: PUT
                              description: The HTTP method.
                              type: string
                              enum:
                                - PUT
                                - PATCH
                                - POST
                            path:
                              type: string
                              minLength: 1
                              maxLength: 4096
                              pattern: ^[/?][^#]*$
                              description: What follows the connection's URL. It may use `{object}`, `{key}` and the key's columns, as `{id}`.
                        create:
                          description: The call that adds a row for which `upsert` got 404.
                          type: object
                          required:
                            - path
                          properties:
                            method:
                              default: POST
                              description: The HTTP method.
                              type: string
                              enum:
                                - POST
                                - PUT
                            path:
                              type: string
                              minLength: 1
                              maxLength: 4096
                              pattern: ^[/?][^#]*$
                              description: What follows the connection's URL. It may use `{object}`, `{key}` and the key's columns, as `{id}`.
                        delete:
                          description: The call that deletes one row.
                          type: object
                          required:
                            - path
                          properties:
                            method:
                              default: DELETE
                              description: The HTTP method.
                              type: string
                              enum:
                                - DELETE
                                - POST
                                - PATCH
                                - PUT
                            path:
                              type: string
                              minLength: 1
                              maxLength: 4096
                              pattern: ^[/?][^#]*$
                              description: What follows the connection's URL. It may use `{object}`, `{key}` and the key's columns, as `{id}`.
                            body:
                              description: JSON to send, for an application that only marks its rows as deleted.
                              type: string
                              minLength: 1
                              maxLength: 4096
                        concurrency:
                          default: 4
                          description: "With `upsert`: how many rows of an object are written at once."
                          type: integer
                          minimum: 1
                          maximum: 64
                    topic:
                      type: object
                      required:
                        - name
                      description: A publication to a topic.
                      properties:
                        name:
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          description: One of the publisher's topics.
                    rest:
                      type: object
                      required:
                        - tokenSecretRef
                      description: Rows fetched with `POST /v1/subscriptions/{flow}/data`.
                      properties:
                        tokenSecretRef:
                          type: object
                          required:
                            - name
                            - key
                          description: The bearer token that the subscriber must present.
                          properties:
                            name:
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              description: The name of a Secret in this namespace.
                            key:
                              type: string
                              maxLength: 253
                              pattern: ^[-._a-zA-Z0-9]+$
                              description: The key in that Secret.
                        notifyUrl:
                          description: Called when data is ready.
                          type: string
                          minLength: 1
                          maxLength: 4096
                          pattern: ^https?:\/\/[^ /]+[^ ]*$
                        signingSecretRef:
                          description: The key that signs the calls to `notifyUrl`.
                          type: object
                          required:
                            - name
                            - key
                          properties:
                            name:
                              type: string
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              description: The name of a Secret in this namespace.
                            key:
                              type: string
                              maxLength: 253
                              pattern: ^[-._a-zA-Z0-9]+$
                              description: The key in that Secret.
            status:
              description: What the operator last saw.
              type: object
              properties:
                observedGeneration:
                  description: The generation that this status speaks of.
                  type: integer
                conditions:
                  description: Ready, and Reconciling or Stalled while they hold. A connection has one more for each service in use.
                  type: array
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                        description: What the condition is about, such as Ready.
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                        description: Whether it holds.
                      reason:
                        type: string
                        description: The cause, in one word.
                      message:
                        type: string
                        description: The cause and the fix.
                      lastTransitionTime:
                        type: string
                        description: When the status last changed.
                      observedGeneration:
                        description: The generation that the condition speaks of.
                        type: integer
                lag:
                  description: The age of the oldest change not yet delivered, rounded down.
                  type: string
                errors:
                  description: Messages in Error.
                  type: integer
                phase:
                  description: Starting, Loading, Running, Idle, Suspended or Deleting.
                  type: string
                holder:
                  description: The pod that reads this flow.
                  type: string
                warnings:
                  description: What deserves a look and holds up nothing.
                  type: array
                  items:
                    type: string
                abandonedObjects:
                  description: Objects that keep their rows in the destination although their table is gone, up to 100.
                  type: array
                  items:
                    type: string
                unlistedTables:
                  description: Tables that have appeared in the source since the flow began, and that it does not list, up to 100.
                  type: array
                  items:
                    type: string
                handled:
                  description: The tokens of the `publish`, `reload`, `reset` and `verify` annotations that were carried out.
                  type: object
                  additionalProperties:
                    type: string
                lastRun:
                  description: The last run of a scheduled flow.
                  type: object
                  required:
                    - trigger
                    - startedAt
                    - outcome
                  properties:
                    trigger:
                      type: string
                      description: What started it.
                    startedAt:
                      type: string
                      description: When it started.
                    endedAt:
                      description: When it ended.
                      type: string
                    outcome:
                      type: string
                      description: How it ended.
                nextRunAt:
                  description: When a scheduled flow runs next.
                  type: string
                verification:
                  description: The last comparison of destination and source.
                  type: object
                  required:
                    - endedAt
                  properties:
                    endedAt:
                      type: string
                      description: When it ended.
                    rows:
                      description: Rows compared.
                      type: integer
                    missing:
                      description: Rows that the destination lacks.
                      type: integer
                    different:
                      description: Rows with other values in the destination.
                      type: integer
                    leftOver:
                      description: Rows that only the destination has.
                      type: integer
                    differences:
                      description: The sum of the three.
                      type: integer
                    repaired:
                      description: Rows published to mend them.
                      type: integer
                    remaining:
                      description: The differences that were still there at the end.
                      type: integer
                    problem:
                      description: Why it could not be carried out.
                      type: string
                tableCounts:
                  description: The number of tables in each phase.
                  type: object
                  additionalProperties:
                    type: integer
                openGaps:
                  description: The number of tables with an open gap.
                  type: integer
                tables:
                  description: Up to 100 tables, those that need attention first.
                  type: array
                  items:
                    type: object
                    required:
                      - name
                      - phase
                    properties:
                      name:
                        type: string
                        description: The name in the source.
                      object:
                        description: The name in the destination.
                        type: string
                      phase:
                        type: string
                        description: Pending, Loading, Delivering, Sweeping, Live or Refused.
                      loadedRows:
                        description: Rows read by the load under way.
                        type: integer
                      estimatedRows:
                        description: Rows expected of the load under way.
                        type: integer
                      gap:
                        description: Changes may have gone unseen. A reload or repair closes it.
                        type: object
                        required:
                          - reason
                          - message
                          - since
                        properties:
                          reason:
                            type: string
                            description: The cause, in one word.
                          message:
                            type: string
                            description: The cause and the fix.
                          since:
                            type: string
                            description: When it was found.
                      problem:
                        description: Why the table is refused.
                        type: string
                      lastPublishedAt:
                        description: When a message of this table was last delivered.
                        type: string
                      provenAt:
                        description: When a verification last found it equal to its source.
                        type: string
                      differences:
                        description: Rows that a verification found different, and that are not known to be mended.
                        type: integer
                      rescuedRecords:
                        description: Records since its last load of which a value did not fit its column, and is in `_rescued`.
                        type: integer
                      historyColumns:
                        description: Columns that were dropped, renamed, excluded or hashed, and whose earlier values may remain in history.
                        type: array
                        items:
                          type: string
                omittedTables:
                  description: The number of tables that `tables` leaves out. `sluice status` shows them all.
                  type: integer
              default:
                observedGeneration: -1
