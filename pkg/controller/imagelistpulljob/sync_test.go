package imagelistpulljob

import (
	"errors"
	"path"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/pkg/client/clientset/versioned/fake"
	"github.com/berth-project/berth/pkg/client/informers/externalversions"
)

// The requests that a sync can send.
const (
	confirmList = "list imagelistpulljobs"
	createJob   = "create imagepulljobs"
	deleteJob   = "delete imagepulljobs"
	patchStatus = "patch imagelistpulljobs/status"
	patchLabels = "patch imagelistpulljobs"
	deleteList  = "delete imagelistpulljobs"
)

func requestOf(action clienttesting.Action) string {
	return action.GetVerb() + " " + path.Join(action.GetResource().Resource, action.GetSubresource())
}

// outcome is what one sync did.
type outcome struct {
	Requests  []string
	WakeAfter time.Duration
	Failed    bool
}

// syncOnce syncs a list whose objects are in the API server and in the caches. The API server answers the requests
// in refusals with their errors.
func syncOnce(t *testing.T, list listBuilder, jobs []jobBuilder, refusals map[string]error) outcome {
	t.Helper()
	client := fake.NewSimpleClientset()
	client.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		err := refusals[requestOf(action)]
		return err != nil, nil, err
	})
	informers := externalversions.NewSharedInformerFactory(client, 0).Apps().V1alpha1()
	c, err := New(Config{
		KubeClient: &kubernetes.Clientset{}, // only Run uses it, for events
		Client:     client,
		Lists:      informers.ImageListPullJobs(),
		Jobs:       informers.ImagePullJobs(),
		Clock:      clocktesting.NewFakePassiveClock(now),
	})
	if err != nil {
		t.Fatal(err)
	}

	add := func(informer cache.SharedIndexInformer, object runtime.Object) {
		if err := errors.Join(client.Tracker().Add(object), informer.GetStore().Add(object)); err != nil {
			t.Fatal(err)
		}
	}
	add(informers.ImageListPullJobs().Informer(), list.ImageListPullJob)
	for _, job := range list.build(jobs) {
		add(informers.ImagePullJobs().Informer(), job)
	}

	wakeAfter, err := c.sync(t.Context(), cache.MetaObjectToName(list))
	result := outcome{WakeAfter: wakeAfter, Failed: err != nil}
	for _, action := range client.Actions() {
		result.Requests = append(result.Requests, requestOf(action))
	}
	return result
}

func TestSync(t *testing.T) {
	forbidden := apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("exceeded quota"))
	invalid := apierrors.NewInvalid(schema.GroupKind{}, "list", nil)
	notFound := apierrors.NewNotFound(schema.GroupResource{}, "list")

	cases := map[string]struct {
		list     listBuilder
		jobs     []jobBuilder
		refusals map[string]error
		want     outcome
	}{
		"old jobs go before new ones come, and the list is written last": {
			list: listOf("a", "b"),
			jobs: []jobBuilder{jobFor("c").Pulling()},
			want: outcome{
				Requests:  []string{confirmList, deleteJob, createJob, createJob, patchStatus, patchLabels},
				WakeAfter: ownwrites.Patience, // in case the cache never shows the writes
			},
		},
		"a list that is up to date is not written": {
			list: listOf("a").Labelled().Synced(jobFor("a").Pulling()),
			jobs: []jobBuilder{jobFor("a").Pulling()},
			want: outcome{},
		},
		"a running list wakes when a job's TTL ends": {
			list: listOf("a", "b").TTL(time.Minute).Labelled().Synced(jobFor("a").Succeeded(), jobFor("b").Pulling()),
			jobs: []jobBuilder{jobFor("a").Succeeded(), jobFor("b").Pulling()},
			want: outcome{WakeAfter: time.Minute},
		},
		"a refused creation stops the other writes, but for the status": {
			list:     listOf("a", "b"),
			refusals: map[string]error{createJob: forbidden},
			want:     outcome{Requests: []string{confirmList, createJob, patchStatus}, Failed: true},
		},
		"a refused status is tried again": {
			list:     listOf("a"),
			jobs:     []jobBuilder{jobFor("a").Pulling()},
			refusals: map[string]error{patchStatus: invalid},
			want:     outcome{Requests: []string{patchStatus}, Failed: true},
		},
		"a status that an undecodable spec makes unwritable is not tried again": {
			list:     listOf("a").Labelled().Undecodable(),
			refusals: map[string]error{patchStatus: invalid},
			want:     outcome{Requests: []string{patchStatus}},
		},
		"a list that goes during its sync is no failure": {
			list:     listOf("a"),
			jobs:     []jobBuilder{jobFor("a").Pulling()},
			refusals: map[string]error{patchStatus: notFound},
			want:     outcome{Requests: []string{patchStatus}},
		},
		"a terminating list is left to the garbage collector": {
			list: listOf("a").Terminating(),
			want: outcome{},
		},
		"a list that has ended starts no job, and waits for its TTL": {
			list: listOf("a").TTL(time.Minute).Ended(20 * time.Second),
			want: outcome{WakeAfter: 40 * time.Second},
		},
		"a list is deleted when its TTL ends": {
			list: listOf("a").TTL(time.Minute).Ended(time.Minute),
			want: outcome{Requests: []string{deleteList}},
		},
		"a list without a TTL stays": {
			list: listOf("a").Ended(time.Hour),
			want: outcome{},
		},
		"a list that ended under OpenKruise gets its conditions": {
			list: listOf("a").EndedUnderOpenKruise(time.Hour, 1),
			want: outcome{Requests: []string{patchStatus}},
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(c.want, syncOnce(t, c.list, c.jobs, c.refusals)); diff != "" {
				t.Errorf("the sync differs (-want +got):\n%s", diff)
			}
		})
	}
}
