# Members must find each other before any is ready.
apiVersion: v1
kind: Service
metadata:
  name: cohort
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: cohort }
  ports:
    - { name: peer, port: 8083 }
    - { name: monitor, port: 8081 }
---
# A broker outage makes every member unready, which is when operators need the API most.
apiVersion: v1
kind: Service
metadata:
  name: cohort-admin
spec:
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: cohort }
  ports:
    - { name: admin, port: 8080 }
---
# For HTTP receivers and SSE senders.
apiVersion: v1
kind: Service
metadata:
  name: cohort-transport
spec:
  selector: { app.kubernetes.io/name: cohort }
  ports:
    - { name: transport, port: 8082 }
