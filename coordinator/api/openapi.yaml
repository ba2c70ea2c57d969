openapi: 3.0.3
info:
  title: Cohort
  version: "1"
  description: >
    Paths under /api/v1/admin are on the admin listener (:8080), where any member answers for the cohort. The others are
    on the monitor listener (:8081), which speaks of one member. A GET also answers HEAD. A wrong method gets 405 with
    Allow, and an unknown path 404. JSON requests are one object of at most 1 MiB, with no unknown field.
security: [{KeyHeader: []}, {Bearer: []}]

paths:
  /api/v1/admin/openapi.yaml:
    get:
      operationId: getOpenAPI
      summary: This document
      responses:
        "200": {description: The document, content: {application/yaml: {schema: {type: object}}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "429": {$ref: "#/components/responses/Throttled"}
  /api/v1/admin/status:
    get:
      operationId: getStatus
      summary: The cohort as this member sees it
      responses:
        "200": {description: The status, content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "429": {$ref: "#/components/responses/Throttled"}
  /api/v1/admin/config:
    get:
      operationId: getConfig
      summary: The confirmed document, with its secrets redacted
      responses:
        "200":
          description: The document
          headers: {ETag: {required: true, description: The version, schema: {type: string}}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Config"}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}
    post:
      operationId: postConfig
      summary: Roll out a whole document
      parameters:
        - {name: dry_run, in: query, description: Check it and start nothing, schema: {type: boolean}}
        - {name: replace, in: query, description: Allow a change that is not safe to make live, schema: {type: boolean}}
        - {name: name, in: query, description: What errors call the document, schema: {type: string}}
        - {name: If-Match, in: header, description: The version that must be the confirmed one, schema: {type: string}}
        - {name: Idempotency-Key, in: header, description: Makes a repeat get the first answer, schema: {type: string, maxLength: 64}}
      requestBody:
        required: true
        description: At most 4 MiB. A value of [REDACTED] keeps the stored one.
        content: {application/yaml: {schema: {type: object}}, application/json: {schema: {type: object}}}
      responses:
        "200": {description: No rollout started, content: {application/json: {schema: {$ref: "#/components/schemas/NotStarted"}}}}
        "202":
          description: The rollout that started
          headers: {Location: {required: true, schema: {type: string}}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Rollout"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Invalid"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /api/v1/admin/rollouts:
    get:
      operationId: listRollouts
      summary: The recent rollouts, newest first
      responses:
        "200": {description: The history, content: {application/json: {schema: {$ref: "#/components/schemas/Rollouts"}}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /api/v1/admin/rollouts/{generation}:
    get:
      operationId: getRollout
      summary: One rollout
      parameters:
        - $ref: "#/components/parameters/Generation"
        - {name: wait, in: query, description: How long to wait for its outcome; 5m at most, schema: {type: string, example: 30s}}
      responses:
        "200": {description: The rollout, content: {application/json: {schema: {$ref: "#/components/schemas/Rollout"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /api/v1/admin/rollouts/{generation}/revert:
    post:
      operationId: revertRollout
      summary: Abort or revert a rollout that is not final
      parameters: [{$ref: "#/components/parameters/Generation"}]
      responses:
        "200": {description: The rollout, content: {application/json: {schema: {$ref: "#/components/schemas/Rollout"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /api/v1/monitor/health:
    get:
      operationId: getHealth
      summary: Whether a config is running, whatever its brokers do
      security: []
      parameters: [{$ref: "#/components/parameters/Member"}]
      responses:
        "200": {$ref: "#/components/responses/Verdict"}
        "421": {$ref: "#/components/responses/OtherMember"}
        "503": {$ref: "#/components/responses/Verdict"}
  /api/v1/monitor/live:
    get:
      operationId: getLive
      summary: Whether the member can go on without a restart
      security: []
      parameters: [{$ref: "#/components/parameters/Member"}]
      responses:
        "200": {$ref: "#/components/responses/Verdict"}
        "421": {$ref: "#/components/responses/OtherMember"}
        "503": {$ref: "#/components/responses/Verdict"}
  /api/v1/monitor/ready:
    get:
      operationId: getReady
      summary: Whether the member has reached a level, by default full
      security: []
      parameters:
        - {name: level, in: query, schema: {$ref: "#/components/schemas/Level"}}
        - $ref: "#/components/parameters/Member"
      responses:
        "200": {description: It has, content: {application/json: {schema: {$ref: "#/components/schemas/Readiness"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "421": {$ref: "#/components/responses/OtherMember"}
        "503":
          description: It has not. The body is an error when no level was asked for.
          content: {application/json: {schema: {oneOf: [{$ref: "#/components/schemas/Readiness"}, {$ref: "#/components/schemas/Error"}]}}}
  /api/v1/monitor/deephealth:
    get:
      operationId: getDeepHealth
      summary: All that the member knows of its own state
      responses:
        "200": {description: Ready for traffic, content: {application/json: {schema: {$ref: "#/components/schemas/DeepHealth"}}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503":
          description: Not ready for traffic. The body is an error when the member is wedged.
          content: {application/json: {schema: {oneOf: [{$ref: "#/components/schemas/DeepHealth"}, {$ref: "#/components/schemas/Error"}]}}}
  /api/v1/monitor/topology:
    get:
      operationId: getTopology
      summary: The running config's version and routes
      responses:
        "200": {description: The topology, content: {application/json: {schema: {$ref: "#/components/schemas/Topology"}}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /api/v1/monitor/routes:
    get:
      operationId: getRoutePolicies
      summary: The policy of each running route
      responses:
        "200": {description: The routes, content: {application/json: {schema: {$ref: "#/components/schemas/RoutePolicies"}}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /livez:
    get:
      operationId: livez
      summary: Liveness probe
      security: []
      parameters: [{$ref: "#/components/parameters/Member"}]
      responses:
        "200": {$ref: "#/components/responses/Verdict"}
        "421": {$ref: "#/components/responses/OtherMember"}
        "503": {$ref: "#/components/responses/Verdict"}
  /readyz:
    get:
      operationId: readyz
      summary: Readiness probe
      security: []
      parameters: [{$ref: "#/components/parameters/Member"}]
      responses:
        "200": {$ref: "#/components/responses/Verdict"}
        "421": {$ref: "#/components/responses/OtherMember"}
        "503": {$ref: "#/components/responses/Verdict"}
  /startupz:
    get:
      operationId: startupz
      summary: Startup probe
      security: []
      parameters: [{$ref: "#/components/parameters/Member"}]
      responses:
        "200": {$ref: "#/components/responses/Verdict"}
        "421": {$ref: "#/components/responses/OtherMember"}
        "503": {$ref: "#/components/responses/Verdict"}
  /metrics:
    get:
      operationId: getMetrics
      summary: Prometheus metrics
      security: []
      responses:
        "200": {description: The metrics, content: {text/plain: {schema: {type: string}}}}

components:
  securitySchemes:
    KeyHeader: {type: apiKey, in: header, name: X-API-Key}
    Bearer: {type: http, scheme: bearer}

  parameters:
    Generation: {name: generation, in: path, required: true, schema: {type: integer, minimum: 1}}
    Member: {name: X-Cohort-Member, in: header, description: The member that the probe is meant for, schema: {type: string}}

  responses:
    BadRequest: {description: The request is malformed, content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
    Unauthorized:
      description: The key is missing or wrong
      headers: {WWW-Authenticate: {required: true, schema: {type: string}}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    NotFound: {description: There is no such thing, content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
    Conflict: {description: The cohort's state forbids it; code says why, content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
    TooLarge: {description: The body is over its limit, content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
    OtherMember: {description: This is another member, content: {application/json: {schema: {$ref: "#/components/schemas/Verdict"}}}}
    Invalid: {description: It cannot be done as asked, content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
    Throttled:
      description: Too many wrong keys came from this address
      headers: {Retry-After: {required: true, schema: {type: integer}}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Failed: {description: The member failed at it, content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
    Unavailable: {description: The member is starting or has no quorum, content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}}
    Verdict: {description: The status alone, content: {application/json: {schema: {$ref: "#/components/schemas/Verdict"}}}}

  schemas:
    Texts: {type: array, items: {type: string}}
    Time: {type: string, format: date-time}
    Level: {type: string, enum: [live, running, connected, subscribed, full]}
    ServiceLevel: {type: string, enum: [full, degraded, none]}
    Role: {type: string, enum: [standalone, active, standby]}
    DeliveryMode: {type: string, enum: [direct_hold, shared_outbox]}
    DispatchMode: {type: string, enum: [single, fan_out]}
    Disposition: {type: string, enum: [drop, dlq]}
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string, description: The cause and the fix}
        code: {type: string, description: Tells apart refusals that share a status, example: no_quorum}
        validation_errors: {$ref: "#/components/schemas/Texts"}
        warnings: {$ref: "#/components/schemas/Texts"}
        replacements:
          type: array
          items: {type: object, required: [class, path], properties: {class: {type: string}, path: {type: string}}}
    Config:
      type: object
      required: [version, config]
      properties:
        version: {type: integer}
        config: {type: object}
    NotStarted:
      type: object
      required: [state, config_version]
      properties:
        state: {type: string, enum: [unchanged, valid]}
        config_version: {type: integer, description: The version that it was compared with}
        changes: {$ref: "#/components/schemas/Texts"}
        warnings: {$ref: "#/components/schemas/Texts"}
    Rollouts:
      type: object
      required: [rollouts]
      properties:
        rollouts: {type: array, items: {$ref: "#/components/schemas/Rollout"}}
    Rollout:
      type: object
      required: [generation, config_version, state, confirm_pending, epoch, acked, nacked, converged, posted_by]
      properties:
        generation: {type: integer}
        config_version: {type: integer}
        state: {type: string, enum: [proposed, staging, committed, confirmed, reverted, aborted]}
        confirm_pending: {type: boolean, description: The commit is a trial}
        epoch: {$ref: "#/components/schemas/Texts"}
        acked: {$ref: "#/components/schemas/Texts"}
        nacked: {$ref: "#/components/schemas/Texts"}
        converged: {$ref: "#/components/schemas/Texts"}
        reason: {type: string}
        waiting: {$ref: "#/components/schemas/Waits"}
        lagging: {$ref: "#/components/schemas/Waits"}
        unproven: {$ref: "#/components/schemas/Texts"}
        posted_by: {type: string}
        proposed_at: {$ref: "#/components/schemas/Time"}
        staging_at: {$ref: "#/components/schemas/Time"}
        committed_at: {$ref: "#/components/schemas/Time"}
        resolved_at: {$ref: "#/components/schemas/Time"}
        deadline: {$ref: "#/components/schemas/Time"}
        changes: {type: array, items: {type: string}, description: Only in the answer to a post}
        warnings: {type: array, items: {type: string}, description: Only in the answer to a post}
    Waits:
      type: array
      items: {type: object, required: [member, reason], properties: {member: {type: string}, reason: {type: string}}}
    Status:
      type: object
      required: [bridge_id, confirmed_version, dead_letters, health]
      properties:
        bridge_id: {type: string}
        confirmed_version: {type: integer}
        dead_letters: {type: integer}
        health: {$ref: "#/components/schemas/DeepHealth"}

    Verdict:
      type: object
      required: [status]
      properties:
        status: {type: string, enum: [ok, alive, not_running, unhealthy, terminal, unavailable, draining, wrong_member]}
        reason: {type: string, description: Set when a failing disk is the cause}
    Readiness:
      type: object
      required: [status]
      properties:
        status: {type: string, enum: [ready, not_ready]}
        role: {$ref: "#/components/schemas/Role"}
        level: {$ref: "#/components/schemas/Level"}
        requested: {$ref: "#/components/schemas/Level"}
        reason: {type: string, description: Set when a failing disk is the cause}
    DeepHealth:
      type: object
      required: [running, healthy, instance_id, role, ready_for_traffic, empty, service_level, level, sessions, routes, config_watch, cluster]
      properties:
        running: {type: boolean}
        healthy: {type: boolean}
        draining: {type: boolean}
        instance_id: {type: string}
        role: {$ref: "#/components/schemas/Role"}
        ready_for_traffic: {type: boolean}
        empty: {type: boolean, description: The config has no session and no route}
        service_level: {$ref: "#/components/schemas/ServiceLevel"}
        level: {$ref: "#/components/schemas/Level"}
        sessions: {type: array, items: {$ref: "#/components/schemas/SessionHealth"}}
        routes: {type: array, items: {$ref: "#/components/schemas/RouteHealth"}}
        dead_letter_error: {type: string, description: Why dead letters are waiting to be stored}
        storage_error: {type: string, description: Why writes to the data directory fail}
        config_watch: {$ref: "#/components/schemas/ConfigWatch"}
        cluster: {$ref: "#/components/schemas/Cluster"}
    SessionHealth:
      type: object
      required: [session_id, connected, has_lease, subscriptions_wanted, subscriptions_active, ready, service_level,
        unsettled_count, oldest_unsettled_age_ms, receive_window_utilization, recovery_recycle_count, connects]
      properties:
        session_id: {type: string}
        connected: {type: boolean}
        has_lease: {type: boolean}
        exclusive: {type: boolean}
        owner: {type: string, description: The member that holds the lease}
        subscriptions_wanted: {type: integer}
        subscriptions_active: {type: integer}
        active_topics: {$ref: "#/components/schemas/Texts"}
        ready: {type: boolean}
        service_level: {$ref: "#/components/schemas/ServiceLevel"}
        unsettled_count: {type: integer}
        oldest_unsettled_age_ms: {type: integer}
        receive_window_utilization: {type: number}
        recovery_recycle_count: {type: integer}
        memory_full: {type: boolean, description: The session's memory budget is used up}
        connects: {type: integer}
        last_error: {type: string}
    RouteHealth:
      type: object
      required: [id, delivery_mode, ready, in_flight, route_dead, received, delivered, dead_lettered, dropped]
      properties:
        id: {type: string}
        delivery_mode: {$ref: "#/components/schemas/DeliveryMode"}
        ready: {type: boolean}
        standby: {type: boolean, description: Another member runs the route}
        in_flight: {type: integer}
        route_dead: {type: boolean, description: Messages are waiting and none is moving}
        received: {type: integer}
        delivered: {type: integer}
        dead_lettered: {type: integer}
        dropped: {type: integer}
        last_error: {type: string}
    ConfigWatch:
      type: object
      required: [degraded, reconfigure_pending]
      properties:
        degraded: {type: boolean}
        reason: {type: string}
        reconfigure_pending: {type: boolean}
        desired_version: {type: integer}
        running_version: {type: integer}
        last_apply_error: {type: string}
        restart_required: {$ref: "#/components/schemas/Texts"}
        rollout: {$ref: "#/components/schemas/Rollout"}
    Cluster:
      type: object
      required: [member_id, coordinator, quorum, members]
      properties:
        member_id: {type: string}
        coordinator: {type: string, description: Empty while there is none}
        quorum: {type: boolean}
        members: {$ref: "#/components/schemas/Texts"}
        adopted: {$ref: "#/components/schemas/Texts"}
    Topology:
      type: object
      required: [instance_id, running, routes]
      properties:
        instance_id: {type: string}
        running: {type: boolean}
        config_version: {type: integer}
        routes:
          type: array
          items:
            type: object
            required: [id, delivery_mode, dispatch_mode]
            properties:
              id: {type: string}
              delivery_mode: {$ref: "#/components/schemas/DeliveryMode"}
              dispatch_mode: {$ref: "#/components/schemas/DispatchMode"}
    RoutePolicies:
      type: object
      required: [routes]
      properties:
        routes:
          type: array
          items:
            type: object
            required: [id, delivery_mode, dispatch_mode, max_in_flight, max_replay, ack_after, on_expired, on_perm_failure, on_filtered]
            properties:
              id: {type: string}
              delivery_mode: {$ref: "#/components/schemas/DeliveryMode"}
              dispatch_mode: {$ref: "#/components/schemas/DispatchMode"}
              max_in_flight: {type: integer}
              max_replay: {type: integer}
              ack_after: {type: string, enum: [target_accept, outbox_persist]}
              on_expired: {$ref: "#/components/schemas/Disposition"}
              on_perm_failure: {$ref: "#/components/schemas/Disposition"}
              on_filtered: {$ref: "#/components/schemas/Disposition"}
