# Routes each request to the replica that holds its prefix. It needs a Gateway named
# inference-gateway that supports the Inference Extension, and an endpoint picker, such as llm-d's,
# behind a Service named sluice-epp.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - pool.yaml
  - route.yaml
