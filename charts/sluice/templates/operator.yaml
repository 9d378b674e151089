{{- $name := printf "%s-operator" (include "sluice.name" .) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      app.kubernetes.io/component: operator
      {{- include "sluice.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
        app.kubernetes.io/component: operator
        {{- include "sluice.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 10
      {{- include "sluice.podSecurity" . | nindent 6 }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: operator
          {{- include "sluice.container" . | nindent 10 }}
          args:
            - operator
            - --listen=0.0.0.0:8080
            - --image={{ include "sluice.image" . }}
            - --image-pull-policy={{ .Values.image.pullPolicy }}
            {{- if include "sluice.openShift" . }}
            - --assigned-user
            {{- end }}
            - --lease={{ $name }}
            - --finalizer-timeout={{ .Values.finalizerTimeout }}
            - --log-level={{ .Values.logLevel }}
            {{- range .Values.watchNamespaces }}
            - --watch-namespace={{ . }}
            {{- end }}
            {{- if .Values.watchNamespaces }}
            - --role-binding={{ include "sluice.clusterName" . }}-operator
            {{- end }}
          resources: {{ toJson .Values.resources }}
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 90}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 10, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 3, timeoutSeconds: 5}
