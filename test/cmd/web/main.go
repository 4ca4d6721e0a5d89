// Command web is the program in every test image. It answers HTTP with its image's version.
//
// /env/NAME answers with a variable, and /file with what the file $FILE held at the start.
// /metrics counts the requests for /, of which the version "faulty" fails every other. /exit ends the program.
// /hold/MIB takes that much memory and keeps it. With the argument "pause" it only waits,
// as a pod's sandbox does; with "sleep SECONDS" it waits and exits. With "provide REGISTRY FILE" it is a kubelet
// credential provider, which answers with the password in that file.
package main

import (
	"bytes"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

func main() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, os.Interrupt)
	switch args := os.Args[1:]; {
	case len(args) == 0:
		go serve()
	case args[0] == "sleep" && len(args) == 2:
		duration, err := time.ParseDuration(args[1] + "s")
		if err != nil {
			log.Fatal(err)
		}
		time.AfterFunc(duration, func() { stop <- os.Interrupt })
	case args[0] == "provide" && len(args) == 3:
		provideLogin(args[1], args[2])
		return
	case args[0] != "pause":
		log.Fatalf("unknown arguments %q", args)
	}
	<-stop
}

func provideLogin(registry, file string) {
	password, err := os.ReadFile(file)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf(`{"apiVersion": "credentialprovider.kubelet.k8s.io/v1", "kind": "CredentialProviderResponse",
		"cacheKeyType": "Image", "auth": {%q: {"username": "user", "password": %q}}}`, registry, password)
}

func serve() {
	mux := http.NewServeMux()
	mux.HandleFunc("/", answerWithVersion)
	mux.HandleFunc("/metrics", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, "http_requests_total %d\nhttp_errors_total %d\n", requests.Load(), failures.Load())
	})
	mux.HandleFunc("/exit", func(http.ResponseWriter, *http.Request) { os.Exit(3) })
	mux.HandleFunc("/env/{name}", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, os.Getenv(r.PathValue("name")))
	})
	file := readConfiguredFile()
	mux.HandleFunc("/file", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(file) })
	mux.HandleFunc("/hold/{mib}", holdMemory)
	server := &http.Server{Addr: ":" + os.Getenv("PORT"), Handler: mux, ReadHeaderTimeout: time.Second}
	log.Fatal(server.ListenAndServe())
}

var requests, failures atomic.Int64

func answerWithVersion(w http.ResponseWriter, _ *http.Request) {
	version := os.Getenv("VERSION")
	if number := requests.Add(1); version == "faulty" && number%2 == 0 {
		failures.Add(1)
		w.WriteHeader(http.StatusInternalServerError)
	}
	_, _ = fmt.Fprint(w, version)
}

func readConfiguredFile() []byte {
	path := os.Getenv("FILE")
	if path == "" {
		return nil
	}
	content, err := os.ReadFile(path)
	if err != nil {
		log.Fatal(err)
	}
	return content
}

var held struct {
	sync.Mutex
	blocks [][]byte
}

func holdMemory(w http.ResponseWriter, r *http.Request) {
	mebibytes, err := strconv.ParseUint(r.PathValue("mib"), 10, 10)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	// The kernel counts only the pages that have been written.
	block := bytes.Repeat([]byte{1}, int(mebibytes)<<20)
	held.Lock()
	defer held.Unlock()
	held.blocks = append(held.blocks, block)
}
