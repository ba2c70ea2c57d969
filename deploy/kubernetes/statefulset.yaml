apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cohort
spec:
  serviceName: cohort
  replicas: 3
  # The first start needs every member, so none may wait for another to be ready.
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels: { app.kubernetes.io/name: cohort }
  template:
    metadata:
      labels: { app.kubernetes.io/name: cohort }
    spec:
      # Above bridge.shutdown_timeout, which includes not_ready_delay and the drain.
      terminationGracePeriodSeconds: 40
      automountServiceAccountToken: false
      # Otherwise a Service named cohort-admin would set COHORT_ADMIN_* variables.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      affinity:
        podAntiAffinity:
          # Two members on one node would lose the quorum with it.
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { app.kubernetes.io/name: cohort }
      containers:
        - name: cohort
          image: cohort
          args: [run]
          envFrom:
            - secretRef: { name: cohort }
          env:
            - { name: COHORT_PEERS, value: "cohort-0=cohort-0.cohort:8083,cohort-1=cohort-1.cohort:8083,cohort-2=cohort-2.cohort:8083" }
            # A pod's own name may not resolve yet when it starts.
            - { name: COHORT_PEER_ADDR, value: ":8083" }
            - { name: COHORT_LOG_FORMAT, value: json }
          ports:
            - { name: admin, containerPort: 8080 }
            - { name: monitor, containerPort: 8081 }
            - { name: transport, containerPort: 8082 }
            - { name: peer, containerPort: 8083 }
          startupProbe:
            httpGet: { path: /startupz, port: monitor }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /livez, port: monitor }
            periodSeconds: 5
            timeoutSeconds: 2
            failureThreshold: 3
          readinessProbe:
            httpGet: { path: /readyz, port: monitor }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          resources:
            # No CPU limit: a throttled member misses heartbeats.
            requests: { cpu: 250m, memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/cohort, readOnly: true }
            - { name: data, mountPath: /var/lib/cohort }
      volumes:
        - name: config
          configMap: { name: cohort }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          # A full outbox (4 GiB) and DLQ (1 GiB), with room for their log and snapshots.
          requests: { storage: 20Gi }
