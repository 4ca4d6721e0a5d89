package cloneset

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func orphanedPod() *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace:       namespace,
		Name:            "web-bcdfg",
		UID:             "pod",
		ResourceVersion: "1",
		Labels:          map[string]string{"app": "web", v1alpha1.InstanceIDLabel: "bcdfg"},
	}}
}

func TestAdoptionOnLaggingCaches(t *testing.T) {
	for name, c := range map[string]struct {
		lag        func(*rig)
		wantWrites []string
	}{
		"the caches are current": {
			lag:        func(*rig) {},
			wantWrites: []string{"patch pods"},
		},
		"the set is being deleted": {
			lag: func(r *rig) { r.store(func(set *v1alpha1.CloneSet) { set.DeletionTimestamp = new(metav1.Now()) }) },
		},
		"the set was replaced": {
			lag: func(r *rig) { r.store(func(set *v1alpha1.CloneSet) { set.UID = "later" }) },
		},
		"the pod still seems the earlier set's": {
			lag: func(r *rig) {
				cached, earlierSet := orphanedPod(), &metav1.ObjectMeta{Name: "web", UID: "earlier"}
				cached.OwnerReferences = []metav1.OwnerReference{kind.ControllerRef(earlierSet)}
				r.must(r.kubeCaches.Core().V1().Pods().Informer().GetStore().Update(cached))
			},
			wantWrites: []string{"patch pods"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, webSet(1), orphanedPod())
			c.lag(r)
			r.kube.ClearActions()

			t.Log("the sync ended with", r.sync())

			r.wantWrites(c.wantWrites...)
			for _, action := range r.kube.Actions() {
				list, isList := action.(clienttesting.ListActionImpl)
				options := list.ListOptions
				if isList && (options.Limit == 0 || !strings.HasSuffix(options.LabelSelector, ",app=web")) {
					t.Errorf("the list is not paged and narrowed: %+v", options)
				}
			}
		})
	}
}

func TestNoPodIsCreatedWhileAnOrphanCannotBeAdopted(t *testing.T) {
	r := runningRig(t, webSet(1))
	r.must(r.kube.Tracker().Add(orphanedPod()))
	r.edit(scaleTo(3))
	r.refusals["patch pods"] = errDenied

	if err := r.sync(); err == nil {
		t.Error("the sync reports no failure")
	}

	if pods := r.pods(); len(pods) != 2 {
		t.Errorf("there are %d pods", len(pods))
	}
	if got := r.condition(v1alpha1.CloneSetConditionFailedScale); !strings.HasPrefix(got, "True FailedAdopt") {
		t.Errorf("FailedScale is %q", got)
	}
}

func TestClaimThatAdmissionDisownsIsDeleted(t *testing.T) {
	set := webSet(1)
	set.Spec.VolumeClaimTemplates = []claim{{ObjectMeta: metav1.ObjectMeta{Name: "data"}}}
	r := newRig(t, set)
	disown := func(action clienttesting.Action) (bool, runtime.Object, error) {
		admitted := action.(clienttesting.CreateAction).GetObject().(*claim).DeepCopy()
		admitted.OwnerReferences = nil
		return true, admitted, r.kube.Tracker().Add(admitted)
	}
	r.kube.PrependReactor("create", "persistentvolumeclaims", disown)

	if err := r.sync(); err == nil || !strings.Contains(err.Error(), "admission removes the claim's owner reference") {
		t.Errorf("the sync ended with %v", err)
	}
	claims, err := r.kube.CoreV1().PersistentVolumeClaims(namespace).List(t.Context(), metav1.ListOptions{})
	if err != nil || len(claims.Items) > 0 {
		t.Errorf("the claims are %v, %v", claims, err)
	}
}
