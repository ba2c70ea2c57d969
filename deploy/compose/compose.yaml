# Three members and a broker. In this directory:
#   export COHORT_CLUSTER_SECRET=$(openssl rand -hex 24) COHORT_ADMIN_API_KEY=$(openssl rand -hex 24)
#   docker compose up --build --wait
name: cohort

x-member: &member
  build: { context: ../.., dockerfile: deploy/Dockerfile }
  environment:
    COHORT_CLUSTER_SECRET: ${COHORT_CLUSTER_SECRET:?make one with openssl rand -hex 24}
    COHORT_ADMIN_API_KEY: ${COHORT_ADMIN_API_KEY:?make one with openssl rand -hex 24}
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Not on-failure, which would leave every member down after a restart of the host. No policy
  # tells exit codes apart, so follow 'cohort member remove' with 'docker compose rm --stop'.
  restart: unless-stopped
  # Above bridge.shutdown_timeout, so that a drain is never cut short.
  stop_grace_period: 40s
  depends_on: [broker]

services:
  bridge-1:
    <<: *member
    hostname: bridge-1
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["./bridge.yaml:/etc/cohort/bridge.yaml:ro", "bridge-1:/var/lib/cohort"]
  bridge-2:
    <<: *member
    hostname: bridge-2
    ports: ["127.0.0.1:8180:8080"]
    volumes: ["./bridge.yaml:/etc/cohort/bridge.yaml:ro", "bridge-2:/var/lib/cohort"]
  bridge-3:
    <<: *member
    hostname: bridge-3
    ports: ["127.0.0.1:8280:8080"]
    volumes: ["./bridge.yaml:/etc/cohort/bridge.yaml:ro", "bridge-3:/var/lib/cohort"]
  broker:
    image: eclipse-mosquitto:2
    restart: unless-stopped
    ports: ["127.0.0.1:1883:1883"]
    volumes: ["./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro", "broker:/mosquitto/data"]

volumes:
  bridge-1:
  bridge-2:
  bridge-3:
  broker:
