version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    misspell:
      ignore-rules: [mosquitto]
    nolintlint:
      require-explanation: true
      require-specific: true
    # The import directions of docs/architecture.md.
    depguard:
      rules:
        rollout:
          files: ["**/rollout/*.go", "!$test"]
          deny:
            - { pkg: github.com/cohort-bridge/cohort, desc: rollout is pure and imports nothing of ours }
        fsm:
          files: ["**/fsm/**", "!$test"]
          deny:
            - { pkg: github.com/cohort-bridge/cohort/coordinator, desc: fsm imports only rollout }
            - { pkg: github.com/cohort-bridge/cohort/dataplane, desc: fsm imports only rollout }
        coordinator:
          files: ["**/coordinator/**", "!**/coordinator/api/**", "!**/coordinator/node/**", "!$test"]
          deny:
            - { pkg: github.com/cohort-bridge/cohort/dataplane, desc: the coordinator drives a data plane through an interface }
            - { pkg: github.com/cohort-bridge/cohort/coordinator/api, desc: the API sits above the coordinator }
            - { pkg: github.com/cohort-bridge/cohort/coordinator/node, desc: the node sits above the coordinator }
        dataplane:
          files: ["**/dataplane/**", "!$test"]
          deny:
            - { pkg: github.com/cohort-bridge/cohort/coordinator, desc: the data plane declares the stores it needs }
            - { pkg: github.com/cohort-bridge/cohort/fsm, desc: the data plane declares the stores it needs }
            - { pkg: github.com/cohort-bridge/cohort/rollout, desc: the data plane knows nothing of rollouts }
        config:
          files: ["**/dataplane/config/*.go", "!$test"]
          deny:
            - { pkg: github.com/cohort-bridge/cohort, desc: config imports nothing of ours }
        product:
          files: ["**/rollout/**", "**/fsm/**", "**/coordinator/**", "**/dataplane/**", "!**/transporttest/**", "!$test"]
          deny:
            - { pkg: github.com/cohort-bridge/cohort/simulations, desc: only commands and tests use the harness }
            - { pkg: github.com/cohort-bridge/cohort/coordinator/api/apitest, desc: only tests check replies }
        commands:
          files: ["$all", "!**/cmd/**"]
          deny:
            - { pkg: github.com/cohort-bridge/cohort/cmd, desc: nothing imports the command line }
  exclusions:
    presets: [comments, std-error-handling]

formatters:
  enable: [gofmt]

run:
  allow-parallel-runners: true
