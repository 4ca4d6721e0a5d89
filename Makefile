# Static builds throughout, so that the binaries, the tools and the linters share Go's build cache.
export CGO_ENABLED := 0

BERTH_CACHE ?= $(CURDIR)/.cache
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
LDFLAGS := -X github.com/berth-project/berth/internal/process/version.release=$(VERSION)

# gRPC's tracing uses templates, which keep the linker from dropping unused methods.
TAGS := grpcnotrace

# The tests and tools have modules of their own, so that embedders inherit none of their dependencies.
MODULES := . test hack/release hack/tools

PLATFORMS ?= linux/amd64 linux/arm64
KUSTOMIZATION ?= manifests

.PHONY: build binaries release-tool image push deploy undeploy dist chart demo cluster test test-unit test-compat test-sim test-e2e test-newest soak traces fuzz bench bench-quick lint vet generate verify-codegen clean

build:
	go build -tags $(TAGS) -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

binaries:
	rm -rf dist
	for platform in $(PLATFORMS); do \
	  GOOS=$${platform%/*} GOARCH=$${platform#*/} go build -tags $(TAGS) -ldflags '-s -w $(LDFLAGS)' -o dist/bin/$${platform%/*}-$${platform#*/}/ ./cmd/... || exit; \
	done

release-tool:
	go -C hack/release build -o $(BERTH_CACHE)/release .

image: binaries release-tool
	$(BERTH_CACHE)/release image

push:
	@test -n '$(IMAGE)' || { echo 'Name the image to push: IMAGE=registry/name:tag' >&2; exit 2; }
	$(MAKE) image
	$(BERTH_CACHE)/release push '$(IMAGE)' '$(KUSTOMIZATION)' >dist/deployed.yaml

deploy: push
	kubectl apply -f dist/deployed.yaml
	hack/apply-policies.sh

undeploy: build
	hack/undeploy.sh '$(KUSTOMIZATION)' bin/controller

dist: image
	VERSION='$(VERSION)' $(BERTH_CACHE)/release dist '$(or $(IMAGE),berth:$(VERSION))'

chart:
	hack/package-chart.sh '$(VERSION)' '$(IMAGE)'

demo cluster:
	@echo '==> Compiling (some minutes the first time)'
	@go -C test build -o $(BERTH_CACHE)/$@ ./cmd/$@
	@exec $(BERTH_CACHE)/$@

bench:
	go -C test build -o $(BERTH_CACHE)/bench ./cmd/bench
	exec $(BERTH_CACHE)/bench $(ARGS)

# The headline ratios, from one run each.
bench-quick:
	$(MAKE) bench ARGS="-runs 1 -only 'pods-1000|real-node'"

test: test-unit test-compat test-sim test-e2e

test-unit:
	CGO_ENABLED=1 KUBE_CACHE_MUTATION_DETECTOR=true go test -race ./...
	go -C test test -count=1 $$(go -C test list ./... | grep -v -e /e2e -e /compat -e /sim$$ -e /embed)

# Compares the checkout with the released commit, which it takes from git.
test-compat:
	go -C test test -count=1 ./compat

# Each of the ten themes gets this many histories: the same ones in every test, and new ones in every soak.
test-sim:
	go -C test test -count=1 -v ./sim -rapid.checks=400 -rapid.seed=1

soak:
	go -C test test -count=1 -v -timeout=0 ./sim -run Generated -rapid.checks=20000

traces:
	go -C test test -count=1 ./sim -run Traces -rapid.checks=400 -rapid.seed=1 -traces '$(abspath $(DIR))'

FUZZTIME ?= 100000x
fuzz:
	grep -ro --include='*_test.go' '^func Fuzz[A-Za-z]*' cmd internal pkg | while IFS=': ' read -r file _ name; do \
	  go test ./$${file%/*} -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 100x || exit; \
	done

# Verbose, so that progress and the reason for any skipped test show.
test-e2e:
	go -C test test -count=1 -v -failfast -timeout=30m -parallel=8 ./e2e $(if $(RUN),-run '$(RUN)')
	go -C test test -count=1 ./embed $(if $(RUN),-run '$(RUN)')

# Builds the Kubernetes that hack/kubernetes pins, once. That takes too long for CI.
test-newest:
	BERTH_KUBERNETES_DIR= BERTH_KUBERNETES_VERSION=newest $(MAKE) test-e2e

lint:
	go -C hack/tools build -o $(BERTH_CACHE)/golangci-lint github.com/golangci/golangci-lint/v2/cmd/golangci-lint
	for module in $(MODULES); do \
	  (cd $$module && $(BERTH_CACHE)/golangci-lint run --config $(CURDIR)/.golangci.yaml ./...) || exit; \
	done

vet:
	for module in $(MODULES); do go -C $$module vet ./... || exit; done

generate:
	hack/update-codegen.sh

verify-codegen:
	hack/verify-codegen.sh

clean:
	rm -rf bin dist $(BERTH_CACHE)
