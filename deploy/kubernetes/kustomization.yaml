# Two nodes on a Redis of yours, for Kubernetes 1.30 or later. See docs/operations.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

images:
  - name: sluice
    newName: example.com/sluice # yours, built from the Dockerfile
    newTag: "1"

resources:
  - deployment.yaml
  - service.yaml
  - metrics.yaml
  - ingress.yaml
  - disruption-budget.yaml

labels:
  - pairs: { app.kubernetes.io/name: sluice }
    includeSelectors: true

configMapGenerator:
  - name: sluice
    files: [sluice.yaml]

secretGenerator:
  - name: sluice
    envs: [secrets.env]

# With fixed names an edit reaches the running pods, and can be reloaded. Without this, each edit replaces the pods.
generatorOptions:
  disableNameSuffixHash: true
