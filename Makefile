# `make test` installs what it lacks: tools into bin/ and web/node_modules, and programs with apt or Homebrew.

GOLANGCI_LINT := bin/golangci-lint-v2.15.0
# The one inside kubectl 1.34.
KUSTOMIZE := bin/kustomize-v5.7.1
DIST ?= dist
TARGETS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
FUZZ_TIME ?= 10m
SOAK_TIME ?= 10m
MODEL_SEEDS ?= 1-1000

.PHONY: build dist web chat test lint test-go test-web fresh cross programs soak model fuzz bench

build:
	CGO_ENABLED=0 go build -trimpath -o bin/sluice ./cmd/sluice

# The version is that of web/package.json.
dist: web/node_modules
	go run ./internal/dist "$(DIST)" $(TARGETS)

web: web/node_modules
	cd web && npm run build

chat: build examples/chat/node_modules
	cd examples/chat && SLUICE=$(CURDIR)/bin/sluice npm start

test: lint fresh cross test-go test-web
	$(MAKE) soak SOAK_TIME=30s

lint: $(GOLANGCI_LINT) web/node_modules
	$(GOLANGCI_LINT) run
	go mod tidy -diff
	cd web && npm run lint
	cd examples/chat && ../../web/node_modules/.bin/biome check --error-on-warnings .

# The built files are committed, so that `go install` needs no Node. They must match their source.
fresh: web/node_modules
	@before=$$(mktemp -d) && cp -R web/dist "$$before" && $(MAKE) web && diff -r "$$before/dist" web/dist; \
	status=$$?; rm -r "$$before"; [ $$status = 0 ] || { echo "web/dist was stale: commit what make web builds" >&2; exit 1; }

cross:
	GOOS=darwin GOARCH=arm64 go build ./...
	GOOS=windows go build ./...

# One package at a time, since tests of slow and fast readers need the cores to themselves.
test-go: programs web/node_modules examples/chat/node_modules $(KUSTOMIZE)
	go test -race -p 1 ./...

test-web: programs web/node_modules examples/chat/node_modules
	cd web && npm test

soak: programs
	go test -tags soak -run TestSoak -count 1 -timeout 0 -v ./internal/e2e -soak $(SOAK_TIME)

model: programs web/node_modules
	cd web && MODEL_SEEDS=$(MODEL_SEEDS) npm test -- --maxConcurrency 6 test/model

fuzz:
	@for package in $$(go list ./...); do for target in $$(go test -list '^Fuzz' $$package | grep '^Fuzz'); do \
		go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZ_TIME) $$package || exit 1; done; done

bench: programs web/node_modules
	go test -p 1 -run '^$$' -bench . ./...
	cd web && npm run bench

programs:
	@.ci/install

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(subst bin/golangci-lint-,,$@)
	mv bin/golangci-lint $@

$(KUSTOMIZE):
	GOBIN=$(CURDIR)/bin go install sigs.k8s.io/kustomize/kustomize/v5@$(subst bin/kustomize-,,$@)
	mv bin/kustomize $@

web/node_modules: web/package-lock.json | programs
	cd web && npm ci --no-audit --no-fund
	touch $@

examples/chat/node_modules: examples/chat/package-lock.json
	cd examples/chat && npm ci --no-audit --no-fund
	touch $@
