apiVersion: v2
name: sluice
description: A Kubernetes operator that keeps a data lake equal to an operational database
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: '>=1.30.0-0'
annotations:
  artifacthub.io/license: Apache-2.0
