package e2e

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// orphan deletes the set and leaves its objects. It returns the set as a manifest has it.
func (w set) orphan() *v1alpha1.CloneSet {
	w.Helper()
	object := w.object()
	get(w.kubectl("", "delete", "clone", w.name, "--cascade=orphan"))(w.scene)
	return &v1alpha1.CloneSet{ObjectMeta: asBackedUp(object.ObjectMeta), Spec: object.Spec}
}

func (s *scene) apply(object *v1alpha1.CloneSet) set {
	s.Helper()
	get(s.sets().Create(s.ctx, object, metav1.CreateOptions{}))(s)
	return set{s, object.Name}
}

func asBackedUp(meta metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: meta.Name, Labels: meta.Labels, Annotations: meta.Annotations}
}

func (s *scene) claims() []corev1.PersistentVolumeClaim {
	s.Helper()
	return get(s.claimClient().List(s.ctx, metav1.ListOptions{}))(s).Items
}

func (s *scene) storedRevisions() []appsv1.ControllerRevision {
	s.Helper()
	return get(s.Kube.AppsV1().ControllerRevisions(s.namespace).List(s.ctx, metav1.ListOptions{}))(s).Items
}

// awaitControllers waits until the namespace's pods, claims and revisions have controllers of these names.
func (s *scene) awaitControllers(want func(object string) string) {
	s.Helper()
	s.eventually(func() error {
		table := get(s.kubectl("", "get", "pods,pvc,controllerrevisions", "-o",
			`jsonpath={range .items[*]}{.metadata.name}={.metadata.ownerReferences[?(@.controller)].name} {end}`))(s)
		for row := range strings.FieldsSeq(table) {
			if object, controller, _ := strings.Cut(row, "="); controller != want(object) {
				return expect(false, "%s is controlled by %q, want %q", object, controller, want(object))
			}
		}
		return nil
	})
}

func allWeb(string) string { return "web" }

func TestReappliedSetAdoptsItsPodsWithoutARestart(t *testing.T) {
	onBoth(t, func(s *scene) {
		web := s.runningSet(2, partition("1"))
		web.edit(image("web:v2"))
		web.awaitProgress(v1alpha1.ReasonProgressPartitionAvailable)
		before := s.pods()
		verify := s.holdBudgets(2, 2)

		s.apply(web.orphan())
		web.awaitProgress(v1alpha1.ReasonProgressPartitionAvailable)
		s.awaitControllers(allWeb)
		verify()

		// This goes in place only if the old revision was adopted with its data.
		web.edit(partition("0"))
		web.awaitDone()
		s.expectSamePods(before)
		s.expectRestarts(1)
	})
}

func TestAdoptionTakesOnlyTheSetsOwnObjects(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(2, s.claimTemplate("data", "1Gi"))
	// The selector is web's, and the name of its claims ends as web's do.
	other := s.runningSet(1, s.claimTemplate("data", "1Gi"), func(c *v1alpha1.CloneSet) { c.Name = "other-web" })
	released := s.awaitPod("of web", func(pod *corev1.Pod) bool { return strings.HasPrefix(pod.Name, "web-") }).Name
	s.markPod(released, "labels", map[string]*string{"app": new("quarantine")})
	s.eventually(func() error { return expect(len(s.pods()) == 4, "the pod is not replaced") })
	web.awaitDone()
	pods := s.pods()
	claims := s.awaitClaims()

	other.orphan()
	s.apply(web.orphan())
	web.awaitDone()
	s.awaitControllers(func(object string) string {
		if strings.Contains(object, "other-web") || strings.HasSuffix(object, released) {
			return ""
		}
		return "web"
	})
	s.expectSamePods(pods)
	if got := s.awaitClaims(); !slices.Equal(got, claims) {
		s.Errorf("the claims are %v, want %v", got, claims)
	}

	// A released pod that matches again comes back, with its claim.
	web.edit(replicas(3), func(c *v1alpha1.CloneSet) { c.Spec.ScaleStrategy.MaxUnavailable = countOrPercent("0") })
	s.markPod(released, "labels", map[string]*string{"app": new("web")})
	web.awaitDone()
	s.awaitControllers(func(object string) string {
		if strings.Contains(object, "other-web") {
			return ""
		}
		return "web"
	})
	s.expectSamePods(pods)
}

