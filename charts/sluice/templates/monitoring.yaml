{{- if .Values.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "sluice.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{ merge dict .Values.podMonitor.labels (include "sluice.labels" . | fromYaml) | toJson }}
spec:
  {{- if .Values.watchNamespaces }}
  namespaceSelector: {matchNames: {{ append .Values.watchNamespaces .Release.Namespace | uniq | toJson }}}
  {{- else }}
  namespaceSelector: {any: true}
  {{- end }}
  selector:
    matchLabels: {app.kubernetes.io/name: sluice}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [operator, publisher]}
  podMetricsEndpoints:
    - {port: http, path: /metrics, interval: {{ .Values.podMonitor.interval }}}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- $spec := .Files.Get "files/alerts.yaml" | fromYaml }}
{{- with $url := .Values.prometheusRule.runbookUrl }}
{{- range (first $spec.groups).rules }}
{{- $_ := set .annotations "runbook_url" (printf "%s#%s" $url (lower .alert)) }}
{{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "sluice.name" . }}
  namespace: {{ .Release.Namespace }}
  labels: {{ merge dict .Values.prometheusRule.labels (include "sluice.labels" . | fromYaml) | toJson }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sluice.name" . }}-dashboard
  namespace: {{ .Release.Namespace }}
  labels: {{ merge dict .Values.dashboard.labels (include "sluice.labels" . | fromYaml) | toJson }}
data:
  sluice.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
