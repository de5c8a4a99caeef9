PREFIX ?= /usr/local
BENCH ?= .
DIST ?= dist
TARGETS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
# A release needs the standard library's security fixes. A toolchain line in go.mod would
# stop every build on a machine that cannot download it, and GOTOOLCHAIN=local ignores one.
DIST_GO ?= go$(shell cat .go-version)
# The newest heading of the changelog.
VERSION ?= $(shell awk '/^\#\# / { print $$2; exit }' CHANGELOG.md)

.PHONY: build dist docs test lint bench install

# Static, because the binary is also init inside any image.
build:
	CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o bin/ ./cmd/agentbox

dist:
	GOTOOLCHAIN=$(DIST_GO) packaging/dist $(DIST) $(VERSION) $(TARGETS)

docs:
	go test ./cmd/agentbox -run TestCommandReferenceIsCurrent -update

# The black-box tests run on their own, so that their list of skips is shown.
test: export GOFLAGS += -trimpath
test:
	go test $(TESTFLAGS) $$(go list ./... | grep -v '/integration$$')
	go test -C integration -timeout 20m -parallel 4 $(TESTFLAGS)

lint: export GOFLAGS += -trimpath
lint:
	golangci-lint run
	go vet ./...
	GOOS=darwin go vet ./...

bench:
	go test -timeout 60m -run '^$$' -bench '$(BENCH)' -benchtime 1x ./integration

install: build
	install -d $(DESTDIR)$(PREFIX)/bin
	install bin/agentbox $(DESTDIR)$(PREFIX)/bin/
