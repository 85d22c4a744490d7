{{- /* A template, because Helm never upgrades a chart's crds/ folder. */ -}}
{{- if .Values.crds.install }}
{{ .Files.Get "files/clickhousesinks.yaml" }}
{{- end }}
