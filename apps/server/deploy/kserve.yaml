# Heddle as a runtime of KServe, and one model on it. No cluster has run this. See docs/replicas.md.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: heddle
spec:
  annotations:
    prometheus.kserve.io/port: '8080'
    prometheus.kserve.io/path: /metrics
  supportedModelFormats:
    - name: onnx
      version: '1'
      autoSelect: false
  protocolVersions:
    - v2
  containers:
    - name: kserve-container
      image: REGISTRY/heddle:TAG # built from the Dockerfile beside this file
      args:
        - /mnt/models
        - --drain-delay=5
        - --drain-timeout=20
        # The default limits would let requests take more than the memory below. These allow MiniLM 8 rows of 512 tokens.
        - --max-body=1
        - --max-elements=4096
      ports:
        - containerPort: 8080
          protocol: TCP
      readinessProbe:
        httpGet: { path: /v2/health/ready, port: 8080 }
        periodSeconds: 2
      livenessProbe:
        httpGet: { path: /v2/health/live, port: 8080 }
        initialDelaySeconds: 5
      resources:
        requests: { cpu: '2', memory: 1Gi }
        limits: { cpu: '2', memory: 1Gi }
      securityContext:
        allowPrivilegeEscalation: false
        runAsNonRoot: true
        capabilities: { drop: [ALL] }
---
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: minilm
spec:
  predictor:
    minReplicas: 2
    maxReplicas: 8
    # For KServe on Knative. Without Knative, use `scaleMetric: cpu` and `scaleTarget: 70`.
    scaleMetric: concurrency
    scaleTarget: 4
    model:
      runtime: heddle
      modelFormat:
        name: onnx
      protocolVersion: v2
      storageUri: pvc://models/repository # holds minilm/1/model.onnx
