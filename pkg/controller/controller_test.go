package controller_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/informers"
	kubefake "k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/pkg/client/clientset/versioned/fake"
	"github.com/berth-project/berth/pkg/client/informers/externalversions"
	rolloutsfake "github.com/berth-project/berth/pkg/client/rollouts/clientset/versioned/fake"
	rolloutsinformers "github.com/berth-project/berth/pkg/client/rollouts/informers/externalversions"
	"github.com/berth-project/berth/pkg/controller"
)

func TestSelect(t *testing.T) {
	const images = "imagepulljob,imagelistpulljob,nodeimage"
	const four = "cloneset," + images
	const five = four + ",workload"
	// An empty result stands for an error.
	cases := map[string]struct{ list, want, wantWithWorkloads string }{
		"nothing":                  {"", four, five},
		"all":                      {"*", four, five},
		"one of all, again":        {"*,cloneset", four, five},
		"a removal":                {"-cloneset", images, images + ",workload"},
		"one name":                 {"cloneset", "cloneset", "cloneset"},
		"workload alone":           {"workload", "workload", "workload"},
		"all and workload":         {"*,workload", five, five},
		"without workload":         {"-workload", four, four},
		"a removal wins":           {"*,workload,-workload", four, four},
		"all others removed":       {"-cloneset,-imagepulljob,-imagelistpulljob,-nodeimage", "", "workload"},
		"an unknown name":          {"-clone", "", ""},
		"jobs without their nodes": {"workload,imagepulljob", "", ""},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			list := strings.FieldsFunc(c.list, func(r rune) bool { return r == ',' })
			wantSelection(t, controller.Select, list, c.want)
			wantSelection(t, controller.SelectWithWorkloads, list, c.wantWithWorkloads)
		})
	}
	if got := strings.Join(controller.Names(), ","); got != four {
		t.Errorf("the names are %s", got)
	}
}

func wantSelection(t *testing.T, resolve func([]string) ([]string, error), list []string, want string) {
	t.Helper()
	got, err := resolve(list)
	if strings.Join(got, ",") != want || (err != nil) != (want == "") {
		t.Errorf("got %v, %v; want %q", got, err, want)
	}
}

// host has fake clients, and a Config as a host that knows nothing of workloads fills it.
type host struct {
	kube     *kubefake.Clientset
	berth    *fake.Clientset
	rollouts *rolloutsfake.Clientset
	controller.Config
}

func newHost(edits ...func(*host)) *host {
	h := &host{
		kube:     kubefake.NewClientset(),
		berth:    fake.NewSimpleClientset(),
		rollouts: rolloutsfake.NewSimpleClientset(),
	}
	h.Config = controller.Config{
		KubeClient:    h.kube,
		Client:        h.berth,
		KubeInformers: informers.NewSharedInformerFactory(h.kube, 0),
		Informers:     externalversions.NewSharedInformerFactory(h.berth, 0),
		Registerer:    prometheus.NewRegistry(),
	}
	for _, edit := range edits {
		edit(h)
	}
	return h
}

func withWorkloads(h *host) {
	h.Workloads = &controller.WorkloadConfig{
		Client:    h.rollouts,
		Informers: rolloutsinformers.NewSharedInformerFactory(h.rollouts, 0),
	}
}

func withSecondFactory(h *host) {
	h.Workloads.KubeInformers = informers.NewSharedInformerFactory(h.kube, 0)
}

func withForeignPulls(h *host) { h.Workloads.ForeignPulls = true }

func withoutBerthClient(h *host) {
	h.Client = nil
	h.Informers = nil
}

func selecting(list ...string) func(*host) { return func(h *host) { h.Controllers = list } }

type factory interface {
	StartWithContext(ctx context.Context)
	WaitForCacheSyncWithContext(ctx context.Context) cache.SyncResult
	Shutdown()
}

