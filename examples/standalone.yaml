# One process that copies sensors/# from one broker to site-1/... on another.
#   cohort run --config examples/standalone.yaml
bridge:
  id: site-1

sessions:
  - id: edge
    transport: mqtt
    # The broker keeps what the bridge has not acknowledged, even across a crash.
    session_mode: persistent
    options:
      session:
        broker_url: ${SOURCE_URL:-tcp://127.0.0.1:1883}
        client_id: site-1-bridge
  - id: central
    transport: mqtt
    options:
      session:
        broker_url: ${DESTINATION_URL:-tcp://127.0.0.1:1884}
        client_id: site-1-uplink

receivers:
  - id: sensors
    session_id: edge
    topics:
      - { topic: "sensors/#", qos: 1 }

senders:
  - { id: uplink, session_id: central }

bindings:
  - { id: to-central, sender_id: uplink, address: "site-1/{match.rest}" }

routes:
  - { id: sensors-up, receiver_id: sensors, bindings: [to-central] }
