apiVersion: apps/v1
kind: Deployment
metadata:
  name: sluice
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  progressDeadlineSeconds: 2400 # more than the startup probe allows
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sluice
        llm-d.ai/engine-type: vllm # tells the endpoint picker the names of the metrics
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      # 10 s of preStop, 45 s of SLUICE_SHUTDOWN_TIMEOUT, and time for the last errors to be sent.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: sluice
      containers:
        - name: sluice
          image: sluice:cpu
          imagePullPolicy: Always # the tag is reused, so a node's copy may be old
          envFrom:
            - configMapRef: {name: sluice}
            - secretRef: {name: sluice} # such as HF_TOKEN
          env:
            # Named, so that a mistyped Secret stops the pod and does not leave it open to all.
            - name: SLUICE_API_KEY
              valueFrom:
                secretKeyRef: {name: sluice, key: SLUICE_API_KEY}
          ports:
            - {name: http, containerPort: 8000}
          # The limits decide the number of threads and the size of the KV cache.
          resources:
            limits: {cpu: "2", memory: 4Gi}
          startupProbe: # 30 minutes to download and load
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 900
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /health, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # SIGTERM closes the port, so it waits until the pod has left every node's endpoints.
            preStop:
              exec: {command: [sleep, "10"]}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /cache}
      volumes:
        - {name: cache, emptyDir: {}}
