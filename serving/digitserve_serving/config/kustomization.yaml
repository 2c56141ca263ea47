# Kubernetes gets the same files that Compose mounts. Kustomize reads only beside or below itself.
configMapGenerator:
  - name: digitserve-config
    files: [batching.cpu.config, batching.gpu.config, monitoring.config]
