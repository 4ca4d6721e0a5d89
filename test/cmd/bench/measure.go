package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/simnode"
)

// bench is one run of one scenario.
type bench struct {
	*cluster.Cluster
	ctx     context.Context
	results figures
	nodes   int

	controller *cluster.Server
	daemons    *simnode.Daemons
	pprof      string
}

// steps stops at the first error.
func steps(all ...func() error) error {
	for _, step := range all {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) await(done func() (bool, error)) error {
	condition := func(context.Context) (bool, error) { return done() }
	return wait.PollUntilContextCancel(b.ctx, 20*time.Millisecond, true, condition)
}

// startController uses the default flags.
func (b *bench) startController() (err error) {
	var args []string
	if *profiles {
		b.pprof = cluster.FreeAddress()
		args = append(args, "--pprof-bind-address="+b.pprof)
	}
	b.controller, err = b.StartController(b.ctx, args...)
	if err != nil {
		return err
	}
	// A process is ready before it leads, and so before it has filled its caches.
	return b.await(func() (bool, error) { return strings.Contains(b.controller.Log(), `"Started"`), nil })
}

// stopController lets it give up its lease, so that the next one need not wait.
func (b *bench) stopController() error {
	b.controller.Signal(syscall.SIGTERM)
	_, err := b.controller.Wait(b.ctx)
	return err
}

// startBerth returns when every simulated node has a daemon that has reported.
func (b *bench) startBerth() (err error) {
	b.daemons, err = simnode.StartDaemons(b.ctx, b.Berth)
	if err != nil {
		return err
	}
	if err := b.startController(); err != nil {
		return err
	}
	allReported := func(context.Context) (bool, error) { return b.daemons.Reported() == b.nodes, nil }
	return wait.PollUntilContextCancel(b.ctx, 200*time.Millisecond, true, allReported)
}

// usage is a process's CPU seconds so far, and its resident MiB now and at its peak.
type usage struct{ cpu, resident, peak float64 }

func usageOf(process *cluster.Process) (usage, error) {
	proc, err := procfs.NewProc(process.PID())
	if err != nil {
		return usage{}, err
	}
	stat, statErr := proc.Stat()
	status, err := proc.NewStatus()
	const mebibyte = 1 << 20
	used := usage{
		cpu:      stat.CPUTime(),
		resident: float64(status.VmRSS) / mebibyte,
		peak:     float64(status.VmHWM) / mebibyte,
	}
	return used, errors.Join(statErr, err)
}

// measure records under name what work costs the process, which may be nil, and the API server.
func (b *bench) measure(name string, process *cluster.Process, work func() error) error {
	processes := map[string]*cluster.Process{"server cpu": b.Process("kube-apiserver")}
	if process != nil {
		processes["cpu"] = process
	}
	before := map[string]usage{}
	for key, p := range processes {
		var err error
		before[key], err = usageOf(p)
		if err != nil {
			return err
		}
	}
	stopProfile := b.profile(name)
	start := time.Now()
	if err := work(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	end := time.Now()
	measured := map[string]float64{"wall": end.Sub(start).Seconds()}
	for key, p := range processes {
		after, err := usageOf(p)
		if err != nil {
			return err
		}
		measured[key] = after.cpu - before[key].cpu
		if p == process {
			measured["resident"] = after.resident
			measured["peak"] = after.peak
		}
	}
	stopProfile()

	requests, err := b.requestsBetween(start, end)
	maps.Copy(measured, countWrites(requests))
	b.record(name, measured, requests)
	return err
}

// countWrites has every figure even if it is 0, since a missing one would count as not measured.
func countWrites(requests []cluster.Request) map[string]float64 {
	counts := map[string]float64{"writes": 0, "pod writes": 0, "spec writes": 0, "conflicts": 0}
	for _, r := range requests {
		if !r.Writes() {
			continue
		}
		counts["writes"]++
		if strings.HasPrefix(r.Resource, "pods") && !r.DryRun {
			counts["pod writes"]++
		}
		if r.Resource == "nodeimages" {
			counts["spec writes"]++
		}
		// A JSON patch whose test fails gets 422.
		if r.Code == http.StatusConflict || r.Code == http.StatusUnprocessableEntity {
			counts["conflicts"]++
		}
	}
	return counts
}

// record adds the figures to the results, and prints them with the requests by verb and resource.
func (b *bench) record(name string, measured map[string]float64, requests []cluster.Request) {
	fmt.Printf("%-20s", name)
	for _, key := range slices.Sorted(maps.Keys(measured)) {
		b.results.add(name+" "+key, measured[key])
		fmt.Printf(" %s=%.5g", key, measured[key])
	}
	calls := map[string]int{}
	for _, r := range requests {
		calls[r.Verb+" "+r.Resource]++
	}
	fmt.Printf("\n%20s %v\n", "", calls)
}

// requestsBetween leaves out the renewals of the leader's lease.
func (b *bench) requestsBetween(start, end time.Time) ([]cluster.Request, error) {
	requests, err := b.Requests("")
	return slices.DeleteFunc(requests, func(r cluster.Request) bool {
		outside := r.At.Before(start) || r.At.After(end)
		return r.User != cluster.Controller || r.Resource == "leases" || outside
	}), err
}
