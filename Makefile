# Everything here needs only Go and make, except `make servers`, which needs micromamba, and `make npm`, which needs npm.

GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
ACTIONLINT    := github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
GOVULNCHECK   := golang.org/x/vuln/cmd/govulncheck@v1.10.0
REDIS8        := redis-server=8
VALKEY        := valkey-server=9
NPM           := @asyncapi/parser@3.6.6 @stomp/stompjs@7.5.0 ws@8.23.4

PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
PKG       ?= ./...

# Where `make dist` writes, and how it compiles.
DIST       ?= dist
DIST_BUILD ?= CGO_ENABLED=0 go build -trimpath

CACHE   := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/eilbote
MODULES  = $(patsubst %/go.mod,%,$(shell find . -name go.mod -not -path '*/.*' -not -path '*/testdata/*' -not -path '*/template*/*' | sort))

# The tests run from test/, whose go.work joins both modules. The pattern "work" is all their packages,
# and the longest starts first.
PACKAGES = $(patsubst ./%,../%,$(patsubst ./...,./test/faults work,$(PKG)))

# The race detector needs cgo, and so a C compiler, everywhere but on macOS.
RACE ?= $(if $(filter 1 darwin,$(shell go env CGO_ENABLED GOOS)),-race)

# $(call tool,package@version) is where that version is installed.
tool = $(CACHE)/tools/$(notdir $1)/$(firstword $(subst @, ,$(notdir $1)))
# $(call each,command) runs a command in every module, and fails if it failed in any.
each = status=0; for module in $(MODULES); do echo "$@ $$module/..."; (cd $$module && $1) || status=1; done; exit $$status

.PHONY: help demo serve test servers npm lint build vet tidy check chaos bench dist vuln tools

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  make %-8s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: ## Run orders through the three services and check the outcome
	@go run ./examples/orders

serve: ## Serve the shop and the console on this machine (ARGS='-port 8080')
	@go run ./examples/serve $(ARGS)

# -count=1: Go's cache of results would miss a change to a file that a test under test/ reads or builds from the root.
# GORACE: by default, every program with the race detector sleeps for a second before it exits.
test: export GORACE ?= atexit_sleep_ms=0
test: ## Run the tests and list those skipped (ARGS=-short, or PKG=./broker ARGS='-run Send')
	$(if $(RACE),,@echo "Running without the race detector, which needs cgo and a C compiler.")
	@go run -C test ./internal/testreport $(RACE) -vet=off -count=1 $(ARGS) $(PACKAGES)

servers: $(CACHE)/redis8/bin/redis-server $(CACHE)/valkey/bin/valkey-server ## Install Redis 8 and Valkey for the tests (needs micromamba)

npm: ## Install the AsyncAPI parser and a STOMP client for the tests (needs npm)
	@grep -qsxF '$(NPM)' "$(CACHE)/npm/installed" || \
		{ npm install --prefix "$(CACHE)/npm" --save-exact --ignore-scripts --no-audit --no-fund --loglevel error $(NPM) && \
		echo '$(NPM)' >"$(CACHE)/npm/installed"; }

# A cached finding names the checkout in which it was made, and there it can escape the exclusions. So each has its own cache.
lint: export GOLANGCI_LINT_CACHE ?= $(CACHE)/lint$(CURDIR)
lint: tools ## Run golangci-lint on every module, and actionlint
	@$(call each,"$(call tool,$(GOLANGCI_LINT))" run --config "$(CURDIR)/.golangci.yml" ./...)
	"$(call tool,$(ACTIONLINT))" .github/workflows/*.yml

build: ## Compile every module
	@$(call each,go build -o /dev/null ./...)

vet: ## Run go vet on every module
	@$(call each,go vet ./...)

tidy: ## Check that every go.mod and go.sum is tidy
	@$(call each,go mod tidy -diff)

check: tidy build vet lint test ## All of tidy, build, vet, lint and test

chaos: ## Break real servers and workers under load, and count the effects (ARGS=-h)
	@go run -C test ./chaos $(ARGS)

bench: ## Measure Eilbote beside its peers (ARGS=-h)
	@cd bench && go run . $(ARGS)

dist: ## Build the command line into dist/, for this machine and for PLATFORMS
	@set -e; host=$$(go env GOHOSTOS)/$$(go env GOHOSTARCH); \
	for platform in $$host $(PLATFORMS); do \
		export GOOS=$${platform%/*} GOARCH=$${platform#*/}; \
		file=$(DIST)/eilbote-$$GOOS-$$GOARCH$$(go env GOEXE); \
		$(DIST_BUILD) -ldflags '-s -w' -o $$file ./cmd/eilbote; \
		if [ $$platform = "$$host" ]; then cp $$file $(DIST)/eilbote$$(go env GOEXE); fi; \
	done; ls -1 $(DIST)/*

vuln: $(call tool,$(GOVULNCHECK)) ## Look for known vulnerabilities (needs the network)
	@$(call each,"$<" ./...)

tools: $(call tool,$(GOLANGCI_LINT)) $(call tool,$(ACTIONLINT)) ## Install the pinned linters into the user's cache folder

CONDA := micromamba create --quiet --yes --override-channels --channel conda-forge

# Where conda-forge has the same version, that saves minutes of compiling.
$(CACHE)/tools/%:
	@echo "Installing $(*D) into $(@D)"
	@{ $(CONDA) --prefix "$(@D)/conda" $(subst @v,==,$(*D)) && ln -s conda/bin/$(@F) "$@"; } >/dev/null 2>&1 || \
		GOBIN="$(@D)" go install $(filter %/$(*D),$(GOLANGCI_LINT) $(ACTIONLINT) $(GOVULNCHECK))

conda = @command -v micromamba >/dev/null || { echo "make servers needs micromamba on PATH. Or install the servers yourself, and set TEST_REDIS8_SERVER and TEST_VALKEY_SERVER to their paths." >&2; exit 1; }; \
	echo "Installing $2 into $(CACHE)/$1"; $(CONDA) --prefix "$(CACHE)/$1" $2

$(CACHE)/redis8/bin/redis-server:
	$(call conda,redis8,$(REDIS8))

$(CACHE)/valkey/bin/valkey-server:
	$(call conda,valkey,$(VALKEY))