// backUp returns functions that create the set's objects, by kind, in another namespace.
func (w set) backUp() map[string]func(*scene) {
	object := w.object()
	pods := w.pods()
	claims := w.claims()
	revisions := w.storedRevisions()
	options := metav1.CreateOptions{}
	return map[string]func(*scene){
		"set": func(s *scene) {
			restored := s.apply(&v1alpha1.CloneSet{ObjectMeta: asBackedUp(object.ObjectMeta), Spec: object.Spec})
			restored.awaitCounts(2, 2, 2)
		},
		"pods": func(s *scene) {
			for _, pod := range pods {
				restored := &corev1.Pod{ObjectMeta: asBackedUp(pod.ObjectMeta), Spec: pod.Spec}
				_, _ = s.podClient().Create(s.ctx, restored, options) // it may exist by now
			}
		},
		"claims": func(s *scene) {
			for _, claim := range claims {
				restored := &corev1.PersistentVolumeClaim{ObjectMeta: asBackedUp(claim.ObjectMeta), Spec: claim.Spec}
				get(s.claimClient().Create(s.ctx, restored, options))(s)
			}
		},
		"revisions": func(s *scene) {
			for _, r := range revisions {
				restored := &appsv1.ControllerRevision{
					ObjectMeta: asBackedUp(r.ObjectMeta),
					Data:       r.Data,
					Revision:   r.Revision,
				}
				_, _ = s.Kube.AppsV1().ControllerRevisions(s.namespace).Create(s.ctx, restored, options) // likewise
			}
		},
	}
}

func TestRestoreInAnyOrderKeepsTheRestoredClaims(t *testing.T) {
	origin := simulated(t)
	backup := origin.runningSet(2, origin.claimTemplate("data", "1Gi"), noReuse).backUp()
	var want []string
	for _, pod := range origin.pods() {
		want = append(want, pod.Name)
	}
	orders := []string{"claims pods revisions set", "pods set revisions claims", "set claims pods revisions"}
	for _, order := range orders {
		t.Run(order, func(t *testing.T) {
			s := simulated(t)
			for kind := range strings.FieldsSeq(order) {
				backup[kind](s)
			}
			s.awaitControllers(allWeb)
			s.eventually(func() error {
				var names []string
				for _, pod := range s.pods() {
					names = append(names, pod.Name)
				}
				return expect(slices.Equal(names, want), "the pods are %v, want %v", names, want)
			})
			set{s, "web"}.awaitDone()
			s.awaitClaims()
		})
	}
}

func TestPodThatCannotBeAdoptedIsNotDoubled(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(2)
	before := s.pods()
	manifest := web.orphan()
	var allowed atomic.Bool
	s.admitPods(func(pod *corev1.Pod, creating bool) error {
		return expect(creating || allowed.Load() || len(pod.OwnerReferences) == 0, "no new owners")
	})
	s.apply(manifest)
	web.awaitCondition(v1alpha1.CloneSetConditionFailedScale, "FailedAdopt", "adopting pod web-", "no new owners")
	s.expectSamePods(before)

	allowed.Store(true)
	web.resync()
	web.awaitDone()
	s.awaitControllers(allWeb)
	s.expectSamePods(before)
}

func TestAdmissionThatDisownsNewPodsCausesNoRunaway(t *testing.T) {
	t.Parallel()
	for cause, disown := range map[string]func(*corev1.Pod){
		"selector": func(pod *corev1.Pod) {
			metav1.SetMetaDataLabel(&pod.ObjectMeta, "app", "x")
		},
		"owner reference":                     func(pod *corev1.Pod) { pod.OwnerReferences = nil },
		v1alpha1.InstanceIDLabel:              func(pod *corev1.Pod) { delete(pod.Labels, v1alpha1.InstanceIDLabel) },
		appsv1.ControllerRevisionHashLabelKey: func(pod *corev1.Pod) { delete(pod.Labels, "controller-revision-hash") },
	} {
		t.Run(strings.ReplaceAll(cause, "/", " "), func(t *testing.T) {
			s := simulated(t)
			var mended atomic.Bool
			s.admitPods(func(pod *corev1.Pod, _ bool) error {
				if !mended.Load() {
					disown(pod)
				}
				return nil
			})
			// Whatever a runaway leaves would keep the shared cluster busy.
			s.Cleanup(func() {
				ctx := context.WithoutCancel(s.ctx)
				pods := s.podClient()
				s.must(pods.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
			})
			web := s.newSet(1, s.claimTemplate("data", "1Gi"))
			s.eventually(func() error {
				requests := s.countRequests()
				if created := requests["create pods"]; created > 1 {
					s.Fatalf("%d pods were created", created)
				}
				return expect(requests["dry-run pods"] >= 2, "the creation is not tried again")
			})
			web.awaitCondition(v1alpha1.CloneSetConditionFailedScale, v1alpha1.ReasonFailedCreate, "admission", cause)
			if pods, claims := s.pods(), s.claims(); len(pods) > 0 || len(claims) > 1 {
				s.Errorf("%d pods and %d claims are left", len(pods), len(claims))
			}

			mended.Store(true)
			web.resync()
			web.awaitDone()
			s.awaitClaims()
		})
	}
}
