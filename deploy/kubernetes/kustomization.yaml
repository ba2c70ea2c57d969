# kubectl create secret generic cohort \
#   --from-literal=COHORT_CLUSTER_SECRET=$(openssl rand -hex 24) --from-literal=COHORT_ADMIN_API_KEY=$(openssl rand -hex 24)
# kubectl apply -k deploy/kubernetes
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [statefulset.yaml, services.yaml, disruption-budget.yaml]
images:
  - { name: cohort, newName: cohort, newTag: dev } # where you pushed the image
configMapGenerator:
  - name: cohort
    files: [bridge.yaml]
    # The file only seeds the cohort, so an edit must not restart the pods.
    options: { disableNameSuffixHash: true }
