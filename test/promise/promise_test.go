package promise

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

type (
	spec   = v1alpha1.CloneSetSpec
	status = v1alpha1.CloneSetStatus
)

// plot is a story in two versions. The planted one must break the rule, and the other none.
type plot struct {
	rule string
	tell func(s *story, planted bool)
}

func expectVerdicts(t *testing.T, plots map[string]plot) {
	for name, p := range plots {
		t.Run(name, func(t *testing.T) {
			expectVerdict(t, p.rule, func(planted bool) error {
				s := newStory()
				p.tell(s, planted)
				return s.violation
			})
		})
	}
}

func expectVerdict(t *testing.T, rule string, play func(planted bool) error) {
	t.Helper()
	if err := play(false); err != nil {
		t.Errorf("without the violation: %v", err)
	}
	err := play(true)
	if violation, broken := errors.AsType[*Violation](err); !broken || violation.Rule != rule {
		t.Errorf("with the violation: got %v, want %s", err, rule)
	}
}

// either returns the first value in the planted version.
func either[T any](planted bool, wrong, right T) T {
	if planted {
		return wrong
	}
	return right
}

func TestBudgets(t *testing.T) {
	expectVerdicts(t, map[string]plot{
		"a second pod is drained": {MaxUnavailable, func(s *story, planted bool) {
			s.release("v2")
			either(planted, s.drain, s.update)(0)
			s.drain(1)
		}},
		"a pod is drained after another was seen to fail": {MaxUnavailable, func(s *story, planted bool) {
			s.release("v2")
			s.frozenAt = either(planted, 0, s.version())
			s.editPod(0, byOthers, ready(false))
			s.drain(1)
		}},
		"a pod is drained while another is not yet Normal": {MaxUnavailable, func(s *story, planted bool) {
			s.release("v2")
			s.editPod(
				0,
				byOthers,
				inState(either(planted, v1alpha1.LifecycleStateUpdated, v1alpha1.LifecycleStateNormal)),
			)
			s.drain(1)
		}},
		"a budget that was lowered is still used": {MaxUnavailable, func(s *story, planted bool) {
			s.editSpec(func(spec *spec) { spec.UpdateStrategy.MaxUnavailable = number(2) })
			s.release("v2")
			s.frozenAt = either(planted, 0, s.version())
			s.editSpec(func(spec *spec) { spec.UpdateStrategy.MaxUnavailable = number(1) })
			s.drain(0)
			s.drain(1)
		}},
		"a pod beyond the surge": {MaxSurge, func(s *story, planted bool) {
			s.editSpec(func(spec *spec) { spec.UpdateStrategy.MaxSurge = number(either(planted, 1, 2)) })
			s.createPod()
			s.createPod()
		}},
		"a pull beyond parallelism": {Parallelism, func(s *story, planted bool) {
			s.setParallelism(1)
			s.setPull(0, either(planted, v1alpha1.ImagePhasePulling, v1alpha1.ImagePhaseSucceeded))
			s.setPull(1, v1alpha1.ImagePhasePulling)
		}},
		"a parallelism that was lowered is still used": {Parallelism, func(s *story, planted bool) {
			s.setParallelism(2)
			s.editJob(func(job *v1alpha1.ImagePullJob) { job.Status.Active = either[int32](planted, 0, 2) })
			s.setParallelism(1)
			s.setPull(0, v1alpha1.ImagePhasePulling)
			s.setPull(1, v1alpha1.ImagePhasePulling)
		}},
		"a node that was down long ago holds no slot": {Parallelism, func(s *story, planted bool) {
			s.setParallelism(1)
			s.setNode(0, corev1.ConditionUnknown)
			s.setNode(0, corev1.ConditionTrue)
			s.wait(either(planted, longestLag, time.Second))
			s.setPull(0, v1alpha1.ImagePhasePulling)
			s.setPull(1, v1alpha1.ImagePhasePulling)
		}},
		"only the pull that a node had while it was down holds no slot": {Parallelism, func(s *story, planted bool) {
			s.setParallelism(1)
			s.setPull(0, v1alpha1.ImagePhasePulling)
			s.setNode(0, corev1.ConditionUnknown)
			s.setNode(0, corev1.ConditionTrue)
			s.wait(longestLag)
			s.setPull(0, either(planted, v1alpha1.ImagePhaseFailed, v1alpha1.ImagePhasePulling))
			s.setPull(0, v1alpha1.ImagePhasePulling)
			s.setPull(1, v1alpha1.ImagePhasePulling)
		}},
	})
}

