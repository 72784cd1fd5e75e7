# The cluster must serve the pods' metrics through the custom metrics API, as prometheus-adapter
# does. Without that, the Deployment stays at minReplicas.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: sluice
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: sluice}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Pods
      pods:
        metric: {name: "vllm:num_requests_waiting"}
        target: {type: AverageValue, averageValue: "4"}
  behavior:
    # An empty queue does not say how much room is left, so replicas leave slowly, one at a time.
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - {type: Pods, value: 1, periodSeconds: 300}
