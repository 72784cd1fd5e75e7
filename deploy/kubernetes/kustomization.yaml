apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
  - autoscaler.yaml

# Any option goes here as a variable. A change rolls the pods.
configMapGenerator:
  - name: sluice
    literals:
      - SLUICE_MODEL=HuggingFaceTB/SmolLM2-360M-Instruct
      # Requests past this many wait, and waiting requests are what adds replicas.
      - SLUICE_MAX_NUM_SEQS=16
      - SLUICE_SHUTDOWN_TIMEOUT=45
