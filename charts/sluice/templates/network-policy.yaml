{{- /* Ingress only: where publishers connect to is for their connections to say. */}}
{{- if .Values.networkPolicy.enabled }}
{{- $name := include "sluice.name" . }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-operator
  namespace: {{ .Release.Namespace }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/component: operator
      {{- include "sluice.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  {{- /* A rule with no peers would admit everyone. */}}
  {{- with .Values.networkPolicy.metricsFrom }}
  ingress:
    - ports: [{port: http}]
      from: {{ toJson . }}
  {{- end }}
{{- range concat .Values.watchNamespaces .Values.networkPolicy.publisherNamespaces | uniq | default (list .Release.Namespace) }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-publishers
  namespace: {{ quote . }}
  labels: {{- include "sluice.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: sluice, app.kubernetes.io/component: publisher}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: http}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ quote $.Release.Namespace }}}
          podSelector:
            matchLabels:
              app.kubernetes.io/component: operator
              {{- include "sluice.selector" $ | nindent 14 }}
        {{- /* A flow that moves is copied from one publisher to another. */}}
        - podSelector:
            matchLabels: {app.kubernetes.io/name: sluice, app.kubernetes.io/component: publisher}
        {{- range concat $.Values.networkPolicy.metricsFrom $.Values.networkPolicy.restFrom }}
        - {{ toJson . }}
        {{- end }}
{{- end }}
{{- end }}
