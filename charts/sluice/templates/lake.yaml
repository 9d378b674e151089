{{- if .Values.lake.enabled }}
{{- $name := printf "%s-lake" (include "sluice.name" .) }}
{{- $address := printf "http://$(%s_SERVICE_HOST):8080" ($name | upper | replace "-" "_") }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
spec:
  selector:
    app.kubernetes.io/component: lake
    {{- include "sluice.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- if .Values.lake.persistence.enabled }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.lake.persistence.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources: {requests: {storage: {{ .Values.lake.persistence.size }}}}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/component: lake
      {{- include "sluice.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: lake
        {{- include "sluice.labels" . | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "sluice.podSecurity" . | nindent 6 }}
      containers:
        - name: lake
          {{- include "sluice.container" . | nindent 10 }}
          args:
            - lake
            - --data=/data/lake
            - --host=0.0.0.0
            - --port=8080
            - --public-url={{ .Values.lake.publicUrl | default $address }}
            - --write-ionapi=/data/lake.ionapi
          resources: {{ toJson .Values.lake.resources }}
          readinessProbe: {tcpSocket: {port: http}, periodSeconds: 3}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- if .Values.lake.persistence.enabled }}
        - {name: data, persistentVolumeClaim: {claimName: {{ $name }}}}
        {{- else }}
        - {name: data, emptyDir: {}}
        {{- end }}
{{- end }}
