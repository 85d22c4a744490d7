apiVersion: v1
kind: Service
metadata:
  {{- include "chsink.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "chsink.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
---
# Empty: the operator fills it with its certificates, and so needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  {{- include "chsink.metadata" . | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: {{ include "chsink.globalName" . }}
  labels:
    {{- include "chsink.labels" . | nindent 4 }}
webhooks:
  - name: inject.chsink.dev
    admissionReviewVersions: [v1]
    sideEffects: None
    reinvocationPolicy: IfNeeded
    # A labelled pod must not run without its sidecar. No other pod reaches the webhook.
    failurePolicy: Fail
    objectSelector:
      matchExpressions:
        - {key: chsink.dev/sink, operator: Exists}
    {{- with .Values.watchNamespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    clientConfig:
      # The operator sets caBundle.
      service:
        name: {{ include "chsink.name" . }}
        namespace: {{ .Release.Namespace | quote }}
        path: /inject