func TestDrains(t *testing.T) {
	expectVerdicts(t, map[string]plot{
		"an image changes in service": {Drain, func(s *story, planted bool) {
			s.release("v2")
			s.editPod(0, byBerth, gate(false), ready(planted))
			s.apply(0)
		}},
		"a daemon stops a container in service": {Drain, func(s *story, planted bool) {
			s.editPod(0, byOthers, ready(planted))
			s.judge(s.checker.Restarting(s.pods[0], "app", s.now))
		}},
		"the grace period is cut short": {Drain, func(s *story, planted bool) {
			s.editSpec(func(spec *spec) {
				spec.UpdateStrategy.InPlaceUpdateStrategy = &v1alpha1.InPlaceUpdateStrategy{GracePeriodSeconds: 5}
			})
			s.release("v2")
			s.drain(0)
			s.wait(either(planted, 4*time.Second, 5*time.Second))
			s.apply(0)
		}},
		"an exemption that was withdrawn is still used": {Drain, func(s *story, planted bool) {
			s.release("v2")
			s.annotate(v1alpha1.NoDrainContainersAnnotation, "app")
			s.frozenAt = either(planted, 0, s.version())
			s.annotate(v1alpha1.NoDrainContainersAnnotation, "")
			s.editPod(0, byBerth, gate(false))
			s.apply(0)
		}},
		"a pod that left its set restarts in service": {Drain, func(s *story, planted bool) {
			s.editPod(0, byOthers, labelled("app", "debugged"), ready(planted))
			s.judge(s.checker.Restarting(s.pods[0], "app", s.now))
		}},
	})
}

func TestTruthfulness(t *testing.T) {
	expectVerdicts(t, map[string]plot{
		"a pod is back before its container has restarted": {Truthful, func(s *story, planted bool) {
			s.release("v2")
			s.drain(0)
			s.apply(0)
			s.editPod(0, byOthers, either[podEdit](planted, ready(false), restarted))
			s.reopen(0)
		}},
		"the status counts a pod too many": {Truthful, func(s *story, planted bool) {
			s.release("v2")
			s.update(0)
			s.report(func(status *status) { status.UpdatedReadyReplicas = either[int32](planted, 2, 1) })
		}},
		"a job counts a node too many": {Truthful, func(s *story, planted bool) {
			s.setParallelism(1)
			s.setPull(0, either(planted, v1alpha1.ImagePhaseFailed, v1alpha1.ImagePhaseSucceeded))
			s.editJob(func(job *v1alpha1.ImagePullJob) { job.Status.Succeeded = 1 })
		}},
		"no pod runs the current revision": {Truthful, func(s *story, planted bool) {
			s.report(func(status *status) { status.CurrentRevision += either(planted, "-other", "") })
			s.rest()
		}},
	})
}

