// Package e2e tests Berth's binaries on a real control plane: on a real node where the
// kubelet or the runtime matters, and on simulated nodes elsewhere.
package e2e
