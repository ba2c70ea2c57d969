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
  /api/v1/admin/cohort:
    get:
      operationId: getCohort
      summary: Every member's health. One that does not answer within a second is unreachable
      responses:
        "200": {description: The cohort, content: {application/json: {schema: {$ref: "#/components/schemas/Cohort"}}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "429": {$ref: "#/components/responses/Throttled"}
  /api/v1/admin/config:
    get:
      operationId: getConfig
      summary: The confirmed document or another version, with its secrets redacted
      parameters:
        - {name: version, in: query, description: A version that the history still holds, schema: {type: integer, minimum: 1}}
      responses:
        "200":
          description: The document. As YAML it comes alone
          headers: {ETag: {required: true, description: The version, schema: {type: string}}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Config"}}, application/yaml: {schema: {type: object}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NotFound"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}
    post:
      operationId: postConfig
      summary: Roll out a whole document
      parameters:
        - $ref: "#/components/parameters/DryRun"
        - $ref: "#/components/parameters/Replace"
        - $ref: "#/components/parameters/DocumentName"
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/PostID"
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
  /api/v1/admin/config/rollback:
    post:
      operationId: rollBack
      summary: Roll out an earlier confirmed version again, with the secrets that it had
      parameters:
        - $ref: "#/components/parameters/DryRun"
        - $ref: "#/components/parameters/Replace"
        - $ref: "#/components/parameters/DocumentName"
        - $ref: "#/components/parameters/IfMatch"
        - $ref: "#/components/parameters/PostID"
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Rollback"}}}
      responses:
        "200": {description: No rollout started, content: {application/json: {schema: {$ref: "#/components/schemas/NotStarted"}}}}
        "202":
          description: The rollout that started
          headers: {Location: {required: true, schema: {type: string}}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Rollout"}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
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
  /api/v1/admin/rollouts/{generation}/changes:
    get:
      operationId: getChanges
      summary: How a rollout's document differs from the one that it set out to replace
      parameters: [{$ref: "#/components/parameters/Generation"}]
      responses:
        "200": {description: The changes, content: {application/json: {schema: {$ref: "#/components/schemas/RolloutChanges"}}}}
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
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /api/v1/admin/config/transactions:
    post:
      operationId: openTransaction
      summary: Open a transaction on the confirmed config
      requestBody: {content: {application/json: {schema: {$ref: "#/components/schemas/OpenTransaction"}}}}
      responses:
        "201": {description: The transaction with its config, content: {application/json: {schema: {$ref: "#/components/schemas/Transaction"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /api/v1/admin/config/transactions/{txnID}:
    get:
      operationId: getTransaction
      summary: A transaction and its redacted preview
      parameters: [{$ref: "#/components/parameters/Transaction"}]
      responses:
        "200": {description: The transaction, content: {application/json: {schema: {$ref: "#/components/schemas/Transaction"}}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}
    patch:
      operationId: patchTransaction
      summary: Merge a partial config into a transaction
      parameters: [{$ref: "#/components/parameters/Transaction"}]
      requestBody: {required: true, content: {application/json: {schema: {type: object}}, application/yaml: {schema: {type: object}}}}
      responses:
        "200": {description: The patched transaction, content: {application/json: {schema: {$ref: "#/components/schemas/Transaction"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Invalid"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}
    delete:
      operationId: discardTransaction
      summary: Discard a transaction
      parameters: [{$ref: "#/components/parameters/Transaction"}]
      responses:
        "200": {description: It is rolled_back, content: {application/json: {schema: {$ref: "#/components/schemas/Done"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /api/v1/admin/config/transactions/{txnID}/commit:
    post:
      operationId: commitTransaction
      summary: Roll a transaction out and wait for the outcome
      parameters:
        - {$ref: "#/components/parameters/Transaction"}
        - {name: replace, in: query, description: Allow a change that is not safe to make live, schema: {type: boolean}}
      responses:
        "200": {description: It is committed, content: {application/json: {schema: {$ref: "#/components/schemas/Commit"}}}}
        "202": {description: The outcome is unknown, content: {application/json: {schema: {$ref: "#/components/schemas/Commit"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Invalid"}
        "429": {$ref: "#/components/responses/Throttled"}
        "500": {description: It was aborted or reverted, content: {application/json: {schema: {oneOf: [{$ref: "#/components/schemas/Commit"}, {$ref: "#/components/schemas/Error"}]}}}}
        "503": {$ref: "#/components/responses/Unavailable"}
  /api/v1/admin/bridge:
    get:
      operationId: getBridge
      summary: This member's data plane
      responses:
        "200": {description: Its state, content: {application/json: {schema: {$ref: "#/components/schemas/Bridge"}}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "429": {$ref: "#/components/responses/Throttled"}
  /api/v1/admin/bridge/start:
    post:
      operationId: startBridge
      summary: Start this member's data plane again
      responses:
        "200": {description: It is started, content: {application/json: {schema: {$ref: "#/components/schemas/Done"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /api/v1/admin/bridge/stop:
    post:
      operationId: stopBridge
      summary: Stop this member's data plane and hand its sessions over
      responses:
        "200": {description: It is stopped, content: {application/json: {schema: {$ref: "#/components/schemas/Done"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Throttled"}
        "500": {$ref: "#/components/responses/Failed"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /api/v1/admin/routes:
    get:
      operationId: listRoutes
      summary: The routes of the running config
      responses:
        "200": {description: The routes, content: {application/json: {schema: {$ref: "#/components/schemas/RouteList"}}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /api/v1/admin/routes/{routeID}/inject:
    post:
      operationId: inject
      summary: Send one message through a route
      parameters: [{name: routeID, in: path, required: true, schema: {type: string}}]
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Inject"}}}}
      responses:
        "200": {description: It was delivered or is in the outbox, content: {application/json: {schema: {$ref: "#/components/schemas/Injected"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Invalid"}
        "429": {$ref: "#/components/responses/Throttled"}
        "500": {$ref: "#/components/responses/Failed"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /api/v1/admin/dlq:
    get:
      operationId: countDeadLetters
      summary: The exact number of dead letters that match
      parameters:
        - {$ref: "#/components/parameters/RouteFilter"}
        - {$ref: "#/components/parameters/CategoryFilter"}
        - {$ref: "#/components/parameters/Since"}
        - {$ref: "#/components/parameters/Before"}
      responses:
        "200": {description: The count, content: {application/json: {schema: {$ref: "#/components/schemas/DeadLetterSummary"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "429": {$ref: "#/components/responses/Throttled"}
        "500": {$ref: "#/components/responses/Failed"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /api/v1/admin/dlq/messages:
    get:
      operationId: listDeadLetters
      summary: A page of dead letters, oldest first, without their payloads
      parameters:
        - {$ref: "#/components/parameters/RouteFilter"}
        - {$ref: "#/components/parameters/CategoryFilter"}
        - {$ref: "#/components/parameters/Since"}
        - {$ref: "#/components/parameters/Before"}
        - {name: limit, in: query, description: Clamped to 1000, schema: {type: integer, minimum: 1, default: 100}}
        - {name: offset, in: query, schema: {type: integer, minimum: 0, maximum: 100000}}
        - {name: cursor, in: query, description: The next of an earlier page with the same filter, schema: {type: string}}
      responses:
        "200": {description: The page, content: {application/json: {schema: {$ref: "#/components/schemas/DeadLetterPage"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "429": {$ref: "#/components/responses/Throttled"}
        "500": {$ref: "#/components/responses/Failed"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /api/v1/admin/dlq/messages/{id}:
    get:
      operationId: getDeadLetter
      summary: One dead letter with its message
      parameters: [{name: id, in: path, required: true, schema: {type: string}}]
      responses:
        "200": {description: The entry, content: {application/json: {schema: {$ref: "#/components/schemas/DeadLetter"}}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "429": {$ref: "#/components/responses/Throttled"}
        "500": {$ref: "#/components/responses/Failed"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /api/v1/admin/dlq/redrive:
    post:
      operationId: redrive
      summary: Deliver dead letters and then delete them
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Redrive"}}}}
      responses:
        "200": {description: All were redriven, content: {application/json: {schema: {$ref: "#/components/schemas/Redriven"}}}}
        "207": {description: Some were not, content: {application/json: {schema: {$ref: "#/components/schemas/Redriven"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Throttled"}
        "500": {$ref: "#/components/responses/Failed"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /api/v1/admin/dlq/delete:
    post:
      operationId: deleteDeadLetters
      summary: Delete dead letters by id
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Delete"}}}}
      responses:
        "200": {description: How many there were, content: {application/json: {schema: {$ref: "#/components/schemas/Deleted"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Throttled"}
        "500": {$ref: "#/components/responses/Failed"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /api/v1/admin/dlq/delete-by-filter:
    post:
      operationId: deleteDeadLettersByFilter
      summary: Delete the oldest dead letters that match
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/DeleteByFilter"}}}}
      responses:
        "200": {description: How many there were, content: {application/json: {schema: {$ref: "#/components/schemas/Deleted"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Throttled"}
        "500": {$ref: "#/components/responses/Failed"}
        "503": {$ref: "#/components/responses/Unavailable"}
  /api/v1/admin/dlq/purge:
    post:
      operationId: purgeDeadLetters
      summary: Delete every dead letter
      requestBody: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Purge"}}}}
      responses:
        "200": {description: How many there were, content: {application/json: {schema: {$ref: "#/components/schemas/Purged"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Throttled"}
        "500": {$ref: "#/components/responses/Failed"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /api/v1/admin/members:
    get:
      operationId: listMembers
      summary: The roster, and whether this member reaches each of the others
      responses:
        "200": {description: The members, content: {application/json: {schema: {$ref: "#/components/schemas/Members"}}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}
    post:
      operationId: addMember
      summary: Invite a member, which enters the roster once it has started with --join
      parameters: [{name: Idempotency-Key, in: header, description: Makes a repeat get the first answer, schema: {type: string, maxLength: 64}}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [id, address]
              properties:
                id: {type: string}
                address: {type: string, description: The HOST:PORT of its peer port}
      responses:
        "202": {description: The members with the invited one, content: {application/json: {schema: {$ref: "#/components/schemas/Members"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /api/v1/admin/members/{id}:
    delete:
      operationId: removeMember
      summary: Take a member out, dead or alive, or withdraw an invitation
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}}
        - {name: Idempotency-Key, in: header, description: Makes a repeat get the first answer, schema: {type: string, maxLength: 64}}
      responses:
        "200": {description: The members that remain, content: {application/json: {schema: {$ref: "#/components/schemas/Members"}}}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "404": {$ref: "#/components/responses/NotFound"}
        "409": {$ref: "#/components/responses/Conflict"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Throttled"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /api/v1/admin/backup:
    get:
      operationId: backup
      summary: The config history and the stored messages, unredacted, for cohort restore
      responses:
        "200": {description: The backup file, content: {application/octet-stream: {schema: {type: string, format: binary}}}}
        "401": {$ref: "#/components/responses/Unauthorized"}
        "429": {$ref: "#/components/responses/Throttled"}
        "500": {$ref: "#/components/responses/Failed"}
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
    DryRun: {name: dry_run, in: query, description: Check it and start nothing, schema: {type: boolean}}
    Replace: {name: replace, in: query, description: Allow a change that is not safe to make live, schema: {type: boolean}}
    DocumentName: {name: name, in: query, description: What errors call the document, schema: {type: string}}
    IfMatch: {name: If-Match, in: header, description: The version that must be the confirmed one, schema: {type: string}}
    PostID: {name: Idempotency-Key, in: header, description: Makes a repeat get the first answer, schema: {type: string, maxLength: 64}}
    Transaction: {name: txnID, in: path, required: true, schema: {type: string}}
    RouteFilter: {name: route_id, in: query, schema: {type: string}}
    CategoryFilter: {name: category, in: query, schema: {type: string}}
    Since: {name: since, in: query, description: Failed at or after, schema: {$ref: "#/components/schemas/Time"}}
    Before: {name: before, in: query, description: Failed before, schema: {$ref: "#/components/schemas/Time"}}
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
        replacements: {$ref: "#/components/schemas/Replacements"}
    Replacements:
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
        plan: {$ref: "#/components/schemas/Plan"}
    Plan:
      type: object
      description: Only in the answer to a dry run
      required: [class, replacements, changes, connections, members]
      properties:
        class: {type: string, enum: [live, replacement]}
        replacements: {$ref: "#/components/schemas/Replacements"}
        changes: {$ref: "#/components/schemas/Changes"}
        connections:
          type: array
          items:
            type: object
            required: [session, effect]
            properties:
              session: {type: string}
              effect: {type: string, enum: [connects, reconnects, disconnects, resubscribes]}
        members:
          type: array
          items:
            type: object
            required: [member, buildable]
            properties: {member: {type: string}, buildable: {type: boolean}, problem: {type: string}}
        blocked: {type: string, description: Why the cohort would refuse any document now}
    Changes:
      type: array
      items:
        type: object
        required: [kind, path]
        properties:
          kind: {type: string, enum: [added, removed, changed]}
          path: {type: string, example: "routes[main].policy.max_in_flight"}
          before: {type: string}
          after: {type: string}
    RolloutChanges:
      type: object
      required: [base_version, changes]
      properties:
        base_version: {type: integer, description: 0 for the first version}
        changes: {$ref: "#/components/schemas/Changes"}
    Rollback:
      type: object
      properties:
        version: {type: integer, minimum: 0, description: 0 is the confirmed version before the current one}
    Members:
      type: object
      required: [members, quorum]
      properties:
        quorum: {type: boolean}
        members:
          type: array
          items:
            type: object
            required: [id, address, state, coordinator, reachable]
            properties:
              id: {type: string}
              address: {type: string}
              state: {type: string, enum: [invited, joining, voter, leaving]}
              coordinator: {type: boolean}
              reachable: {type: boolean}
              problem: {type: string, description: Why it is not reachable}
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
    Cohort:
      type: object
      required: [bridge_id, member_id, time, coordinator, quorum, confirmed_version, dead_letters, members]
      properties:
        bridge_id: {type: string}
        member_id: {type: string, description: The member that answered}
        time: {type: string, format: date-time, description: Its clock when it asked the others}
        coordinator: {type: string, description: Empty while there is none}
        quorum: {type: boolean}
        confirmed_version: {type: integer}
        dead_letters: {type: integer}
        rollout: {$ref: "#/components/schemas/Rollout"}
        members:
          type: array
          items:
            type: object
            required: [id, reachable]
            properties:
              id: {type: string}
              address: {type: string, description: Its peer port}
              reachable: {type: boolean}
              problem: {type: string, description: Why it is not reachable}
              faults: {type: array, items: {type: string}, description: What keeps it from running the config that it should}
              health: {$ref: "#/components/schemas/DeepHealth"}

    Verdict:
      type: object
      required: [status]
      properties:
        status: {type: string, enum: [ok, alive, not_running, unhealthy, terminal, unavailable, draining, wrong_member]}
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
        stored: {type: integer, description: Messages that this member put in the outbox}
        backlog: {type: integer, description: "Messages that wait in the outbox, from any member"}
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
    Done:
      type: object
      required: [status]
      properties:
        status: {type: string, enum: [started, stopped, rolled_back]}
    OpenTransaction:
      type: object
      properties:
        ttl: {type: string, description: Capped at 30m, default: 5m}
    Transaction:
      type: object
      required: [txn_id, created_at, expires_at, base_version, patch_count]
      properties:
        txn_id: {type: string}
        created_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/Time"}
        base_version: {type: integer}
        patch_count: {type: integer}
        config: {type: object, description: In the answer to opening}
        preview: {type: object, description: In any other answer}
        changes: {$ref: "#/components/schemas/Texts"}
        warnings: {$ref: "#/components/schemas/Texts"}
    Commit:
      type: object
      required: [status, version]
      properties:
        status: {type: string, enum: [committed, committed_applying, rolled_back]}
        version: {type: integer, description: The new version or the one that still runs; 0 if unknown}
        generation: {type: integer, description: The rollout}
        error: {type: string}
        warnings: {$ref: "#/components/schemas/Texts"}
    Bridge:
      type: object
      required: [instance_id, member_id, running, route_count]
      properties:
        instance_id: {type: string}
        member_id: {type: string}
        running: {type: boolean}
        route_count: {type: integer}
    RouteList:
      type: object
      required: [routes]
      properties:
        routes: {type: array, items: {$ref: "#/components/schemas/ListedRoute"}}
    ListedRoute:
      type: object
      required: [id, delivery_mode, dispatch_mode, max_in_flight, bindings]
      properties:
        id: {type: string}
        delivery_mode: {$ref: "#/components/schemas/DeliveryMode"}
        dispatch_mode: {$ref: "#/components/schemas/DispatchMode"}
        max_in_flight: {type: integer}
        bindings: {$ref: "#/components/schemas/Texts"}
    Inject:
      type: object
      properties:
        id: {type: string, minLength: 1, description: Generated if absent}
        subject: {type: string}
        topic: {type: string, description: By default the subject}
        payload: {type: string, format: byte}
        headers: {type: object, additionalProperties: {oneOf: [{type: string}, {type: number}, {type: boolean}]}}
    Injected:
      type: object
      required: [status, envelope_id]
      properties:
        status: {type: string, enum: [injected]}
        envelope_id: {type: string}
        warning: {type: string}
    DeadLetterSummary:
      type: object
      required: [configured, count, count_capped]
      properties:
        configured: {type: boolean}
        count: {type: integer}
        count_capped: {type: boolean, description: Always false}
    DeadLetterPage:
      type: object
      required: [messages, limit, offset, has_more]
      properties:
        messages: {type: array, items: {$ref: "#/components/schemas/DeadLetter"}}
        limit: {type: integer}
        offset: {type: integer}
        has_more: {type: boolean}
        next: {type: string, description: The cursor of the following page}
    DeadLetter:
      type: object
      required: [id, route_id, binding_id, session_id, source_id, correlation_id, subject, reason,
        category, error_code, last_error, failed_at, attempts, payload_size, truncated]
      properties:
        id: {type: string}
        route_id: {type: string}
        binding_id: {type: string}
        session_id: {type: string}
        source_id: {type: string}
        correlation_id: {type: string}
        subject: {type: string}
        reason: {type: string}
        category: {type: string}
        error_code: {type: string}
        last_error: {type: string}
        failed_at: {$ref: "#/components/schemas/Time"}
        attempts: {type: integer}
        payload_size: {type: integer, description: As received}
        truncated: {type: boolean, description: Only the start of the payload was kept}
        payload: {type: string, format: byte, description: This field and those after it are left out of a page}
        envelope_id: {type: string}
        topic: {type: string}
        headers: {type: array, items: {$ref: "#/components/schemas/Header"}}
        content_type: {type: string}
        response_topic: {type: string}
        correlation_data: {type: string, format: byte}
        retain: {type: boolean}
        expires_at: {$ref: "#/components/schemas/Time"}
    Header:
      type: object
      required: [name, value]
      properties:
        name: {type: string}
        value: {type: string}
    Redrive:
      type: object
      required: [ids]
      properties:
        ids: {type: array, items: {type: string}, minItems: 1, maxItems: 100}
        route_id: {type: string, description: Replaces the route of each entry}
        binding_id: {type: string, description: Replaces the binding of each entry}
    Redriven:
      type: object
      required: [redriven, failed]
      properties:
        redriven: {type: integer}
        failed: {type: integer}
        errors: {type: array, items: {$ref: "#/components/schemas/RedriveError"}}
    RedriveError:
      type: object
      required: [id, error, code]
      properties:
        id: {type: string}
        error: {type: string}
        code: {type: string, enum: [gone, busy, invalid, not_found, not_delivered, unavailable, outcome_unknown, not_deleted]}
    Delete:
      type: object
      required: [ids]
      properties:
        ids: {type: array, items: {type: string}, minItems: 1, maxItems: 1000}
    DeleteByFilter:
      type: object
      properties:
        route_id: {type: string}
        category: {type: string}
        since: {$ref: "#/components/schemas/Time"}
        before: {$ref: "#/components/schemas/Time"}
        limit: {type: integer, minimum: 0, maximum: 10000, description: 0 is all}
        confirm_delete_all: {type: boolean, description: Needed with no filter}
    Deleted:
      type: object
      required: [deleted]
      properties:
        deleted: {type: integer}
    Purge:
      type: object
      required: [confirm_purge_all]
      properties:
        confirm_purge_all: {type: boolean}
    Purged:
      type: object
      required: [purged]
      properties:
        purged: {type: integer}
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
