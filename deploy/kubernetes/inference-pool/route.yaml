apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: sluice
spec:
  parentRefs:
    - name: inference-gateway
  rules:
    - matches:
        - path: {type: PathPrefix, value: /v1} # leaves out /metrics, which takes no key
      backendRefs:
        - {group: inference.networking.k8s.io, kind: InferencePool, name: sluice}
      timeouts:
        request: 0s # a gateway's default would cut long replies
