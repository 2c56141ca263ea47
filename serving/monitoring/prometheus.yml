global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

# Alerts know a target by `app`, which on Kubernetes comes from the pod's label.
scrape_configs:
  - job_name: digitserve
    metrics_path: /monitoring/prometheus/metrics
    static_configs:
      - targets: ["serving:8501"]
        labels: { app: digitserve }
  - job_name: digitserve-gateway
    static_configs:
      - targets: ["gateway:8080"]
        labels: { app: digitserve-gateway }