func TestConvergence(t *testing.T) {
	expectVerdicts(t, map[string]plot{
		"the status is behind": {Converges, func(s *story, planted bool) {
			s.report(func(status *status) { status.ObservedGeneration -= either[int64](planted, 1, 0) })
			s.rest()
		}},
		"a rollout stops for nothing": {Converges, func(s *story, planted bool) {
			s.release(either(planted, "v2", "broken"))
			s.restWaiting()
		}},
		"the status names no obstacle": {Converges, func(s *story, planted bool) {
			s.release("broken")
			s.report(func(*status) {})
			either(planted, s.rest, s.restWaiting)()
		}},
		"a surge pod never takes its place": {Converges, func(s *story, planted bool) {
			s.editPod(0, byOthers, func(pod *corev1.Pod) {
				metav1.SetMetaDataAnnotation(&pod.ObjectMeta, v1alpha1.SurgeAnnotation, either(planted, "true", ""))
			})
			s.report(func(*status) {})
			s.rest()
		}},
		"a failure outlives its cause": {Converges, func(s *story, planted bool) {
			s.report(func(status *status) {
				status.Conditions[0].Status = either(planted, corev1.ConditionFalse, corev1.ConditionTrue)
			})
			s.rest()
		}},
		"a pause explains no missing pod": {Converges, func(s *story, planted bool) {
			s.editSpec(func(spec *spec) {
				spec.UpdateStrategy.Paused = true
				spec.Replicas = new(either[int32](planted, 4, 3))
			})
			s.release("v2")
			s.restWaiting()
		}},
		"OnDelete explains no pod that should be deleted": {Converges, func(s *story, planted bool) {
			s.editSpec(func(spec *spec) {
				spec.UpdateStrategy.Type = v1alpha1.OnDeleteCloneSetUpdateStrategyType
				spec.ScaleStrategy.PodsToDelete = either(planted, []string{"web-0"}, nil)
			})
			s.release("v2")
			s.restWaiting()
		}},
		"a hook that has answered explains nothing": {Converges, func(s *story, planted bool) {
			s.unanswered = !planted
			s.editPod(0, byOthers, inState(v1alpha1.LifecycleStateUpdated))
			s.restWaiting()
		}},
		"a job never ends": {Converges, func(s *story, planted bool) {
			s.editJob(
				func(job *v1alpha1.ImagePullJob) { job.Status.CompletionTime = either(planted, nil, &metav1.Time{}) },
			)
			s.rest()
		}},
		"a list never ends": {Converges, func(s *story, planted bool) {
			list := &v1alpha1.ImageListPullJob{
				ObjectMeta: named("list"),
				Spec:       v1alpha1.ImageListPullJobSpec{Images: []string{"app:v2"}},
			}
			list.Status.Completed = either[int32](planted, 0, 1)
			s.store(list, byBerth)
			s.rest()
		}},
		"a node has no NodeImage": {Converges, func(s *story, planted bool) {
			s.setNode(either(planted, 3, 2), corev1.ConditionTrue)
			s.rest()
		}},
		"a NodeImage keeps a deleted job": {Converges, func(s *story, planted bool) {
			s.setParallelism(1)
			s.setPull(0, either(planted, v1alpha1.ImagePhaseSucceeded, ""))
			s.observe(Change{Object: s.job, Gone: true})
			s.rest()
		}},
	})
}

