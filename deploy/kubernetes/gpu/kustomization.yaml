# Gives each replica one NVIDIA GPU.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

images:
  - {name: sluice, newTag: cuda}

patches:
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: sluice
      spec:
        # An old pod goes first, as a new one would wait for ever if no GPU is spare.
        strategy:
          rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
        template:
          spec:
            containers:
              - name: sluice
                env:
                  - {name: SLUICE_MAX_NUM_SEQS, value: auto}
                resources:
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: 1}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
