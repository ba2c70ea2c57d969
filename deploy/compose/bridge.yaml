# Seeds version 1 only. After that, change the cohort with: cohort apply bridge.yaml
bridge:
  id: orders
  deployment_mode: clustered
  cluster:
    rollout: coordinated
    members: [bridge-1, bridge-2, bridge-3]
    confirm_window: 30s

sessions:
  - id: broker
    transport: mqtt
    session_mode: persistent
    options:
      session:
        broker_url: ${BROKER_URL:-tcp://broker:1883}
        client_id: orders
        client_id_suffix: hostname

receivers:
  - { id: orders, session_id: broker, topics: [{ topic: "$share/cohort/orders/#", qos: 1 }] }
senders:
  - { id: broker, session_id: broker }
bindings:
  - { id: archive, sender_id: broker, address: "archive/{mqtt.topic}" }
routes:
  - { id: archive-orders, receiver_id: orders, bindings: [archive] }
