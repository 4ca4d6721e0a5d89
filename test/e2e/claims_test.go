package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/simnode"
)

// claimTemplate gives the pods one mounted claim. They skip the scheduler, which would wait for a volume.
func (s *scene) claimTemplate(name, size string) edit {
	return func(c *v1alpha1.CloneSet) {
		c.Spec.Template.Spec.NodeName = simnode.Name(0)
		c.Spec.Template.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: name, MountPath: "/data"}}
		c.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				StorageClassName: &s.namespace,
				Resources: corev1.VolumeResourceRequirements{
					Requests: corev1.ResourceList{"storage": resource.MustParse(size)},
				},
			},
		}}
	}
}

func noReuse(c *v1alpha1.CloneSet) { c.Spec.ScaleStrategy.DisablePVCReuse = true }

func (s *scene) claim(name string) *corev1.PersistentVolumeClaim {
	s.Helper()
	return get(s.claimClient().Get(s.ctx, name, metav1.GetOptions{}))(s)
}

// awaitClaims waits until the claims are exactly those of the pods, and returns their UIDs.
func (s *scene) awaitClaims() (uids []string) {
	s.Helper()
	s.eventually(func() error {
		var have, want []string
		uids = nil
		for _, claim := range s.claims() {
			have = append(have, claim.Name)
			uids = append(uids, string(claim.UID))
			if claim.DeletionTimestamp != nil {
				return fmt.Errorf("claim %s is terminating", claim.Name)
			}
		}
		for _, pod := range s.pods() {
			want = append(want, pod.Spec.Containers[0].VolumeMounts[0].Name+"-"+pod.Name)
		}
		slices.Sort(want)
		return expect(slices.Equal(have, want), "the claims are %v, want %v", have, want)
	})
	return uids
}

// awaitReplacement waits until the set is whole without the pod.
func (w set) awaitReplacement(old corev1.Pod) {
	w.Helper()
	w.eventually(func() error {
		pods := w.pods()
		replaced := len(pods) >= int(*w.object().Spec.Replicas) && !slices.Contains(uids(pods), old.UID)
		return expect(replaced, "pod %s is not replaced", old.Name)
	})
	w.resync()
	w.awaitDone()
}

func TestLostPodsNameAndClaimsAreReused(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(2, s.claimTemplate("data", "1Gi"))
	claims := s.awaitClaims()
	pods := s.pods()
	s.behave(simnode.Behaviour{Frozen: true})
	s.must(s.podClient().Delete(s.ctx, pods[0].Name, metav1.DeleteOptions{}))
	web.awaitProgress(v1alpha1.ReasonCloneSetUpdated, "waiting for pod "+pods[0].Name+" to go")
	s.behave(simnode.Behaviour{Reject: func(pod *corev1.Pod) bool { return pod.UID == pods[1].UID }})
	web.awaitReplacement(pods[0])
	web.awaitReplacement(pods[1])
	if got := s.awaitClaims(); !slices.Equal(got, claims) || s.countRequests()["create pods"] != 4 {
		s.Errorf("after %d creations the claims are %v, want %v", s.countRequests()["create pods"], got, claims)
	}

	// What the controller deletes loses its claims.
	web.edit(replicas(1), env("A", "1"))
	web.awaitDone()
	if got := s.awaitClaims(); slices.Contains(claims, got[0]) {
		s.Error("a recreated pod kept its claim")
	}
}

func TestClaimsThatAreNotReusedOutliveTheirUse(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(2, s.claimTemplate("data", "1Gi"), noReuse)
	pods := s.pods()
	s.behave(simnode.Behaviour{Frozen: true})
	s.must(s.podClient().Delete(s.ctx, pods[0].Name, metav1.DeleteOptions{}))
	s.markPod(pods[1].Name, "labels", map[string]*string{v1alpha1.InstanceIDLabel: nil})
	s.eventually(func() error { return expect(len(s.pods()) == 3, "the pods are not replaced") })
	web.resync()
	for _, pod := range pods {
		if claim := s.claim("data-" + pod.Name); claim.DeletionTimestamp != nil {
			s.Errorf("claim %s was deleted while in use", claim.Name)
		}
	}
	s.behave(simnode.Behaviour{})
	s.awaitClaims()
	s.must(s.podClient().Delete(s.ctx, pods[1].Name, metav1.DeleteOptions{}))
	s.awaitClaims()
}