func TestOtherPeoplesObjects(t *testing.T) {
	login := &corev1.Secret{ObjectMeta: named("login"), Data: map[string][]byte{"config": []byte("new")}}
	copyWith := func(content string) *corev1.Secret {
		secret := &corev1.Secret{ObjectMeta: named("copy"), Data: map[string][]byte{"config": []byte(content)}}
		secret.Annotations = map[string]string{"imagepulljobs.kruise.io/source-key": "/login"}
		return secret
	}
	usingLogin := func(job *v1alpha1.ImagePullJob) {
		job.Spec.PullSecrets = []string{"login"}
		job.Finalizers = []string{v1alpha1.SecretCopiesFinalizer}
		job.Spec.CompletionPolicy.Type = v1alpha1.Never
	}
	expectVerdicts(t, map[string]plot{
		"an unrelated pod is written": {Bystanders, func(s *story, planted bool) {
			s.store(&corev1.Pod{ObjectMeta: named("other")}, planted)
		}},
		"an unrelated pod is adopted": {Bystanders, func(s *story, planted bool) {
			pod := s.pods[0].DeepCopy()
			pod.ObjectMeta = s.owned(either(planted, "other", "web-9"))
			pod.Labels = map[string]string{"app": "web", v1alpha1.InstanceIDLabel: "9"}
			s.store(pod, byBerth)
		}},
		"a claim is deleted under its pod": {Claims, func(s *story, planted bool) {
			s.editPod(0, byOthers, func(pod *corev1.Pod) {
				source := corev1.VolumeSource{
					PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "used"},
				}
				pod.Spec.Volumes = []corev1.Volume{{VolumeSource: source}}
			})
			claim := &corev1.PersistentVolumeClaim{ObjectMeta: named(either(planted, "used", "unused"))}
			s.observe(Change{Object: claim, Gone: true, ByBerth: true})
		}},
		"a copy is deleted during a pull": {Secrets, func(s *story, planted bool) {
			s.store(login, byOthers)
			s.editJob(usingLogin)
			s.setPull(0, either(planted, v1alpha1.ImagePhasePulling, ""))
			s.observe(Change{Object: copyWith("new"), Gone: true, ByBerth: true})
		}},
		"a copy is out of date": {Secrets, func(s *story, planted bool) {
			s.store(login, byOthers)
			s.editJob(usingLogin)
			s.store(copyWith(either(planted, "old", "new")), byBerth)
			s.rest()
		}},
		"a copy outlives its jobs": {Secrets, func(s *story, planted bool) {
			s.observe(Change{Object: copyWith("new"), Gone: !planted, ByBerth: true})
			s.rest()
		}},
	})
}

