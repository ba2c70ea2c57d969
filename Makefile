.PHONY: build test race lint demo bench

build:
	CGO_ENABLED=0 go build -o bin/cohort ./cmd/cohort

test:
	go test $(TESTFLAGS) ./...

race:
	$(MAKE) test TESTFLAGS="-race $(TESTFLAGS)"

lint:
	go vet ./...
	golangci-lint run ./...

demo: build
	bin/cohort demo

bench: build
	go run ./simulations/bench/cmd/bench -cohort bin/cohort $(BENCHFLAGS)
