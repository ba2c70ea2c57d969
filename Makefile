.PHONY: bench-mqtt bench-transports bench-operations dist docs build test race lint demo simulate bench

build:
	CGO_ENABLED=0 go build -o bin/cohort ./cmd/cohort

# Most tests wait on sockets and timers, so more run at once than there are cores.
test:
	skips=$$(mktemp) && trap 'sort -u "$$skips"; rm "$$skips"' EXIT && \
		COHORT_TEST_SKIPS=$$skips go test -parallel 8 $(TESTFLAGS) ./...

race:
	$(MAKE) test TESTFLAGS="-race $(TESTFLAGS)"

lint:
	go vet ./...
	golangci-lint run ./...

demo: build
	bin/cohort demo

simulate: build
	bin/cohort simulate $(or $(SIMULATEFLAGS),--all)

bench: bench-mqtt bench-transports bench-operations

bench-mqtt: build
	go run ./simulations/bench/cmd/bench -cohort bin/cohort $(BENCHFLAGS)

bench-transports:
	go test -p 1 -run NONE -bench BesideMinimalLoop -benchtime 3x ./dataplane/...

bench-operations:
	go test -run NONE -bench 'BareRaftWrite|Rollout|Operator|History' -benchtime 11x ./simulations/e2e
	go test -run NONE -bench Idle -benchtime 1x ./simulations/e2e

docs:
	go test ./cmd/cohort -run ConfigReference -update-manual

dist:
	deploy/dist.sh $(VERSION)