func TestInPlaceIsNoWorseThanReplacing(t *testing.T) {
	cpu := func(amount string) corev1.ResourceRequirements {
		return corev1.ResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)},
		}
	}
	// admitV2 changes what admission makes of new pods with the image v2.
	admitV2 := func(s *story, planted bool, change func(*corev1.PodSpec) error) {
		s.admit = func(spec *corev1.PodSpec) error {
			if planted && spec.Containers[0].Image == "app:v2" {
				return change(spec)
			}
			return nil
		}
		s.release("v2")
	}
	refuse := func(*corev1.PodSpec) error { return errors.New("refused") }
	expectVerdicts(t, map[string]plot{
		"a new pod would have another image": {SameAsNew, func(s *story, planted bool) {
			admitV2(s, planted, func(spec *corev1.PodSpec) error {
				spec.Containers[0].Image = "mirror/app:v2"
				return nil
			})
			s.update(0)
		}},
		"a new pod would have other resources": {SameAsNew, func(s *story, planted bool) {
			admitV2(s, planted, func(spec *corev1.PodSpec) error {
				spec.Containers[0].Resources = cpu("2")
				return nil
			})
			s.update(0)
		}},
		"a new pod would have other arguments": {SameAsNew, func(s *story, planted bool) {
			admitV2(s, planted, func(spec *corev1.PodSpec) error {
				spec.Containers[0].Args = []string{"--verbose"}
				return nil
			})
			s.update(0)
		}},
		"a new pod would have another variable": {SameAsNew, func(s *story, planted bool) {
			admitV2(s, planted, func(spec *corev1.PodSpec) error {
				spec.Containers[0].Env = []corev1.EnvVar{{Name: "MODE", Value: "new"}}
				return nil
			})
			s.update(0)
		}},
		"a new pod would have a sidecar": {SameAsNew, func(s *story, planted bool) {
			admitV2(s, planted, func(spec *corev1.PodSpec) error {
				spec.Containers = append(spec.Containers, corev1.Container{Name: "mesh"})
				return nil
			})
			s.update(0)
		}},
		"a pod is back before it is resized": {SameAsNew, func(s *story, planted bool) {
			s.editSpec(func(spec *spec) { spec.Template.Spec.Containers[0].Resources = cpu("2") })
			s.storeRevision()
			s.drain(0)
			s.apply(0)
			s.editPod(0, byOthers, either[podEdit](planted, ready(false), restarted))
			s.reopen(0)
		}},
		"a new checksum restarts nothing": {SameAsNew, func(s *story, planted bool) {
			s.editSpec(func(spec *spec) { spec.Template.Annotations = map[string]string{"checksum/config": "new"} })
			s.storeRevision()
			either(planted, s.apply, s.update)(0)
		}},
		"a pod lacks a label of its revision": {SameAsNew, func(s *story, planted bool) {
			s.editSpec(func(spec *spec) { spec.Template.Labels["tier"] = "front" })
			for i := range s.pods {
				s.editPod(i, byBerth, labelled("tier", either(planted, "back", "front")))
			}
			s.restWaiting()
		}},
		"a pod is drained for a template that is refused": {KnownToFail, func(s *story, planted bool) {
			admitV2(s, planted, refuse)
			s.drain(0)
		}},
		"a pod is deleted for a template that is refused": {KnownToFail, func(s *story, planted bool) {
			admitV2(s, planted, refuse)
			s.editPod(0, byBerth, deleted)
		}},
		"a pod is drained for an update that is refused": {KnownToFail, func(s *story, planted bool) {
			s.refusesUpdates = true
			s.release("v2")
			s.editPod(0, byBerth, either[podEdit](planted, gate(false), deleted))
		}},
		"a pod is drained for an image that does not exist": {KnownToFail, func(s *story, planted bool) {
			s.annotate(v1alpha1.PullFirstAnnotation, "true")
			s.release("v2")
			s.setPull(0, v1alpha1.ImagePhaseFailed, either(planted, v1alpha1.PullNotFound, v1alpha1.PullDenied))
			s.drain(0)
		}},
		"a pod stays drained with a sound image": {Stranded, func(s *story, planted bool) {
			s.release("broken")
			s.drain(0)
			if !planted {
				s.apply(0)
			}
			s.restWaiting()
		}},
		"a pause leaves a pod drained": {Stranded, func(s *story, planted bool) {
			s.release("v2")
			either(planted, s.drain, s.update)(0)
			s.editSpec(func(spec *spec) { spec.UpdateStrategy.Paused = true })
			s.restWaiting()
		}},
		"a pod that left its set stays drained": {Stranded, func(s *story, planted bool) {
			s.release("v2")
			either(planted, s.drain, s.update)(0)
			s.editPod(0, byOthers, func(pod *corev1.Pod) { pod.OwnerReferences = nil })
			s.judge(s.checker.orphansAtRest(func(string) bool { return false }))
		}},
	})
}

