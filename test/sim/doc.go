// Package sim runs Berth's real controllers against a versioned in-memory API, with
// simulated kubelets, daemons and hooks, on a fake clock and in one goroutine. The same
// History always takes the same course. Package promise judges every write.
package sim
