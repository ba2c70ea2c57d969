# A cohort as a GoBridge user would write it: one persistent session for both
# directions, outside stores, and the keys that vouch for things.
bridge:
  id: migrated
  deployment_mode: clustered
  cluster: { rollout: coordinated, confirm_window: 1m, members: [node-a, node-b, node-c] }

stores:
  dlq: { type: dynamodb, options: { table_name: dead-letters } }
  managed_subscriptions: { type: dynamodb, options: { table_name: subscriptions } }

routes:
  - { id: relay, receiver_id: raw, bindings: [cooked], policy: { allow_unfenced: true } }

receivers:
  - { id: raw, session_id: site, topics: [{ qos: 1, topic: "$share/migrated/events/#" }] }

bindings:
  - { id: cooked, session_id: site, sender_id: publisher, address: processed/events }

senders:
  - { id: publisher, session_id: site, options: { sender: { default_topic: processed/events } } }

sessions:
  - id: site
    session_mode: persistent
    transport: mqtt
    options:
      session:
        client_id: migrated
        client_id_suffix: hostname
        broker_url: tcp://127.0.0.1:1883
        session_expiry_interval: 600
        clean_start: false
        assert_stable_client_identity: true