func TestPartitionAndPause(t *testing.T) {
	// second lets one pod be updated, and then does something to another under a partition that has room for it or not.
	second := func(edit podEdit) func(*story, bool) {
		return func(s *story, planted bool) {
			s.editSpec(func(spec *spec) { spec.UpdateStrategy.Partition = number(either(planted, 2, 1)) })
			s.release("v2")
			s.update(0)
			s.editPod(1, byBerth, edit)
		}
	}
	whilePaused := func(edit podEdit) func(*story, bool) {
		return func(s *story, planted bool) {
			s.release("v2")
			s.frozenAt = either(planted, 0, s.version())
			s.editSpec(func(spec *spec) { spec.UpdateStrategy.Paused = true })
			s.editPod(0, byBerth, edit)
		}
	}
	expectVerdicts(t, map[string]plot{
		"a pod is drained past the partition":  {Partition, second(gate(false))},
		"a pod is replaced past the partition": {Partition, second(deleted)},
		"a pod enters its hook past the partition": {
			Partition,
			second(inState(v1alpha1.LifecycleStatePreparingUpdate)),
		},
		"a pod is drained while the set is paused":  {Paused, whilePaused(gate(false))},
		"a pod is replaced while the set is paused": {Paused, whilePaused(deleted)},
		"a pod enters its hook while the set is paused": {
			Paused,
			whilePaused(inState(v1alpha1.LifecycleStatePreparingDelete)),
		},
		"one plan relabels pods past the partition": {Partition, func(s *story, planted bool) {
			s.editSpec(func(spec *spec) {
				spec.UpdateStrategy.Partition = new(intstr.FromString(either(planted, "99%", "33%")))
			})
			s.storeRevision()
			s.frozenAt = s.version()
			s.apply(0)
			s.apply(1)
		}},
		"a pod goes back without a rollback": {Partition, func(s *story, planted bool) {
			s.annotate(v1alpha1.PartitionRollbackAnnotation, either(planted, "false", "true"))
			s.release("v2")
			s.update(0)
			s.editSpec(func(spec *spec) { spec.UpdateStrategy.Partition = number(3) })
			s.drain(0)
		}},
		"a deletion while paused is no scale-in": {Paused, func(s *story, planted bool) {
			s.editSpec(func(spec *spec) {
				spec.UpdateStrategy.Paused = true
				spec.Replicas = new(either[int32](planted, 3, 2))
			})
			s.editPod(0, byBerth, deleted)
		}},
		"a pod is drained under OnDelete": {Paused, func(s *story, planted bool) {
			s.editSpec(func(spec *spec) {
				spec.UpdateStrategy.Type = either(planted, v1alpha1.OnDeleteCloneSetUpdateStrategyType, "")
			})
			s.release("v2")
			s.drain(0)
		}},
	})
}

func TestPullFirst(t *testing.T) {
	drainAfter := func(before func(s *story, planted bool)) plot {
		return plot{PullFirst, func(s *story, planted bool) {
			s.annotate(v1alpha1.PullFirstAnnotation, "true")
			s.release("v2")
			s.setParallelism(3)
			before(s, planted)
			s.drain(0)
		}}
	}
	expectVerdicts(t, map[string]plot{
		"the pull is still running": drainAfter(func(s *story, planted bool) {
			s.setPull(0, either(planted, v1alpha1.ImagePhasePulling, v1alpha1.ImagePhaseSucceeded))
		}),
		"only another node has the image": drainAfter(func(s *story, planted bool) {
			s.setPull(either(planted, 1, 0), v1alpha1.ImagePhaseSucceeded)
		}),
		"the daemon has not had its time to answer": drainAfter(func(s *story, planted bool) {
			s.wait(either(planted, 20*time.Second, silentAfter))
		}),
		"the pull has not had its time": drainAfter(func(s *story, planted bool) {
			s.setPull(0, v1alpha1.ImagePhasePulling)
			s.wait(either(planted, time.Minute, time.Hour))
		}),
		"the node was seen to be back": drainAfter(func(s *story, planted bool) {
			s.setNode(0, corev1.ConditionUnknown)
			s.frozenAt = either(planted, 0, s.version())
			s.setNode(0, corev1.ConditionTrue)
		}),
		"a job was refused long ago": drainAfter(func(s *story, planted bool) {
			s.checker.JobRefused(s.now.Add(-either(planted, longestLag, time.Second)))
		}),
		"of two pods that one plan deletes, neither can be the replacement": scaleInAndReplace(
			func(planted bool) (node int, apart time.Duration) { return either(planted, 2, 0), 0 }),
		"an earlier plan's scale-in is no replacement": scaleInAndReplace(
			func(planted bool) (node int, apart time.Duration) { return 0, either(planted, time.Second, 0) }),
	})
}

