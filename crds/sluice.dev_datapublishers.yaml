# Written by `npm run generate` from the schemas in crds/.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: datapublishers.sluice.dev
spec:
  group: sluice.dev
  scope: Namespaced
  names:
    kind: DataPublisher
    listKind: DataPublisherList
    plural: datapublishers
    singular: datapublisher
    shortNames:
      - dpub
    categories:
      - sluice
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.replicas
          labelSelectorPath: .status.selector
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Pods
          type: integer
          jsonPath: .status.readyReplicas
        - name: Flows
          type: integer
          jsonPath: .status.flows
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
          description: A pool of publisher pods that runs flows.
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
              description: The size of the pool, and how it batches.
              default:
                replicas: 1
                transformers: 2
                microBatchPublishers: 4
                microBatching:
                  enabled: true
                  maxDelay: 10m
                  minMessageSize: 5M
                periodicReset: 30m
                state:
                  size: 10Gi
                topics: []
                pod: {}
              type: object
              x-kubernetes-validations:
                - rule: self.replicas <= 1 || has(self.state.postgres)
                  message: "more than one replica needs a shared store: set state.postgres.urlSecretRef"
                  fieldPath: .replicas
              properties:
                replicas:
                  default: 1
                  description: The number of pods. Above 1 it needs `state.postgres`.
                  type: integer
                  minimum: 0
                  maximum: 1000
                transformers:
                  default: 2
                  description: Worker threads in each pod that turn rows into records.
                  type: integer
                  minimum: 1
                  maximum: 256
                microBatchPublishers:
                  default: 4
                  description: Deliveries in flight from each pod.
                  type: integer
                  minimum: 1
                  maximum: 1024
                microBatching:
                  description: When the changes to a table become a message.
                  default:
                    enabled: true
                    maxDelay: 10m
                    minMessageSize: 5M
                  type: object
                  properties:
                    enabled:
                      default: true
                      description: Gather changes per table. If false, each transaction is sent by itself.
                      type: boolean
                    maxDelay:
                      default: 10m
                      description: A message is sealed once its oldest change has waited this long.
                      type: string
                      maxLength: 32
                      pattern: ^([0-9]{1,9}(\.[0-9]+)?(ms|s|m|h|d))+$
                      title: duration
                    minMessageSize:
                      description: A message is sealed once it is this large, before compression.
                      default: 5M
                      title: size
                      minimum: 1
                      pattern: ^([1-9][0-9]{0,14}(\.[0-9]+)?|0\.0*[1-9][0-9]*)(k|Ki|[MGT]i?)?$
                      x-kubernetes-int-or-string: true
                periodicReset:
                  default: 30m
                  description: Messages in Error go back to Pending this often.
                  type: string
                  maxLength: 32
                  pattern: ^([1-9][0-9]{0,8}(\.[0-9]+)?|0\.0*[1-9][0-9]*)(ms|s|m|h|d)([0-9]{1,9}(\.[0-9]+)?(ms|s|m|h))*$
                  title: duration
                state:
                  description: "The store: checkpoints, undelivered messages, topics and history."
                  default:
                    size: 10Gi
                  type: object
                  properties:
                    size:
                      description: The size of the volume. The outbox is bounded to fit it.
                      default: 10Gi
                      title: size
                      minimum: 1
                      pattern: ^([1-9][0-9]{0,14}(\.[0-9]+)?|0\.0*[1-9][0-9]*)(k|Ki|[MGT]i?)?$
                      x-kubernetes-int-or-string: true
                    storageClassName:
                      description: The class of a new volume. By default, the cluster's.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    postgres:
                      description: A store that several pods share, in place of the embedded one.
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
                topics:
                  default: []
                  description: Topics kept in the store.
                  maxItems: 1000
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
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        description: The name that flows publish and subscribe to.
                      retention:
                        description: How long published data is kept.
                        type: string
                        maxLength: 32
                        pattern: ^([1-9][0-9]{0,8}(\.[0-9]+)?|0\.0*[1-9][0-9]*)(ms|s|m|h|d)([0-9]{1,9}(\.[0-9]+)?(ms|s|m|h))*$
                        title: duration
                pod:
                  description: Settings of the pods. They have no effect outside a cluster.
                  default: {}
                  type: object
                  x-kubernetes-validations:
                    - rule: "!has(self.volumeMounts) || self.volumeMounts.all(mount, has(self.volumes) && self.volumes.exists(volume, volume.name == mount.name))"
                      message: each mount must name one of volumes
                      fieldPath: .volumeMounts
                  properties:
                    labels:
                      description: Further labels of the pods.
                      type: object
                      additionalProperties:
                        type: string
                    annotations:
                      description: Further annotations of the pods.
                      type: object
                      additionalProperties:
                        type: string
                    resources:
                      description: CPU and memory. By default, requests of 100m and 384Mi and no limits.
                      type: object
                      properties:
                        requests:
                          description: "Such as `{cpu: 500m, memory: 512Mi}`."
                          type: object
                          additionalProperties:
                            minimum: 0
                            pattern: ^[0-9.]+[a-zA-Z]{0,2}$
                            x-kubernetes-int-or-string: true
                        limits:
                          description: "Such as `{memory: 1Gi}`."
                          type: object
                          additionalProperties:
                            minimum: 0
                            pattern: ^[0-9.]+[a-zA-Z]{0,2}$
                            x-kubernetes-int-or-string: true
                    serviceAccountName:
                      description: The service account, for a cloud identity. Its Kubernetes token is never mounted.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    imagePullSecrets:
                      description: Credentials for the image's registry.
                      type: array
                      items:
                        type: object
                        required:
                          - name
                        properties:
                          name:
                            type: string
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            description: The name of a Secret in this namespace.
                    securityContext:
                      description: The user and groups of the process. Never root.
                      type: object
                      properties:
                        runAsUser:
                          description: The user ID. By default 1000, or on OpenShift the one that it assigns.
                          type: integer
                          minimum: 1
                          maximum: 2147483647
                        runAsGroup:
                          description: The group ID. By default likewise.
                          type: integer
                          minimum: 1
                          maximum: 2147483647
                        fsGroup:
                          description: The group that owns the volumes. By default likewise.
                          type: integer
                          minimum: 1
                          maximum: 2147483647
                        supplementalGroups:
                          description: Further group IDs.
                          maxItems: 64
                          type: array
                          items:
                            type: integer
                            minimum: 1
                            maximum: 2147483647
                    nodeSelector:
                      description: As in a Pod.
                      type: object
                      additionalProperties:
                        type: string
                    affinity:
                      description: As in a Pod.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    tolerations:
                      description: As in a Pod.
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    topologySpreadConstraints:
                      description: As in a Pod.
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    priorityClassName:
                      description: As in a Pod.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    env:
                      description: Environment variables.
                      maxItems: 256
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
                            maxLength: 253
                            description: The name of the variable.
                          value:
                            description: Its value.
                            type: string
                          valueFrom:
                            description: Where its value comes from, as in a Pod.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                    volumes:
                      description: Volumes, for `files` and `sqlite` connections.
                      maxItems: 32
                      type: array
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys:
                        - name
                      items:
                        type: object
                        required:
                          - name
                        x-kubernetes-validations:
                          - rule: "[has(self.persistentVolumeClaim), has(self.emptyDir), has(self.configMap), has(self.secret), has(self.csi)].exists_one(given, given)"
                            message: set exactly one of persistentVolumeClaim, emptyDir, configMap, secret, csi
                          - rule: "!self.name.startsWith('sluice-')"
                            message: names that start with sluice- are taken
                            fieldPath: .name
                        properties:
                          persistentVolumeClaim:
                            type: object
                            required:
                              - claimName
                            description: A PersistentVolumeClaim in this namespace.
                            properties:
                              claimName:
                                type: string
                                maxLength: 253
                                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                                description: The name of the claim.
                              readOnly:
                                description: Mount it read-only.
                                type: boolean
                          emptyDir:
                            type: object
                            description: A directory that lasts as long as the pod, as in a Pod.
                            x-kubernetes-preserve-unknown-fields: true
                          configMap:
                            type: object
                            description: A ConfigMap, as in a Pod.
                            x-kubernetes-preserve-unknown-fields: true
                          secret:
                            type: object
                            description: A Secret, as in a Pod. Flows cannot read it as files.
                            x-kubernetes-preserve-unknown-fields: true
                          csi:
                            type: object
                            description: An inline CSI volume, as in a Pod. Flows cannot read it as files.
                            x-kubernetes-preserve-unknown-fields: true
                          name:
                            type: string
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            description: The name that `volumeMounts` uses.
                    volumeMounts:
                      description: Where the volumes appear.
                      maxItems: 32
                      type: array
                      items:
                        type: object
                        required:
                          - name
                          - mountPath
                        x-kubernetes-validations:
                          - rule: "!self.mountPath.matches('^/(plan|state|tmp|app|proc|sys|dev)(/|$)')"
                            message: "this path is taken: choose another, such as /data"
                            fieldPath: .mountPath
                        properties:
                          name:
                            type: string
                            maxLength: 63
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            description: One of `volumes`.
                          mountPath:
                            type: string
                            maxLength: 512
                            pattern: ^(\/\.?[^/.][^/]*)+\/?$
                            description: Where it appears. Paths of `files` and `sqlite` connections must lie inside such a mount.
                          subPath:
                            description: Mount only this folder of the volume.
                            type: string
                            maxLength: 512
                          readOnly:
                            description: Mount it read-only.
                            type: boolean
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
                  description: The age of the newest moment up to which the destination is known to be complete, rounded down.
                  type: string
                errors:
                  description: Messages in Error.
                  type: integer
                replicas:
                  description: The number of pods.
                  type: integer
                readyReplicas:
                  description: The number of pods that are ready.
                  type: integer
                selector:
                  description: The label selector of the pods.
                  type: string
                store:
                  description: Embedded or Postgres.
                  type: string
                storeMark:
                  description: The last mark seen in the store. Pods that do not find it there know that it was lost or restored.
                  type: string
                flows:
                  description: The number of flows that it runs.
                  type: integer
                service:
                  description: The Service of the REST API, on port 8080.
                  type: string
                orphans:
                  description: What flows that were deleted or pointed elsewhere still have in their sources, up to 100.
                  type: array
                  items:
                    type: object
                    required:
                      - name
                      - flow
                      - connection
                      - capture
                    properties:
                      name:
                        type: string
                        description: As `sluice orphans --drop` takes it.
                      flow:
                        type: string
                        description: The flow that made it.
                      connection:
                        type: string
                        description: The IngestionConnection of its database.
                      capture:
                        type: string
                        description: Log for a slot, Triggers for triggers and their tables.
                      problem:
                        description: Why its database cannot be looked at.
                        type: string
              default:
                observedGeneration: -1
