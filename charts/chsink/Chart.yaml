apiVersion: v2
name: chsink
description: An operator that gets records from pods into ClickHouse
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.33.0-0"