// scaleInAndReplace has one node pull, and Berth delete web-0 and then web-1, of which one is too many.
func scaleInAndReplace(choose func(planted bool) (node int, apart time.Duration)) plot {
	return plot{PullFirst, func(s *story, planted bool) {
		node, apart := choose(planted)
		s.annotate(v1alpha1.PullFirstAnnotation, "true")
		s.editSpec(func(spec *spec) { spec.Replicas = new(int32(2)) })
		s.release("v2")
		s.setParallelism(3)
		s.setPull(node, v1alpha1.ImagePhaseSucceeded)
		s.frozenAt = s.version()
		s.editPod(0, byBerth, deleted)
		s.wait(apart)
		s.editPod(1, byBerth, deleted)
	}}
}

func TestOrderOfHooks(t *testing.T) {
	hook := &v1alpha1.LifecycleHook{LabelsHandler: map[string]string{mark: "on"}}
	// with puts a pod in a state, with the mark that is wrong for Berth's next write or the other.
	with := func(hooks v1alpha1.Lifecycle, state v1alpha1.LifecycleState, wrongMark string, write podEdit) plot {
		return plot{Hooks, func(s *story, planted bool) {
			s.editSpec(func(spec *spec) { spec.Lifecycle = &hooks })
			s.release("v2")
			rightMark := map[string]string{"on": "off", "off": "on"}[wrongMark]
			s.editPod(0, byOthers, inState(state), labelled(mark, either(planted, wrongMark, rightMark)))
			s.editPod(0, byBerth, write)
		}}
	}
	normal := inState(v1alpha1.LifecycleStateNormal)
	expectVerdicts(t, map[string]plot{
		"a held pod is deleted": with(
			v1alpha1.Lifecycle{PreDelete: hook},
			v1alpha1.LifecycleStatePreparingDelete,
			"on",
			deleted,
		),
		"a held pod is drained": with(
			v1alpha1.Lifecycle{InPlaceUpdate: hook},
			v1alpha1.LifecycleStatePreparingUpdate,
			"on",
			gate(false),
		),
		"a new pod is Normal before its hook": with(
			v1alpha1.Lifecycle{PreNormal: hook},
			v1alpha1.LifecycleStatePreparingNormal,
			"off",
			normal,
		),
		"an updated pod is Normal before its hook": with(
			v1alpha1.Lifecycle{InPlaceUpdate: hook},
			v1alpha1.LifecycleStateUpdated,
			"off",
			normal,
		),
		"a pod is drained again before its hook is done": {Hooks, func(s *story, planted bool) {
			s.editSpec(func(spec *spec) { spec.Lifecycle = &v1alpha1.Lifecycle{InPlaceUpdate: hook} })
			s.release("v2")
			s.editPod(
				0,
				byOthers,
				inState(either(planted, v1alpha1.LifecycleStateUpdated, v1alpha1.LifecycleStatePreparingUpdate)),
			)
			s.drain(0)
		}},
	})
}

// A recording has only the changes, so what Berth had seen must follow from them.
func TestRecordedViews(t *testing.T) {
	replayed := func(before func(s *story, planted bool)) plot {
		return plot{MaxUnavailable, func(s *story, planted bool) {
			s.release("v2")
			s.editPod(0, byOthers, ready(false))
			before(s, planted)
			s.drain(1)

			checker := New(s.checker.cluster)
			s.violation = nil
			for _, change := range withViews(s.changes, 0) {
				s.judge(checker.Observe(change))
			}
		}}
	}
	expectVerdicts(t, map[string]plot{
		"a status has counted the failure": replayed(func(s *story, planted bool) {
			s.report(func(status *status) { status.ReadyReplicas = either[int32](planted, 2, 3) })
		}),
		"an earlier sync has written a pod since": replayed(func(s *story, planted bool) {
			if planted {
				s.editPod(0, byBerth, inState(v1alpha1.LifecycleStatePreparingUpdate))
			}
			s.report(func(status *status) { status.ReadyReplicas = 3 })
		}),
		"no cache lags that long": replayed(func(s *story, planted bool) {
			s.wait(either(planted, longestLag+time.Second, time.Minute))
		}),
	})
}
