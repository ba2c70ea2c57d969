#   cohort test examples/alarms.yaml examples/alarms.cases.yaml
cases:
  - name: boiling goes to the pager
    message:
      topic: sensors/7/reading
      payload: { celsius: 104.5, site: tromsø }
    expect:
      sends:
        - binding: pager
          address: pager/tromsø/7
          headers: { site: tromsø }
          payload: { temperature: 104.5 }

  - name: merely hot is logged
    message: { topic: sensors/7/reading, payload: { celsius: 85 } }
    expect:
      sends: [{ address: log/7 }]

  - name: normal readings are left out
    message: { topic: sensors/7/reading, payload: { celsius: 21 } }
    expect: { outcome: filtered }

  - name: what is not JSON is kept for a look
    message: { topic: sensors/7/reading, payload: overload }
    expect: { outcome: dead_lettered, error: JSON }
