apiVersion: inference.networking.k8s.io/v1
kind: InferencePool
metadata:
  name: sluice
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: sluice
  targetPorts:
    - number: 8000
  endpointPickerRef:
    name: sluice-epp
    port: {number: 9002}
    failureMode: FailOpen