// start fills the host's caches, and returns the kinds that each factory holds.
func (h *host) start(t *testing.T) map[string]string {
	factories := map[string]factory{"kube": h.KubeInformers, "berth": h.Informers}
	if h.Workloads != nil {
		factories["second"] = h.Workloads.KubeInformers
		factories["rollouts"] = h.Workloads.Informers
	}
	held := map[string]string{}
	for name, f := range factories {
		if f == nil {
			continue
		}
		f.StartWithContext(t.Context())
		t.Cleanup(f.Shutdown)
		var kinds []string
		for objectType := range f.WaitForCacheSyncWithContext(t.Context()).Synced {
			kinds = append(kinds, objectType.Elem().Name())
		}
		slices.Sort(kinds)
		held[name] = strings.Join(kinds, " ")
	}
	return held
}

func (h *host) newControllers(t *testing.T) []controller.Controller {
	t.Helper()
	controllers, err := controller.New(h.Config)
	if err != nil {
		t.Fatal(err)
	}
	return controllers
}

func TestNewAsksOnlyForTheInformersThatItNeeds(t *testing.T) {
	const (
		ofTheFour  = "ControllerRevision Node PersistentVolumeClaim Pod"
		ofKruise   = "CloneSet ImageListPullJob ImagePullJob NodeImage"
		ofWorkload = "ControllerRevision DaemonSet Deployment Pod ReplicaSet StatefulSet"
		ofPulls    = "ImagePullJob NodeImage"
		state      = "RolloutState"
	)
	cases := map[string]struct {
		host *host
		want map[string]string
	}{
		"a host that knows nothing of workloads": {
			host: newHost(),
			want: map[string]string{"kube": ofTheFour, "berth": ofKruise},
		},
		"workload is left out": {
			host: newHost(withWorkloads, selecting("-workload")),
			want: map[string]string{"kube": ofTheFour, "berth": ofKruise, "rollouts": ""},
		},
		"all five, and nodes only once": {
			host: newHost(withWorkloads, withSecondFactory),
			want: map[string]string{"kube": ofTheFour, "berth": ofKruise, "second": ofWorkload, "rollouts": state},
		},
		"workload alone needs none of OpenKruise's kinds": {
			host: newHost(withWorkloads, selecting("workload"), withoutBerthClient),
			want: map[string]string{"kube": ofWorkload, "rollouts": state},
		},
		"workload alone pulls through foreign jobs": {
			host: newHost(withWorkloads, selecting("workload"), withSecondFactory, withForeignPulls),
			want: map[string]string{"kube": "Node", "berth": ofPulls, "second": ofWorkload, "rollouts": state},
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			c.host.newControllers(t)
			if diff := cmp.Diff(c.want, c.host.start(t)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestNewSaysWhatTheConfigLacks(t *testing.T) {
	cases := map[string]struct {
		host *host
		want string
	}{
		"workload is named, and not configured": {
			host: newHost(selecting("*", "workload")),
			want: "Config.Workloads is not set",
		},
		"no client for RolloutStates": {
			host: newHost(withWorkloads, func(h *host) { h.Workloads.Client = nil }),
			want: "Config.Workloads needs Client",
		},
		"no client for CloneSets": {
			host: newHost(withWorkloads, withoutBerthClient),
			want: "Config needs Client",
		},
		"no client for foreign jobs": {
			host: newHost(withWorkloads, selecting("workload"), withForeignPulls, withoutBerthClient),
			want: "Config needs Client",
		},
		"no factory for built-in kinds": {
			host: newHost(func(h *host) { h.KubeInformers = nil }),
			want: "KubeInformers",
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			if _, err := controller.New(c.host.Config); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

// The bubble fails the test if a goroutine outlives it.
func TestTwoInstancesShareAHostAndLeaveNothingRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(withWorkloads)
		first := h.newControllers(t)
		second := h.newControllers(t)
		h.newControllers(t) // this instance never runs, and so must start nothing
		if calls := fmt.Sprint(h.kube.Actions(), h.berth.Actions(), h.rollouts.Actions()); calls != "[] [] []" {
			t.Errorf("New called the API: %s", calls)
		}

		h.start(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := controller.Run(ctx, slices.Concat(first, second)); err != nil {
			t.Error(err)
		}
	})
}
