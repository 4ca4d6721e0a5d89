package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/berth-project/berth/test/cluster"
)

// profile stores CPU profiles of the API server and the controller for every three seconds
// until stop, and then the controller's heap. Those that cannot be had are left out.
func (b *bench) profile(name string) (stop func()) {
	if !*profiles {
		return func() {}
	}
	store := func(file string, data []byte, err error) {
		if err == nil {
			_ = os.WriteFile(filepath.Join(*out, strings.ReplaceAll(name, " ", "-")+"."+file), data, 0o644)
		}
	}
	ofController := func(file, path string) error {
		text, err := cluster.Get(b.ctx, "http://"+b.pprof+"/debug/pprof/"+path)
		store(file, []byte(text), err)
		return err
	}
	ctx, cancel := context.WithCancel(b.ctx)
	var running sync.WaitGroup
	running.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			request := b.Kube.Discovery().RESTClient().Get().AbsPath("/debug/pprof/profile").Param("seconds", "3")
			data, err := request.DoRaw(b.ctx)
			store(fmt.Sprint("server.", i), data, err)
		}
	})
	running.Go(func() {
		for i := 0; b.pprof != "" && ctx.Err() == nil; i++ {
			if err := ofController(fmt.Sprint("cpu.", i), "profile?seconds=3"); err != nil {
				return
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
		if b.pprof != "" {
			_ = ofController("heap", "heap?gc=1")
		}
	}
}