func TestRetainHandsClaimsToTheReplacement(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]edit{"with a surge": budgets("0", "1"), "without reuse": noReuse} {
		t.Run(name, func(t *testing.T) {
			s := simulated(t)
			retain := annotation(v1alpha1.PVCRetentionAnnotation, "Retain")
			web := s.runningSet(3, s.claimTemplate("data", "1Gi"), retain, edit)
			claims := s.awaitClaims()
			verify := s.holdBudgets(2, 4)
			web.edit(env("A", "1"))
			web.awaitDone()
			verify()
			if got := s.awaitClaims(); !slices.Equal(got, claims) {
				s.Errorf("the claims are %v, want %v", got, claims)
			}
		})
	}
}

func TestOldRevisionKeepsItsClaimTemplates(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(1, s.claimTemplate("old", "1Gi"))
	web.edit(s.claimTemplate("new", "1Gi"), partition("2"), replicas(3))
	web.awaitCounts(3, 3, 1)
	s.awaitClaims()

	web.edit(s.claimTemplate("new", "0"), partition("0"))
	web.awaitProgress(v1alpha1.ReasonInvalidSpec, "PersistentVolumeClaim", "storage")
	web.awaitCounts(3, 3, 1)
}

// storage provides the class that claimTemplate names, with one volume.
func (s *scene) storage(expandable string) {
	get(s.kubectl(strings.NewReplacer("NAME", s.namespace, "EXPANDABLE", expandable).Replace(`
kind: StorageClass
apiVersion: storage.k8s.io/v1
metadata: {name: NAME}
provisioner: test.berth.dev/none
allowVolumeExpansion: EXPANDABLE
---
kind: PersistentVolume
apiVersion: v1
metadata: {name: NAME}
spec:
  storageClassName: NAME
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  csi: {driver: test.berth.dev, volumeHandle: a}
`), "apply", "-f", "-"))(s)
}

func TestClaimsGrow(t *testing.T) {
	s := simulated(t)
	s.storage("false")
	web := s.runningSet(1, s.claimTemplate("data", "1Gi"))
	before := s.pods()
	web.edit(s.claimTemplate("data", "2Gi"))
	name := "data-" + before[0].Name
	web.awaitCondition(v1alpha1.CloneSetConditionFailedUpdate, v1alpha1.ReasonFailedUpdate, "growing claim "+name)
	s.storage("true")
	web.awaitDone()
	if claim := s.claim(name); claim.Spec.Resources.Requests.Storage().String() != "2Gi" {
		s.Errorf("the claim asks for %v", claim.Spec.Resources.Requests)
	}
	s.expectSamePods(before)
}

func TestPendingPodThatLosesAClaimIsReplaced(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ node string }{
		"unscheduled, so the claim goes":     {node: ""},
		"scheduled, so the claim terminates": {node: cluster.RealNodeName},
	} {
		t.Run(name, func(t *testing.T) {
			s := onRealNode(t)
			// No volume is provided, so the pod cannot start.
			withSecondClaim := func(set *v1alpha1.CloneSet) {
				set.Spec.Template.Spec.NodeName = c.node
				kept := set.Spec.VolumeClaimTemplates[0].DeepCopy()
				kept.Name = "kept"
				set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, *kept)
			}
			web := s.newSet(1, s.claimTemplate("data", "1Gi"), noReuse, budgets("0", "1"), withSecondClaim)
			web.awaitCounts(1, 0, 1)
			pod := s.pods()[0]
			before := s.claims()
			s.must(s.claimClient().Delete(s.ctx, before[0].Name, metav1.DeleteOptions{}))

			s.awaitPod("in its place", func(next *corev1.Pod) bool { return next.UID != pod.UID })
			after := s.claims()
			if len(after) != 2 || after[0].UID == before[0].UID || after[1].UID != before[1].UID {
				s.Errorf("the claims went from %v to %v", before, after)
			}
		})
	}
}

func TestRunningPodKeepsATerminatingClaim(t *testing.T) {
	s := simulated(t)
	web := s.runningSet(1, s.claimTemplate("data", "1Gi"))
	before := s.pods()
	s.must(s.claimClient().Delete(s.ctx, s.claims()[0].Name, metav1.DeleteOptions{}))
	web.resync()
	web.awaitDone()
	s.expectSamePods(before)
}
