# Seeds version 1 only. After that, change the cohort with: cohort apply bridge.yaml
bridge:
  id: orders
  deployment_mode: clustered
  # Services stop sending to a pod some seconds after it is told to end.
  not_ready_delay: 5s
  # Keep terminationGracePeriodSeconds above this.
  shutdown_timeout: 30s
  cluster:
    rollout: coordinated
    members: [cohort-0, cohort-1, cohort-2]
    confirm_window: 30s

sessions:
  - id: broker
    transport: mqtt
    session_mode: persistent
    options:
      session:
        broker_url: ${BROKER_URL:-tcp://mosquitto:1883}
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
