package cloneset

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func newImage(set *v1alpha1.CloneSet) { set.Spec.Template.Spec.Containers[0].Image = "web:v2" }

func scaleTo(replicas int32) func(*v1alpha1.CloneSet) {
	return func(set *v1alpha1.CloneSet) { set.Spec.Replicas = &replicas }
}

var (
	errDenied    = apierrors.NewBadRequest(`admission webhook "policy" denied the request`)
	errFullQuota = apierrors.NewForbidden(corev1.Resource("things"), "", errors.New("exceeded quota: small"))
)

func TestOneSyncAfterAnEdit(t *testing.T) {
	for name, c := range map[string]struct {
		edit     func(*v1alpha1.CloneSet)
		refusals map[string]error

		wantWrites []string
		wantErr    bool
		// wantCondition is the start of what rig.condition says of conditionType.
		conditionType v1alpha1.CloneSetConditionType
		wantCondition string
	}{
		"scaling out needs no dry run": {
			edit:          scaleTo(4),
			wantWrites:    []string{"create pods", "create pods", "patch clonesets/status"},
			conditionType: v1alpha1.CloneSetConditionReconciling,
			wantCondition: "True",
		},
		"a creation that can only fail is tried once": {
			edit:          scaleTo(50),
			refusals:      map[string]error{"create pods": errFullQuota},
			wantWrites:    []string{"create pods", "patch clonesets/status"},
			wantErr:       true,
			conditionType: v1alpha1.CloneSetConditionFailedScale,
			wantCondition: "True FailedCreate: creating a pod: things is forbidden: exceeded quota",
		},
		"a deletion that fails is reported": {
			edit:          scaleTo(1),
			refusals:      map[string]error{"delete pods": errDenied},
			wantWrites:    []string{"delete pods", "patch clonesets/status"},
			wantErr:       true,
			conditionType: v1alpha1.CloneSetConditionFailedScale,
			wantCondition: "True FailedDelete: deleting pod web-",
		},
		"a conflict is tried again, and is no failure": {
			edit:          scaleTo(1),
			refusals:      map[string]error{"delete pods": apierrors.NewConflict(corev1.Resource("pods"), "", nil)},
			wantWrites:    []string{"delete pods", "patch clonesets/status"},
			wantErr:       true,
			conditionType: v1alpha1.CloneSetConditionFailedScale,
			wantCondition: "none",
		},
		"the revision and the dry runs come before the first drain": {
			edit: newImage,
			wantWrites: []string{
				"create controllerrevisions",
				"dry-run create pods", "dry-run create pods", "dry-run patch pods",
				"patch pods/status", "patch pods",
				"patch clonesets/status",
			},
			conditionType: v1alpha1.CloneSetConditionReconciling,
			wantCondition: "True",
		},
		"an update that admission refuses becomes a replacement": {
			edit:     newImage,
			refusals: map[string]error{"dry-run patch pods": errDenied},
			wantWrites: []string{
				"create controllerrevisions",
				"dry-run create pods", "dry-run create pods", "dry-run patch pods",
				"delete pods",
				"patch clonesets/status",
			},
			conditionType: v1alpha1.CloneSetConditionFailedUpdate,
			wantCondition: "none",
		},
		"no pod is touched for a template that admission refuses": {
			edit:     newImage,
			refusals: map[string]error{"dry-run create pods": errDenied},
			wantWrites: []string{
				"create controllerrevisions",
				"dry-run create pods", "dry-run create pods",
				"patch clonesets/status",
			},
			conditionType: v1alpha1.CloneSetConditionProgressing,
			wantCondition: "False InvalidSpec: the API server refuses the pod",
		},
		"no pod is touched for a template whose revision cannot be stored": {
			edit:          newImage,
			refusals:      map[string]error{"create controllerrevisions": errFullQuota},
			wantWrites:    []string{"create controllerrevisions", "patch clonesets/status"},
			conditionType: v1alpha1.CloneSetConditionProgressing,
			wantCondition: "False InvalidSpec: spec.template: the API server refuses its revision",
		},
		"a set that is being deleted gets no revision and no pod": {
			edit: func(set *v1alpha1.CloneSet) {
				newImage(set)
				scaleTo(4)(set)
				set.DeletionTimestamp = new(metav1.Now())
			},
			wantWrites:    []string{"patch clonesets/status"},
			conditionType: v1alpha1.CloneSetConditionFailedScale,
			wantCondition: "none",
		},
		"a name in podsToDelete that no pod has is dropped": {
			edit:          func(set *v1alpha1.CloneSet) { set.Spec.ScaleStrategy.PodsToDelete = []string{"web-gone"} },
			wantWrites:    []string{"patch clonesets/status", "patch clonesets"},
			conditionType: v1alpha1.CloneSetConditionReconciling,
			wantCondition: "none",
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := runningRig(t, webSet(2))
			r.edit(c.edit)
			r.refusals = c.refusals

			err := r.sync()

			if (err != nil) != c.wantErr {
				t.Errorf("the sync ended with %v", err)
			}
			r.wantWrites(c.wantWrites...)
			if got := r.condition(c.conditionType); !strings.HasPrefix(got, c.wantCondition) {
				t.Errorf("%s is %q, want %q", c.conditionType, got, c.wantCondition)
			}
		})
	}
}

