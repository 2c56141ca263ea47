# Headless, so that a client sees every pod and balances its calls itself.
apiVersion: v1
kind: Service
metadata:
  name: digitserve
spec:
  clusterIP: None
  selector: { app: digitserve }
  ports:
    - { name: grpc, port: 8500, appProtocol: grpc }
    - { name: rest, port: 8501, appProtocol: http }
---
# The gRPC port lets any caller replace the server's config, so admit only those who are trusted.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: digitserve
spec:
  podSelector:
    matchLabels: { app: digitserve }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { digitserve/client: "true" }
        - podSelector:
            matchLabels: { digitserve/client: "true" }
          namespaceSelector:
            matchLabels: { digitserve/client: "true" }
      ports: [{ port: 8500 }, { port: 8501 }]
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
      ports: [{ port: 8501 }]
