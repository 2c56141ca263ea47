apiVersion: 1
providers:
  - { name: digitserve, type: file, options: { path: /etc/grafana/provisioning/dashboards } }