func TestNewSetGetsItsRevisionThenClaimsThenPods(t *testing.T) {
	set := webSet(1)
	set.Spec.VolumeClaimTemplates = []claim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}}
	r := newRig(t, set)

	r.must(r.sync())

	r.wantWrites("create controllerrevisions", "create persistentvolumeclaims", "create pods", "patch clonesets/status")
}

func TestSyncWaitsUntilTheCachesHoldItsWrites(t *testing.T) {
	r := runningRig(t, webSet(1))
	r.edit(scaleTo(2))
	r.must(r.sync())

	if err := r.sync(); !errors.Is(err, ownwrites.ErrCacheBehind) {
		t.Errorf("the sync ended with %v", err)
	}
	r.wantWrites()
}

func TestSyncAsksTheAPIServerOnceACacheHasHadItsTime(t *testing.T) {
	r := runningRig(t, webSet(1))
	r.edit(scaleTo(2))
	r.must(r.sync())
	r.clock.SetTime(r.clock.Now().Add(ownwrites.Patience))

	r.must(r.sync())

	if pods := r.pods(); len(pods) != 2 {
		t.Errorf("there are %d pods", len(pods))
	}
}

func TestObserveWritesNothing(t *testing.T) {
	r := newRig(t, webSet(2))
	s := &setSync{Controller: r.controller, set: r.set(), memory: r.controller.newMemory(r.set())}

	_, _, err := s.observe(t.Context())

	r.must(err)
	r.wantWrites()
}

func TestRevertReusesItsRevision(t *testing.T) {
	set := webSet(1)
	set.Spec.UpdateStrategy.Paused = true
	r := runningRig(t, set)
	first := r.set().Status.UpdateRevision
	r.edit(newImage)
	r.settle()
	r.edit(func(edited *v1alpha1.CloneSet) { edited.Spec.Template = set.Spec.Template })

	r.must(r.sync())

	r.wantWrites("patch controllerrevisions", "patch clonesets/status")
	stored, err := r.kube.AppsV1().ControllerRevisions(namespace).Get(t.Context(), first, metav1.GetOptions{})
	r.must(err)
	if update := r.set().Status.UpdateRevision; update != first || stored.Revision != 3 {
		t.Errorf("the update revision is %s, and %s has the number %d", update, first, stored.Revision)
	}
}

func TestALostRevisionIsMadeAgainOnlyForASetThatExists(t *testing.T) {
	for name, c := range map[string]struct {
		setIsGone  bool
		wantWrites []string
	}{
		"the set exists":                     {wantWrites: []string{"create controllerrevisions"}},
		"only the cache still shows the set": {setIsGone: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := runningRig(t, webSet(0))
			revisions := r.kube.AppsV1().ControllerRevisions(namespace)
			r.must(revisions.Delete(t.Context(), r.set().Status.UpdateRevision, metav1.DeleteOptions{}))
			r.catchUp()
			if c.setIsGone {
				r.must(r.berth.AppsV1alpha1().CloneSets(namespace).Delete(t.Context(), "web", metav1.DeleteOptions{}))
			}

			t.Log("the sync ended with", r.sync())

			r.wantWrites(c.wantWrites...)
		})
	}
}

func TestPodStaysIfItsClaimsCannotBeMarked(t *testing.T) {
	set := webSet(1)
	set.Spec.VolumeClaimTemplates = []claim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}}
	r := runningRig(t, set)
	r.edit(scaleTo(0))
	r.refusals["patch persistentvolumeclaims"] = errDenied

	if err := r.sync(); !errors.Is(err, errDenied) {
		t.Errorf("the sync ended with %v", err)
	}
	r.wantWrites("patch persistentvolumeclaims", "patch clonesets/status")
}
