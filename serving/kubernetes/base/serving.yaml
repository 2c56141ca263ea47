apiVersion: apps/v1
kind: Deployment
metadata:
  name: digitserve
spec:
  selector:
    matchLabels: { app: digitserve }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app: digitserve }
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8501"
        prometheus.io/path: /monitoring/prometheus/metrics
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 50
      nodeSelector: { kubernetes.io/arch: amd64 }
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: digitserve }
      containers:
        - name: serving
          image: tensorflow/serving
          # A process with PID 1 ignores a SIGTERM that it has no handler for, so bash relays it.
          command: [bash, -c, 'trap "kill %1" TERM; tensorflow_model_server "$@" & wait $!', serving]
          args:
            - --port=8500
            - --rest_api_port=8501
            - --model_config_file=/models/models.config
            - --model_config_file_poll_wait_seconds=1
            - --allow_version_labels_for_unavailable_models=true
            - --num_load_threads=2
            - --max_num_load_retries=2
            - --load_retry_interval_micros=1000000
            - --enable_batching=true
            - --batching_parameters_file=/config/batching.$(DEVICE).config
            - --grpc_max_threads=512
            - --monitoring_config_file=/config/monitoring.config
            - --enable_grpc_healthcheck_service=true
            - --enable_profiler=false
            # Clients look up the pods again only when a connection ends.
            - --grpc_channel_arguments=grpc.max_connection_age_ms=20000,grpc.max_connection_age_grace_ms=10000
            # Left alone, TensorFlow counts the node's cores and is throttled.
            - --tensorflow_intra_op_parallelism=$(CORES)
            - --tensorflow_inter_op_parallelism=$(CORES)
          env:
            - { name: DEVICE, value: cpu }
            - name: CORES
              valueFrom:
                resourceFieldRef: { resource: limits.cpu }
          ports:
            - { name: grpc, containerPort: 8500 }
            - { name: rest, containerPort: 8501 }
          resources:
            requests: { cpu: "2", memory: 1Gi }
            limits: { cpu: "2", memory: 1Gi }
          startupProbe:
            tcpSocket: { port: grpc }
            periodSeconds: 2
            failureThreshold: 90
          # gRPC health says SERVING with no model loaded. This URL needs the stable version.
          readinessProbe:
            httpGet: { port: rest, path: /v1/models/digits/labels/stable/metadata }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            grpc: { port: 8500 }
            timeoutSeconds: 5
          lifecycle:
            # The server does not drain. Outlast DNS caches and the oldest connection instead.
            preStop:
              exec:
                command: [sleep, "40"]
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: models, mountPath: /models, readOnly: true }
            - { name: config, mountPath: /config, readOnly: true }
            - { name: scratch, mountPath: /tmp }
      volumes:
        - name: models
          persistentVolumeClaim: { claimName: digitserve-models, readOnly: true }
        - name: config
          configMap: { name: digitserve-config }
        - name: scratch
          emptyDir: {}
