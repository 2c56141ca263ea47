apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  selector:
    matchLabels: { app: digitserve-gateway }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app: digitserve-gateway, digitserve/client: "true" }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      automountServiceAccountToken: false
      # The pause before stopping, and then up to 25 s of draining.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: digitserve-gateway }
      containers:
        - name: gateway
          image: digitserve-gateway
          args:
            - --server=dns:///digitserve:8500
            # Left alone, it would start a worker for each of the node's cores.
            - --workers=$(CORES)
            - --canary-share=$(CANARY_SHARE)
          env:
            - name: CORES
              valueFrom:
                resourceFieldRef: { resource: limits.cpu }
            - { name: CANARY_SHARE, value: "0" }
            - name: DIGITSERVE_TOKEN
              valueFrom:
                secretKeyRef: { name: gateway, key: token }
          ports:
            - { name: http, containerPort: 8080 }
          # The limit leaves each worker room to decode a very large image.
          resources:
            requests: { cpu: "2", memory: 1Gi }
            limits: { cpu: "2", memory: 4Gi }
          startupProbe:
            httpGet: { port: http, path: /healthz }
            periodSeconds: 2
            failureThreshold: 60
          readinessProbe:
            httpGet: { port: http, path: /readyz }
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { port: http, path: /healthz }
            timeoutSeconds: 5
          lifecycle:
            # Requests keep coming until every node has heard that this pod is leaving.
            preStop:
              exec:
                command: [sleep, "10"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: uploads, mountPath: /tmp }
      volumes:
        - name: uploads
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
spec:
  selector: { app: digitserve-gateway }
  ports:
    - { name: http, port: 8080, appProtocol: http }
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: gateway
spec:
  scaleTargetRef: { apiVersion: apps/v1, kind: Deployment, name: gateway }
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: { type: Utilization, averageUtilization: 60 }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: digitserve-gateway }
