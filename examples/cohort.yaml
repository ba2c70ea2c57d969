# Three members share the orders of one broker and forward them to another.
# On each of the hosts bridge-1, bridge-2 and bridge-3:
#   COHORT_CLUSTER_SECRET=... COHORT_ADMIN_API_KEY=... cohort run --config cohort.yaml
bridge:
  id: orders
  deployment_mode: clustered
  cluster:
    rollout: coordinated
    members: [bridge-1, bridge-2, bridge-3]
    # A change that is not working on every member within this time is taken back.
    confirm_window: 30s

sessions:
  - id: shop
    transport: mqtt
    session_mode: persistent
    options:
      session:
        broker_url: ${SOURCE_URL:-tcp://127.0.0.1:1883}
        client_id: orders-in
        # Each member adds its own id, so that they do not evict each other.
        client_id_suffix: hostname
  - id: warehouse
    transport: mqtt
    options:
      session:
        broker_url: ${DESTINATION_URL:-tcp://127.0.0.1:1884}
        client_id: orders-out
        client_id_suffix: hostname

receivers:
  - id: orders
    session_id: shop
    topics:
      # The broker gives each message of a shared subscription to one member.
      - { topic: "$share/cohort/orders/+/created", qos: 1 }

senders:
  - { id: warehouse, session_id: warehouse }

bindings:
  - { id: picking, sender_id: warehouse, address: "picking/{match.1}" }

routes:
  - { id: orders-to-picking, receiver_id: orders, bindings: [picking] }
