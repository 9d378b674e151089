# Written by `npm run generate` from the schemas in crds/.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ingestionconnections.sluice.dev
spec:
  group: sluice.dev
  scope: Namespaced
  names:
    kind: IngestionConnection
    listKind: IngestionConnectionList
    plural: ingestionconnections
    singular: ingestionconnection
    shortNames:
      - iconn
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
          description: One outside system, and the credentials for it.
          required:
            - spec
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
              x-kubernetes-validations:
                - rule: "[has(self.postgres), has(self.mysql), has(self.sqlite), has(self.files), has(self.s3), has(self.icebergCatalog), has(self.kinesis), has(self.http), has(self.infor)].exists_one(given, given)"
                  message: set exactly one of postgres, mysql, sqlite, files, s3, icebergCatalog, kinesis, http, infor
              description: The system. Set exactly one key.
              properties:
                postgres:
                  type: object
                  x-kubernetes-validations:
                    - rule: "[has(self.urlSecretRef), has(self.host)].exists_one(given, given)"
                      message: set exactly one of urlSecretRef, host
                    - rule: "!has(self.host) || has(self.database) && has(self.userSecretRef)"
                      message: with host, set database and userSecretRef too
                    - rule: "!has(self.urlSecretRef) || !(has(self.port) || has(self.database) || has(self.userSecretRef) || has(self.passwordSecretRef))"
                      message: port, database, userSecretRef and passwordSecretRef go with host, since a URL holds them itself
                    - rule: "!(has(self.caSecretRef) && has(self.sslMode) && self.sslMode == 'disable')"
                      message: "caSecretRef cannot be verified with sslMode: disable"
                  description: A PostgreSQL database.
                  properties:
                    urlSecretRef:
                      description: A `postgres://` URL. Or give `host` and the other parts.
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
                    host:
                      description: The server's name or address, in place of a URL.
                      type: string
                      maxLength: 253
                      pattern: ^([-A-Za-z0-9._]+|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*)$
                    port:
                      description: With `host`. By default, 5432 for PostgreSQL and 3306 for MySQL.
                      type: integer
                      minimum: 1
                      maximum: 65535
                    database:
                      description: "With `host`: the name of the database."
                      type: string
                      minLength: 1
                      maxLength: 512
                    userSecretRef:
                      description: "With `host`: the user name."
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
                    passwordSecretRef:
                      description: "With `host`: the password."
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
                    caSecretRef:
                      description: PEM certificates of the authority that must have signed the server's certificate.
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
                    sslMode:
                      description: By default, the URL's mode; else `verify-full` with `caSecretRef`, and `prefer` without.
                      type: string
                      enum:
                        - disable
                        - allow
                        - prefer
                        - require
                        - verify-ca
                        - verify-full
                mysql:
                  type: object
                  x-kubernetes-validations:
                    - rule: "[has(self.urlSecretRef), has(self.host)].exists_one(given, given)"
                      message: set exactly one of urlSecretRef, host
                    - rule: "!has(self.host) || has(self.database) && has(self.userSecretRef)"
                      message: with host, set database and userSecretRef too
                    - rule: "!has(self.urlSecretRef) || !(has(self.port) || has(self.database) || has(self.userSecretRef) || has(self.passwordSecretRef))"
                      message: port, database, userSecretRef and passwordSecretRef go with host, since a URL holds them itself
                    - rule: "!(has(self.caSecretRef) && has(self.sslMode) && self.sslMode == 'disable')"
                      message: "caSecretRef cannot be verified with sslMode: disable"
                  description: A MySQL or MariaDB database.
                  properties:
                    urlSecretRef:
                      description: A `mysql://` URL that names the database. Or give `host` and the other parts.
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
                    host:
                      description: The server's name or address, in place of a URL.
                      type: string
                      maxLength: 253
                      pattern: ^([-A-Za-z0-9._]+|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*)$
                    port:
                      description: With `host`. By default, 5432 for PostgreSQL and 3306 for MySQL.
                      type: integer
                      minimum: 1
                      maximum: 65535
                    database:
                      description: "With `host`: the name of the database."
                      type: string
                      minLength: 1
                      maxLength: 512
                    userSecretRef:
                      description: "With `host`: the user name."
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
                    passwordSecretRef:
                      description: "With `host`: the password."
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
                    caSecretRef:
                      description: PEM certificates of the authority that must have signed the server's certificate.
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
                    sslMode:
                      description: By default, the URL's mode; else `verify-full` with `caSecretRef`, and `prefer` without.
                      type: string
                      enum:
                        - disable
                        - prefer
                        - require
                        - verify-ca
                        - verify-full
                sqlite:
                  type: object
                  required:
                    - path
                  description: A SQLite database.
                  properties:
                    path:
                      type: string
                      minLength: 1
                      maxLength: 4096
                      description: The database file. In a cluster, inside a volume of the publisher's `pod`.
                files:
                  type: object
                  required:
                    - path
                  description: A directory.
                  properties:
                    path:
                      type: string
                      minLength: 1
                      maxLength: 4096
                      description: The directory. In a cluster, inside a volume of the publisher's `pod`.
                s3:
                  type: object
                  required:
                    - bucket
                  x-kubernetes-validations:
                    - rule: has(self.accessKeyIdSecretRef) == has(self.secretAccessKeySecretRef)
                      message: set both accessKeyIdSecretRef and secretAccessKeySecretRef, or neither
                  description: Amazon S3 or compatible storage.
                  properties:
                    bucket:
                      type: string
                      minLength: 1
                      maxLength: 4096
                      description: The bucket.
                    prefix:
                      description: The folder inside the bucket.
                      type: string
                      maxLength: 1024
                    region:
                      description: The AWS region. By default, that of the pod's environment.
                      type: string
                      minLength: 1
                      maxLength: 4096
                    endpoint:
                      description: The URL of a compatible service or a private endpoint. By default, AWS's own.
                      type: string
                      minLength: 1
                      maxLength: 4096
                      pattern: ^https?:\/\/[^ /]+[^ ]*$
                    accessKeyIdSecretRef:
                      description: The access key ID. Without it, the pod's AWS identity is used.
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
                    secretAccessKeySecretRef:
                      description: The secret access key.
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
                icebergCatalog:
                  type: object
                  required:
                    - url
                  x-kubernetes-validations:
                    - rule: "[has(self.tokenSecretRef), has(self.oauth2), has(self.sigv4)].filter(given, given).size() <= 1"
                      message: set at most one of tokenSecretRef, oauth2, sigv4
                  description: An Apache Iceberg REST catalog.
                  properties:
                    url:
                      type: string
                      minLength: 1
                      maxLength: 4096
                      pattern: ^https?:\/\/[^ /]+[^ ]*$
                      description: The URL of the catalog, without `/v1`.
                    warehouse:
                      description: The warehouse to ask it for, if it has several.
                      type: string
                      minLength: 1
                      maxLength: 4096
                    tokenSecretRef:
                      description: A bearer token.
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
                    oauth2:
                      description: OAuth 2.0 client credentials.
                      type: object
                      required:
                        - tokenUrl
                        - clientIdSecretRef
                        - clientSecretSecretRef
                      properties:
                        tokenUrl:
                          type: string
                          minLength: 1
                          maxLength: 4096
                          pattern: ^https?:\/\/[^ /]+[^ ]*$
                          description: The token endpoint.
                        clientIdSecretRef:
                          type: object
                          required:
                            - name
                            - key
                          description: The client ID.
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
                        clientSecretSecretRef:
                          type: object
                          required:
                            - name
                            - key
                          description: The client secret.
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
                        scope:
                          description: The scopes to ask for, separated by spaces.
                          type: string
                          minLength: 1
                          maxLength: 4096
                        parameters:
                          description: Further fields of the token request, such as `audience` or `resource`.
                          type: object
                          additionalProperties:
                            type: string
                            minLength: 1
                            maxLength: 4096
                    sigv4:
                      description: Sign requests with AWS's Signature Version 4.
                      type: object
                      x-kubernetes-validations:
                        - rule: has(self.accessKeyIdSecretRef) == has(self.secretAccessKeySecretRef)
                          message: set both accessKeyIdSecretRef and secretAccessKeySecretRef, or neither
                      properties:
                        service:
                          default: glue
                          description: "The service to sign for: `glue`, `s3tables` or `s3`."
                          type: string
                          minLength: 1
                          maxLength: 4096
                        region:
                          description: The AWS region. By default, that of the pod's environment.
                          type: string
                          minLength: 1
                          maxLength: 4096
                        accessKeyIdSecretRef:
                          description: The access key ID. Without it, the pod's AWS identity is used.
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
                        secretAccessKeySecretRef:
                          description: The secret access key.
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
                    caSecretRef:
                      description: PEM certificates of a private certificate authority to trust.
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
                    proxyUrl:
                      description: An HTTP proxy for every call.
                      type: string
                      minLength: 1
                      maxLength: 4096
                      pattern: ^https?:\/\/[^ /]+[^ ]*$
                kinesis:
                  type: object
                  required:
                    - stream
                  x-kubernetes-validations:
                    - rule: has(self.accessKeyIdSecretRef) == has(self.secretAccessKeySecretRef)
                      message: set both accessKeyIdSecretRef and secretAccessKeySecretRef, or neither
                  description: An Amazon Kinesis data stream.
                  properties:
                    stream:
                      type: string
                      minLength: 1
                      maxLength: 4096
                      description: The name of the stream.
                    region:
                      description: The AWS region. By default, that of the pod's environment.
                      type: string
                      minLength: 1
                      maxLength: 4096
                    endpoint:
                      description: The URL of a compatible service or a private endpoint. By default, AWS's own.
                      type: string
                      minLength: 1
                      maxLength: 4096
                      pattern: ^https?:\/\/[^ /]+[^ ]*$
                    accessKeyIdSecretRef:
                      description: The access key ID. Without it, the pod's AWS identity is used.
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
                    secretAccessKeySecretRef:
                      description: The secret access key.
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
                http:
                  type: object
                  required:
                    - url
                  x-kubernetes-validations:
                    - rule: "[has(self.tokenSecretRef), has(self.basic), has(self.header), has(self.oauth2)].filter(given, given).size() <= 1"
                      message: set at most one of tokenSecretRef, basic, header, oauth2
                  description: A REST or OData application.
                  properties:
                    url:
                      type: string
                      minLength: 1
                      maxLength: 4096
                      pattern: ^https?:\/\/[^ /]+[^ ]*$
                      description: What the paths of flows are added to, such as `https://api.example.com/v1`.
                    tokenSecretRef:
                      description: A bearer token.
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
                    basic:
                      description: Basic authentication.
                      type: object
                      required:
                        - userSecretRef
                      properties:
                        userSecretRef:
                          type: object
                          required:
                            - name
                            - key
                          description: The user name.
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
                        passwordSecretRef:
                          description: The password. By default, an empty one.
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
                    header:
                      description: A key in a header.
                      type: object
                      required:
                        - name
                        - valueSecretRef
                      properties:
                        name:
                          type: string
                          maxLength: 256
                          pattern: ^[-\w]+$
                          description: The name of the header, such as `X-Api-Key`.
                        valueSecretRef:
                          type: object
                          required:
                            - name
                            - key
                          description: Its whole value.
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
                    oauth2:
                      description: OAuth 2.0 client credentials.
                      type: object
                      required:
                        - tokenUrl
                        - clientIdSecretRef
                        - clientSecretSecretRef
                      properties:
                        tokenUrl:
                          type: string
                          minLength: 1
                          maxLength: 4096
                          pattern: ^https?:\/\/[^ /]+[^ ]*$
                          description: The token endpoint.
                        clientIdSecretRef:
                          type: object
                          required:
                            - name
                            - key
                          description: The client ID.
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
                        clientSecretSecretRef:
                          type: object
                          required:
                            - name
                            - key
                          description: The client secret.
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
                        scope:
                          description: The scopes to ask for, separated by spaces.
                          type: string
                          minLength: 1
                          maxLength: 4096
                        parameters:
                          description: Further fields of the token request, such as `audience` or `resource`.
                          type: object
                          additionalProperties:
                            type: string
                            minLength: 1
                            maxLength: 4096
                    caSecretRef:
                      description: PEM certificates of a private certificate authority to trust.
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
                    proxyUrl:
                      description: An HTTP proxy for every call.
                      type: string
                      minLength: 1
                      maxLength: 4096
                      pattern: ^https?:\/\/[^ /]+[^ ]*$
                    headers:
                      description: Further headers of every call. Put nothing secret here.
                      type: object
                      additionalProperties:
                        type: string
                        maxLength: 4096
                        pattern: ^[ -~]*$
                    requestsPerMinute:
                      description: The most calls that a pod makes to this host in any minute.
                      type: integer
                      minimum: 1
                      maximum: 1000000
                infor:
                  type: object
                  required:
                    - logicalId
                  x-kubernetes-validations:
                    - rule: has(self.ionApiSecretRef) || has(self.messaging) && has(self.messaging.ionApiSecretRef) || has(self.catalog) && has(self.catalog.ionApiSecretRef) || has(self.batchIngestion) && has(self.batchIngestion.ionApiSecretRef) || has(self.streamingIngestion) && has(self.streamingIngestion.ionApiSecretRef) || has(self.tenantId) && (has(self.messaging) && has(self.messaging.oauth1) || has(self.catalog) && has(self.catalog.oauth1))
                      message: set ionApiSecretRef, or else tenantId and the oauth1 keys of messaging and catalog
                  description: "An Infor OS tenant: its Data Lake, Data Catalog and ION Messaging Service."
                  properties:
                    ionApiSecretRef:
                      description: "The .ionapi file: OAuth 2.0 credentials, tenant and URLs. Not needed with `oauth1` and `tenantId`."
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
                    logicalId:
                      type: string
                      maxLength: 250
                      pattern: ^lid:\/\/[a-z0-9._:/-]+$
                      description: The logical ID that data is sent from, such as `lid://acme.erp.prod`.
                    tenantId:
                      description: The tenant. By default, that of the .ionapi file.
                      type: string
                      minLength: 1
                      maxLength: 4096
                    caSecretRef:
                      description: PEM certificates of a private certificate authority to trust.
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
                    proxyUrl:
                      description: An HTTP proxy for every call to Infor.
                      type: string
                      minLength: 1
                      maxLength: 4096
                      pattern: ^https?:\/\/[^ /]+[^ ]*$
                    visibilityDelay:
                      description: How long after its delivery a record may still be unreadable. Verification and repair wait that long.
                      type: string
                      maxLength: 32
                      pattern: ^([0-9]{1,9}(\.[0-9]+)?(ms|s|m|h|d))+$
                      title: duration
                    dailyCalls:
                      default: 25000
                      description: "The most calls a day that a publisher makes of its own accord: polls, checks and verification."
                      type: integer
                      minimum: 100
                      maximum: 100000000
                    messaging:
                      description: The ION Messaging Service (IMS).
                      type: object
                      x-kubernetes-validations:
                        - rule: "!(has(self.oauth1) && has(self.ionApiSecretRef))"
                          message: set oauth1 or ionApiSecretRef, not both
                      properties:
                        url:
                          description: The IMS endpoint without `/service/`. By default, derived from the .ionapi file.
                          type: string
                          minLength: 1
                          maxLength: 4096
                          pattern: ^https?:\/\/[^ /]+[^ ]*$
                        logicalId:
                          description: The logical ID of the IMS connection point. By default, the connection's.
                          type: string
                          maxLength: 250
                          pattern: ^lid:\/\/[a-z0-9._:/-]+$
                        localLogicalId:
                          default: lid://default
                          description: The logical ID that messages are addressed to.
                          type: string
                          maxLength: 250
                          pattern: ^lid:\/\/[a-z0-9._:/-]+$
                        oauth1:
                          description: Use OAuth 1.0a for this service, in place of OAuth 2.0.
                          type: object
                          required:
                            - consumerKeySecretRef
                            - secretKeySecretRef
                          properties:
                            consumerKeySecretRef:
                              type: object
                              required:
                                - name
                                - key
                              description: The consumer key.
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
                            secretKeySecretRef:
                              type: object
                              required:
                                - name
                                - key
                              description: The secret key.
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
                            signatureMethod:
                              default: HMAC-SHA256
                              description: How requests are signed.
                              type: string
                              enum:
                                - HMAC-SHA256
                                - HMAC-SHA1
                        ionApiSecretRef:
                          description: An .ionapi file for this service, in place of the connection's.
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
                    catalog:
                      description: The Data Catalog.
                      type: object
                      x-kubernetes-validations:
                        - rule: "!(has(self.oauth1) && has(self.ionApiSecretRef))"
                          message: set oauth1 or ionApiSecretRef, not both
                      properties:
                        url:
                          description: Such as `https://HOST/datacatalog/v1/document/json`. By default, derived from the .ionapi file.
                          type: string
                          minLength: 1
                          maxLength: 4096
                          pattern: ^https?:\/\/[^ /]+[^ ]*$
                        oauth1:
                          description: Use OAuth 1.0a for this service, in place of OAuth 2.0.
                          type: object
                          required:
                            - consumerKeySecretRef
                            - secretKeySecretRef
                          properties:
                            consumerKeySecretRef:
                              type: object
                              required:
                                - name
                                - key
                              description: The consumer key.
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
                            secretKeySecretRef:
                              type: object
                              required:
                                - name
                                - key
                              description: The secret key.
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
                            signatureMethod:
                              default: HMAC-SHA256
                              description: How requests are signed.
                              type: string
                              enum:
                                - HMAC-SHA256
                                - HMAC-SHA1
                        ionApiSecretRef:
                          description: An .ionapi file for this service, in place of the connection's.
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
                    batchIngestion:
                      description: Data Lake Batch Ingestion.
                      type: object
                      x-kubernetes-validations:
                        - rule: "!has(self.oauth1)"
                          message: "batch and streaming ingestion need OAuth 2.0: remove oauth1, and set ionApiSecretRef"
                      properties:
                        url:
                          description: The Batch Ingestion endpoint. By default, derived from the .ionapi file.
                          type: string
                          minLength: 1
                          maxLength: 4096
                          pattern: ^https?:\/\/[^ /]+[^ ]*$
                        ionApiSecretRef:
                          description: An .ionapi file for this service, in place of the connection's.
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
                        oauth1:
                          description: "Refused: this service needs OAuth 2.0."
                          type: object
                          required:
                            - consumerKeySecretRef
                            - secretKeySecretRef
                          properties:
                            consumerKeySecretRef:
                              type: object
                              required:
                                - name
                                - key
                              description: The consumer key.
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
                            secretKeySecretRef:
                              type: object
                              required:
                                - name
                                - key
                              description: The secret key.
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
                            signatureMethod:
                              default: HMAC-SHA256
                              description: How requests are signed.
                              type: string
                              enum:
                                - HMAC-SHA256
                                - HMAC-SHA1
                    streamingIngestion:
                      description: Data Lake Streaming Ingestion. Without it, changes use batch ingestion.
                      type: object
                      required:
                        - url
                      x-kubernetes-validations:
                        - rule: "!has(self.oauth1)"
                          message: "batch and streaming ingestion need OAuth 2.0: remove oauth1, and set ionApiSecretRef"
                      properties:
                        url:
                          type: string
                          minLength: 1
                          maxLength: 4096
                          pattern: ^wss?:\/\/[^ /]+[^ ]*$
                          description: The WebSocket URL. It cannot be derived.
                        ionApiSecretRef:
                          description: An .ionapi file for this service, in place of the connection's.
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
                        oauth1:
                          description: "Refused: this service needs OAuth 2.0."
                          type: object
                          required:
                            - consumerKeySecretRef
                            - secretKeySecretRef
                          properties:
                            consumerKeySecretRef:
                              type: object
                              required:
                                - name
                                - key
                              description: The consumer key.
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
                            secretKeySecretRef:
                              type: object
                              required:
                                - name
                                - key
                              description: The secret key.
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
                            signatureMethod:
                              default: HMAC-SHA256
                              description: How requests are signed.
                              type: string
                              enum:
                                - HMAC-SHA256
                                - HMAC-SHA1
            status:
              description: What the last check found.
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
                handled:
                  description: The token of the `check` annotation that was carried out.
                  type: object
                  additionalProperties:
                    type: string
              default:
                observedGeneration: -1
