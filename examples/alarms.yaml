# Sends overheated sensors to a pager or to a log, with a tidier payload.
#   cohort test examples/alarms.yaml examples/alarms.cases.yaml
bridge:
  id: alarms

sessions:
  - id: plant
    transport: mqtt
    session_mode: persistent
    options:
      session:
        broker_url: ${BROKER_URL:-tcp://127.0.0.1:1883}
        client_id: alarms

receivers:
  - id: readings
    session_id: plant
    topics:
      - { topic: "sensors/+/reading", qos: 1 }

processors:
  - id: hot
    type: filter
    options:
      expression: payload.celsius > 80
  - id: tidy
    type: transform
    options:
      drop_unmapped: true
      mappings:
        - { source: $.celsius, target: temperature }
        - { source: $.site, target: header.site, default_value: unknown }

senders:
  - { id: out, session_id: plant }

bindings:
  - { id: pager, sender_id: out, address: "pager/{site}/{match.1}" }
  - { id: log, sender_id: out, address: "log/{match.1}" }

routes:
  - id: alarms
    receiver_id: readings
    processors: [hot, tidy]
    bindings: [pager, log]
    resolver:
      type: rules
      default_binding: log
      rules:
        - { binding_id: pager, match: [{ field: $.temperature, operator: gte, value: 100 }] }
