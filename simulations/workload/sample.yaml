# One route of each kind. Its brokers are replaced like those of any other config.
bridge:
  id: sample
  deployment_mode: clustered
  cluster: { rollout: coordinated, members: [node-a, node-b, node-c], confirm_window: 5s, confirm_hold: 2s, stage_timeout: 5s }

sessions:
  - { id: shared-in, transport: mqtt, session_mode: persistent, options: { session: { broker_url: "tcp://127.0.0.1:1883", client_id: shared-in, client_id_suffix: hostname } } }
  - { id: exclusive-in, transport: mqtt, session_mode: exclusive, options: { session: { broker_url: "tcp://127.0.0.1:1883", client_id: exclusive-in } } }
  - { id: outbox-in, transport: mqtt, session_mode: exclusive, options: { session: { broker_url: "tcp://127.0.0.1:1883", client_id: outbox-in } } }
  - { id: out, transport: mqtt, options: { session: { broker_url: "tcp://127.0.0.1:1884", client_id: out, client_id_suffix: hostname } } }
  - { id: outbox-out, transport: mqtt, session_mode: exclusive, options: { session: { broker_url: "tcp://127.0.0.1:1884", client_id: outbox-out } } }

receivers:
  - { id: shared, session_id: shared-in, topics: [{ topic: "$share/sample/shared/#", qos: 1 }] }
  - { id: exclusive, session_id: exclusive-in, topics: [{ topic: "exclusive/#", qos: 1 }] }
  - { id: outbox, session_id: outbox-in, topics: [{ topic: "outbox/#", qos: 1 }] }

senders:
  - { id: out, session_id: out }
  - { id: outbox-out, session_id: outbox-out }

bindings:
  - { id: direct, sender_id: out, address: "processed/{mqtt.topic}" }
  - { id: stored, sender_id: outbox-out, address: "processed/{mqtt.topic}" }

routes:
  - { id: shared, receiver_id: shared, bindings: [direct] }
  - { id: exclusive, receiver_id: exclusive, bindings: [direct] }
  - { id: outbox, receiver_id: outbox, bindings: [stored], delivery_mode: shared_outbox }
