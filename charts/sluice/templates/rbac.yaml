{{- $name := printf "%s-operator" (include "sluice.name" .) }}
{{- $role := printf "%s-operator" (include "sluice.clusterName" .) }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace) | toJson }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
---
# In its own namespace: the lease, what is kept for cleanup, the records of leftovers, and Events about namespaces that are gone.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $name }}], verbs: [get, update]}
  - {apiGroups: [''], resources: [secrets], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{ $subjects }}
---
# A ClusterRole even when it is bound namespace by namespace: a Role would go before the flows of a deleted namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
  labels: {{- include "sluice.labels" . | nindent 4 }}
rules:
  - {apiGroups: [sluice.dev], resources: [datapublishers, publicationflows], verbs: [list, watch, patch]}
  - {apiGroups: [sluice.dev], resources: [ingestionconnections], verbs: [list, watch]}
  - apiGroups: [sluice.dev]
    resources: [datapublishers/status, publicationflows/status, ingestionconnections/status]
    verbs: [patch]
  - {apiGroups: [''], resources: [secrets, services, persistentvolumeclaims], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [''], resources: [pods], verbs: [list, watch, patch, delete]}
  - {apiGroups: [apps], resources: [statefulsets], verbs: [get, list, watch, create, patch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
  {{- if .Values.watchNamespaces }}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], resourceNames: [{{ $role }}], verbs: [get, patch]}
  {{- end }}
{{- range .Values.watchNamespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if . }}RoleBinding{{ else }}ClusterRoleBinding{{ end }}
metadata:
  name: {{ $role }}
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "sluice.labels" $ | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $role }}}
subjects: {{ $subjects }}
{{- end }}
---
# For you to bind. It leaves out creating or changing a DataPublisher, which equals creating a Pod.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "sluice.clusterName" . }}-flow-author
  labels: {{- include "sluice.labels" . | nindent 4 }}
rules:
  - {apiGroups: [sluice.dev], resources: [datapublishers], verbs: [get, list, watch]}
  - apiGroups: [sluice.dev]
    resources: [publicationflows, ingestionconnections]
    verbs: [get, list, watch, create, update, patch, delete]
