# Appends each message on notes/# to a file, in capitals.
bridge:
  id: embedded
sessions:
  - id: broker
    transport: mqtt
    session_mode: persistent
    options:
      session: { broker_url: "${BROKER_URL:-tcp://127.0.0.1:1883}", client_id: embedded }
receivers:
  - { id: notes, session_id: broker, topics: [{ topic: "notes/#", qos: 1 }] }
senders:
  - { id: log, transport: file, options: { path: "${NOTES_FILE:-notes.txt}" } }
bindings:
  - { id: log, sender_id: log, address: "{match.rest}" }
processors:
  - { id: shout, type: upper }
routes:
  - { id: notes, receiver_id: notes, processors: [shout], bindings: [log] }
