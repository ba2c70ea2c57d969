apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cohort
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: cohort }
