package daemon

import (
	"path/filepath"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubefake "k8s.io/client-go/kubernetes/fake"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/client/clientset/versioned/fake"
)

// reportTest calls report on a daemon that does not run, under a simulated clock.
type reportTest struct {
	*testing.T
	daemon *Daemon
	client *fake.Clientset
}

func testReports(t *testing.T, spec v1alpha1.NodeImageSpec, test func(reportTest)) {
	synctest.Test(t, func(t *testing.T) {
		meta := metav1.ObjectMeta{Name: "node", UID: "uid"}
		client := fake.NewSimpleClientset(&v1alpha1.NodeImage{ObjectMeta: meta, Spec: spec})
		d, err := New(Config{
			KubeClient:      kubefake.NewClientset().CoreV1(),
			Client:          client,
			NodeName:        "node",
			RuntimeEndpoint: filepath.Join(t.TempDir(), "unused.sock"),
		})
		if err != nil {
			t.Fatal(err)
		}
		test(reportTest{T: t, daemon: d, client: client})
	})
}

func (r reportTest) stored() *v1alpha1.NodeImage {
	nodeImage, err := r.client.AppsV1alpha1().NodeImages().Get(r.Context(), "node", metav1.GetOptions{})
	if err != nil {
		r.Fatal(err)
	}
	return nodeImage
}

func (r reportTest) report(state runtimeState) (wrote bool, again time.Duration) {
	stored := r.stored()
	r.client.ClearActions()
	r.daemon.health.set(state)
	again, err := r.daemon.report(r.Context(), stored)
	if err != nil {
		r.Fatal(err)
	}
	return len(r.client.Actions()) > 0, again
}

func (r reportTest) wantWrite(state runtimeState) {
	r.Helper()
	if wrote, again := r.report(state); !wrote {
		r.Fatalf("the write was held back for %v", again)
	}
}

func (r reportTest) wantWait(state runtimeState, want time.Duration) {
	r.Helper()
	if wrote, again := r.report(state); wrote || again != want {
		r.Fatalf("wrote: %v, and looks again in %v; want no write for %v", wrote, again, want)
	}
}

func runtimeUp(version string) runtimeState { return runtimeState{canPull: true, message: version} }

func TestNothingIsReportedBeforeTheFirstProbe(t *testing.T) {
	testReports(t, v1alpha1.NodeImageSpec{}, func(r reportTest) {
		r.wantWait(runtimeState{}, 0)
	})
}

func TestStatusWritesBeyondTheBurstWaitTheirTurn(t *testing.T) {
	testReports(t, v1alpha1.NodeImageSpec{}, func(r reportTest) {
		for i := range writeBurst {
			r.wantWrite(runtimeUp(strconv.Itoa(i)))
		}
		r.wantWait(runtimeUp("last"), 2*time.Second)
		r.wantWait(runtimeUp("last"), 2*time.Second) // asking again does not lose the place
		time.Sleep(2 * time.Second)
		r.wantWrite(runtimeUp("last"))
	})
}

func TestUnchangedStatusIsWrittenAgainAfterHalfADay(t *testing.T) {
	testReports(t, v1alpha1.NodeImageSpec{}, func(r reportTest) {
		r.wantWrite(runtimeUp("1"))
		wrote, again := r.report(runtimeUp("1"))
		if wrote || again < 12*time.Hour || again > 13*time.Hour {
			r.Fatalf("wrote: %v, and looks again in %v", wrote, again)
		}
		time.Sleep(again)
		r.wantWrite(runtimeUp("1"))
	})
}

func TestTransitionTimeMovesOnlyWithCanPull(t *testing.T) {
	testReports(t, v1alpha1.NodeImageSpec{}, func(r reportTest) {
		wantTransitionAt := func(want time.Time) {
			r.Helper()
			if got := r.stored().Status.Daemon.LastTransitionTime.Time; !got.Equal(want) {
				r.Errorf("the last transition is at %v, want %v", got, want)
			}
		}
		start := time.Now()
		r.wantWrite(runtimeUp("1"))

		time.Sleep(time.Minute)
		r.wantWrite(runtimeUp("2"))
		wantTransitionAt(start)

		r.wantWrite(runtimeState{canPull: false, message: "gone"})
		wantTransitionAt(start.Add(time.Minute))
	})
}

func TestNewTaskGetsAMomentToEndBeforeItIsReported(t *testing.T) {
	tags := []v1alpha1.ImageTagSpec{{Tag: "v1"}, {Tag: "v2"}}
	spec := v1alpha1.NodeImageSpec{Images: map[string]v1alpha1.ImageSpec{"app": {Tags: tags}}}
	addTask := func(r reportTest, tag string, phase v1alpha1.ImagePullPhase) {
		r.daemon.tasks[imageref.Key{Name: "app", Tag: tag}] = &task{
			createdAt: time.Now(),
			status:    v1alpha1.ImageTagStatus{Tag: tag, PullResult: v1alpha1.PullResult{Phase: phase}},
		}
	}
	t.Run("the write waits for it", func(t *testing.T) {
		testReports(t, spec, func(r reportTest) {
			addTask(r, "v1", v1alpha1.ImagePhasePulling)
			addTask(r, "v2", v1alpha1.ImagePhasePulling)
			r.wantWait(runtimeUp("1"), quickPull)
			time.Sleep(quickPull)
			r.wantWrite(runtimeUp("1"))
		})
	})
	t.Run("another task's result does not wait", func(t *testing.T) {
		testReports(t, spec, func(r reportTest) {
			addTask(r, "v1", v1alpha1.ImagePhasePulling)
			addTask(r, "v2", v1alpha1.ImagePhaseSucceeded)
			r.wantWrite(runtimeUp("1"))
		})
	})
}

func TestTheLastResultHasAWriteKeptForIt(t *testing.T) {
	images := map[string]v1alpha1.ImageSpec{"app": {Tags: []v1alpha1.ImageTagSpec{{Tag: "v1"}}}}
	testReports(t, v1alpha1.NodeImageSpec{Images: images}, func(r reportTest) {
		pull := &task{status: v1alpha1.ImageTagStatus{Tag: "v1"}}
		pull.status.Phase = v1alpha1.ImagePhasePulling
		r.daemon.tasks[imageref.Key{Name: "app", Tag: "v1"}] = pull
		for i := range writeBurst - 1 {
			r.wantWrite(runtimeUp(strconv.Itoa(i)))
		}
		r.wantWait(runtimeUp("last"), 2*time.Second)
		pull.status.Phase = v1alpha1.ImagePhaseSucceeded
		r.wantWrite(runtimeUp("last"))
	})
}
