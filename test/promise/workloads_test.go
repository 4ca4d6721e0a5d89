package promise

import (
	"errors"
	"net/http"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
)

const (
	complete = berthv1alpha1.ReasonComplete
	updating = berthv1alpha1.ReasonUpdating
)

var (
	everyKind     = []string{deploymentKind, statefulSetKind, daemonSetKind}
	onDeleteKinds = []string{statefulSetKind, daemonSetKind}
	deployments   = []string{deploymentKind}
	statefulSets  = []string{statefulSetKind}
)

// workloadPlot is a plot that is told of each of some kinds.
type workloadPlot struct {
	rule  string
	kinds []string
	tell  func(s *workloadStory, planted bool)
}

func expectWorkloadVerdicts(t *testing.T, plots map[string]workloadPlot, begin ...func(*workloadStory)) {
	for name, p := range plots {
		for _, kind := range p.kinds {
			t.Run(name+"/"+kind, func(t *testing.T) {
				expectVerdict(t, p.rule, func(planted bool) error {
					s := newWorkloadStory(kind, begin...)
					p.tell(s, planted)
					return s.violation
				})
			})
		}
	}
}

func TestWorkloadBudgets(t *testing.T) {
	expectWorkloadVerdicts(t, map[string]workloadPlot{
		"a second pod is drained": {MaxUnavailable, everyKind, func(s *workloadStory, planted bool) {
			s.annotate(berthv1alpha1.MaxUnavailableAnnotation, either(planted, "33%", "34%"))
			s.release("v2")
			s.drain(0)
			s.drain(1)
		}},
		"Berth, and not the controller, deletes a second pod": {MaxUnavailable, onDeleteKinds,
			func(s *workloadStory, planted bool) {
				s.release("v2")
				s.drain(0)
				s.editPod(1, planted, deleted)
			}},
		"a Deployment's own percentage is rounded up": {MaxUnavailable, deployments,
			func(s *workloadStory, planted bool) {
				s.ownBudget = intstr.FromString(either(planted, "25%", "34%"))
				s.release("v2")
				s.drain(0)
			}},
		"a new node has no pod yet": {MaxUnavailable, []string{daemonSetKind}, func(s *workloadStory, planted bool) {
			s.release("v2")
			s.replicas = either[int32](planted, 4, 3)
			s.save(byOthers)
			s.drain(0)
		}},
		"minReadySeconds has not passed": {MaxUnavailable, everyKind, func(s *workloadStory, planted bool) {
			s.minReady = 10
			s.release("v2")
			s.update(0)
			s.editPod(0, byOthers, func(pod *corev1.Pod) {
				pod.Status.Conditions[1].LastTransitionTime = metav1.NewTime(s.now)
			})
			s.wait(either(planted, 9*time.Second, 10*time.Second))
			s.drain(1)
		}},
		"a ReplicaSet for the history has replicas": {MaxSurge, deployments, func(s *workloadStory, planted bool) {
			s.store(s.newReplicaSet("web-history", either[int32](planted, 3, 0)), byBerth)
		}},
		"a ReplicaSet with pods is deleted": {MaxUnavailable, deployments, func(s *workloadStory, planted bool) {
			empty := s.newReplicaSet("web-empty", 0)
			s.store(empty, byOthers)
			s.observe(Change{Object: either(planted, s.replicaSet, empty), Gone: true, ByBerth: true})
		}},
	})
}

func TestWorkloadDrains(t *testing.T) {
	expectWorkloadVerdicts(t, map[string]workloadPlot{
		"an image changes in service": {Drain, everyKind, func(s *workloadStory, planted bool) {
			s.release("v2")
			s.editPod(0, byBerth, gate(false), ready(planted))
			s.apply(0)
		}},
		"the grace period is cut short": {Drain, everyKind, func(s *workloadStory, planted bool) {
			s.annotate(berthv1alpha1.GracePeriodAnnotation, "5")
			s.release("v2")
			s.drain(0)
			s.wait(either(planted, 4*time.Second, 5*time.Second))
			s.apply(0)
		}},
	})
}

func TestPodsWithNoGate(t *testing.T) {
	begin := func(s *workloadStory, i int) {
		s.editPod(i, byBerth, labelled(berthv1alpha1.RevisionLabel, s.revision), s.withTemplate)
	}
	end := func(s *workloadStory, i int) {
		s.editPod(i, byBerth, s.onRevision, func(pod *corev1.Pod) { delete(pod.Labels, berthv1alpha1.RevisionLabel) })
	}
	addGate := func(spec *corev1.PodSpec) error {
		spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: v1alpha1.InPlaceUpdateReady}}
		return nil
	}
	expectWorkloadVerdicts(t, map[string]workloadPlot{
		"a new pod has long had the gate": {Drain, onDeleteKinds, func(s *workloadStory, planted bool) {
			s.admit = addGate
			s.checker.PoliciesChanged(s.now)
			s.wait(either(planted, time.Hour, time.Minute))
			s.release("v2")
			begin(s, 0)
		}},
		"a second pod restarts": {MaxUnavailable, onDeleteKinds, func(s *workloadStory, planted bool) {
			s.release("v2")
			begin(s, 0)
			s.editPod(0, byOthers, restarted)
			if !planted {
				end(s, 0)
			}
			begin(s, 1)
		}},
		"the label moves before the restart": {Truthful, onDeleteKinds, func(s *workloadStory, planted bool) {
			s.release("v2")
			begin(s, 0)
			s.editPod(0, byOthers, either[podEdit](planted, ready(true), restarted))
			s.editPod(0, byBerth, s.onRevision)
		}},
	}, withoutGate)
}

func TestWorkloadTruthfulness(t *testing.T) {
	expectWorkloadVerdicts(t, map[string]workloadPlot{
		"a pod is back before its container has restarted": {Truthful, everyKind, func(s *workloadStory, planted bool) {
			s.release("v2")
			s.drain(0)
			s.apply(0)
			s.editPod(0, byOthers, either[podEdit](planted, ready(false), restarted))
			s.reopen(0)
		}},
		"a new annotation restarts nothing": {SameAsNew, everyKind, func(s *workloadStory, planted bool) {
			s.editTemplate(func(t *corev1.PodTemplateSpec) { t.Annotations = map[string]string{"owner": "shop"} })
			either(planted, s.apply, s.update)(0)
		}},
		"the state counts a pod too many": {Truthful, everyKind, func(s *workloadStory, planted bool) {
			s.release("v2")
			s.update(0)
			s.report(updating, func(status *berthv1alpha1.RolloutStateStatus) {
				status.UpdatedAvailableReplicas = either[int32](planted, 2, 1)
			})
		}},
		"the state is complete too soon": {Truthful, everyKind, func(s *workloadStory, planted bool) {
			s.release("v2")
			s.update(0)
			s.report(either(planted, complete, updating))
		}},
		"currentRevision stays behind": {Truthful, statefulSets, func(s *workloadStory, planted bool) {
			s.release("v2")
			s.updateAll()
			if !planted {
				s.finish()
			}
			s.report(complete)
			s.rest()
		}},
	})
}

func TestWorkloadConvergence(t *testing.T) {
	expectWorkloadVerdicts(t, map[string]workloadPlot{
		"the state is behind": {Converges, everyKind, func(s *workloadStory, planted bool) {
			s.edit(byOthers, func() {})
			if !planted {
				s.report(complete)
			}
			s.rest()
		}},
		"a finished rollout is not reported": {Converges, everyKind, func(s *workloadStory, planted bool) {
			s.release("v2")
			s.updateAll()
			s.finish()
			s.report(either(planted, updating, complete))
			s.rest()
		}},
		"a rollout stops for nothing": {Converges, everyKind, func(s *workloadStory, planted bool) {
			s.release(either(planted, "v2", "broken"))
			s.reportFailure()
			s.rest()
		}},
		"the state names no obstacle": {Converges, everyKind, func(s *workloadStory, planted bool) {
			s.release("broken")
			s.reportFailure()
			if planted {
				s.report(updating)
			}
			s.rest()
		}},
		"a sound template does not repair a broken pod": {Stranded, onDeleteKinds,
			func(s *workloadStory, planted bool) {
				s.release("broken")
				s.drain(0)
				s.apply(0)
				if planted {
					s.release("v2")
				}
				s.reportFailure()
				s.rest()
			}},
		"a Deployment stays held when its pods are updated": {Converges, deployments,
			func(s *workloadStory, planted bool) {
				s.release("v2")
				s.updateAll()
				s.store(s.newReplicaSet(s.replicaSet.Name, 3), byBerth)
				if !planted {
					s.endHold(byBerth)
				}
				s.report(complete)
				s.rest()
			}},
		"a mark outlives its pause": {Converges, deployments, func(s *workloadStory, planted bool) {
			s.annotate(berthv1alpha1.HeldAnnotation, either(planted, "true", ""))
			s.rest()
		}},
		"a state outlives an opt-out": {Converges, everyKind, func(s *workloadStory, planted bool) {
			s.optOut()
			if !planted {
				s.deleteState()
			}
			s.rest()
		}},
		"a hold outlives an opt-out": {Converges, deployments, func(s *workloadStory, planted bool) {
			s.release("v2")
			s.optOut()
			s.deleteState()
			if !planted {
				s.endHold(byBerth)
			}
			s.rest()
		}},
		"a gate stays closed after an opt-out": {Stranded, onDeleteKinds, func(s *workloadStory, planted bool) {
			s.release("v2")
			s.drain(0)
			s.optOut()
			s.deleteState()
			if !planted {
				s.reopen(0)
			}
			s.rest()
		}},
	})
}

func TestWhatHasNotOptedIn(t *testing.T) {
	expectWorkloadVerdicts(t, map[string]workloadPlot{
		"a pod is written": {OptIn, everyKind, func(s *workloadStory, planted bool) {
			s.editPod(0, planted, labelled(berthv1alpha1.InPlaceLabel, berthv1alpha1.InPlacePending))
		}},
		"a pod is deleted": {OptIn, everyKind, func(s *workloadStory, planted bool) {
			s.editPod(0, planted, deleted)
		}},
		"the workload is written": {OptIn, everyKind, func(s *workloadStory, planted bool) { s.save(planted) }},
		"a revision is stored": {OptIn, everyKind, func(s *workloadStory, planted bool) {
			s.storeRevision(planted)
		}},
		"a ReplicaSet is written": {OptIn, deployments, func(s *workloadStory, planted bool) {
			s.store(s.replicaSet, planted)
		}},
		"a ReplicaSet with no owner is written": {OptIn, deployments, func(s *workloadStory, planted bool) {
			s.store(&appsv1.ReplicaSet{ObjectMeta: named("bare")}, planted)
		}},
		"it gets a state": {OptIn, everyKind, func(s *workloadStory, planted bool) {
			if planted {
				s.report(updating)
			}
		}},
	}, notOptedIn)

	expectWorkloadVerdicts(t, map[string]workloadPlot{
		"an update starts after an opt-out": {OptIn, onDeleteKinds, func(s *workloadStory, planted bool) {
			s.release("v2")
			s.frozenAt = either(planted, 0, s.version())
			s.optOut()
			s.drain(0)
		}},
		"a claim is written": {Claims, statefulSets, func(s *workloadStory, planted bool) {
			s.editPod(0, byOthers, deleted, func(pod *corev1.Pod) {
				claim := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data-web-0"}
				pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: claim}}}
			})
			s.store(&corev1.PersistentVolumeClaim{ObjectMeta: named("data-web-0")}, planted)
		}},
		"a pod is created": {Bystanders, onDeleteKinds, func(s *workloadStory, planted bool) {
			s.store(&corev1.Pod{ObjectMeta: controlledBy(s.kind, "web", "web-3")}, planted)
		}},
	})
}

func TestWorkloadPausesAndBadInput(t *testing.T) {
	drainWith := func(rule string, kinds []string, key, wrong, right string) workloadPlot {
		return workloadPlot{rule, kinds, func(s *workloadStory, planted bool) {
			s.release("v2")
			s.annotate(key, either(planted, wrong, right))
			s.drain(0)
		}}
	}
	expectWorkloadVerdicts(t, map[string]workloadPlot{
		"a drain while paused":      drainWith(Paused, everyKind, berthv1alpha1.PausedAnnotation, "true", "false"),
		"a drain in a user's pause": drainWith(Paused, deployments, berthv1alpha1.HeldAnnotation, "", "true"),
		"a malformed grace period":  drainWith(LeftAlone, everyKind, berthv1alpha1.GracePeriodAnnotation, "-1", "0"),
		"a pod is replaced while paused": {Paused, onDeleteKinds, func(s *workloadStory, planted bool) {
			s.release("v2")
			s.annotate(berthv1alpha1.PausedAnnotation, either(planted, "true", "false"))
			s.editPod(0, byBerth, deleted)
		}},
		"a label changes while paused": {Paused, deployments, func(s *workloadStory, planted bool) {
			s.editTemplate(func(template *corev1.PodTemplateSpec) { template.Labels["tier"] = "front" })
			s.annotate(berthv1alpha1.PausedAnnotation, either(planted, "true", "false"))
			s.apply(0)
		}},
		"a user's pause is ended": {Paused, deployments, func(s *workloadStory, planted bool) {
			s.release("v2")
			s.annotate(berthv1alpha1.HeldAnnotation, either(planted, "", "true"))
			s.endHold(byBerth)
		}},
		"a paused rollout is left to a rolling update": {Paused, deployments, func(s *workloadStory, planted bool) {
			s.release("v2")
			s.annotate(berthv1alpha1.PausedAnnotation, either(planted, "true", "false"))
			s.endHold(byBerth)
		}},
		"the strategy is not for Berth": {LeftAlone, everyKind, func(s *workloadStory, planted bool) {
			s.ownStrategy = planted
			s.release("v2")
			s.drain(0)
		}},
		"a pod is drained in a rolling update": {LeftAlone, deployments, func(s *workloadStory, planted bool) {
			s.release("v2")
			if !planted {
				s.store(s.newReplicaSet(s.replicaSet.Name, 3), byBerth)
			}
			s.endHold(byOthers)
			s.drain(0)
		}},
		"a pod gets another ReplicaSet's hash": {LeftAlone, deployments, func(s *workloadStory, planted bool) {
			s.editPod(0, planted, func(pod *corev1.Pod) { pod.Labels["pod-template-hash"] = "other" })
		}},
		"a Deployment's spec is changed": {LeftAlone, deployments, func(s *workloadStory, planted bool) {
			s.edit(planted, func() { s.replicas++ })
		}},
	})
}

func TestWorkloadsPullFirst(t *testing.T) {
	pulling := func(s *workloadStory, phase v1alpha1.ImagePullPhase, reason ...v1alpha1.PullFailureReason) {
		s.annotate(v1alpha1.PullFirstAnnotation, "true")
		s.release("v2")
		s.setPull(0, phase, reason...)
	}
	tooSoon := func(kinds []string, act func(*workloadStory)) workloadPlot {
		return workloadPlot{PullFirst, kinds, func(s *workloadStory, planted bool) {
			pulling(s, either(planted, v1alpha1.ImagePhasePulling, v1alpha1.ImagePhaseSucceeded))
			act(s)
		}}
	}
	expectWorkloadVerdicts(t, map[string]workloadPlot{
		"a pod is drained":         tooSoon(everyKind, func(s *workloadStory) { s.drain(0) }),
		"a pod is replaced":        tooSoon(onDeleteKinds, func(s *workloadStory) { s.editPod(0, byBerth, deleted) }),
		"a Deployment is released": tooSoon(deployments, func(s *workloadStory) { s.endHold(byBerth) }),
		"a Deployment is released before its deadline": {PullFirst, deployments, func(s *workloadStory, planted bool) {
			s.annotate(berthv1alpha1.ProgressDeadlineAnnotation, "20")
			pulling(s, v1alpha1.ImagePhasePulling)
			s.wait(either(planted, 19*time.Second, 20*time.Second))
			s.endHold(byBerth)
		}},
		"the image does not exist": {KnownToFail, everyKind, func(s *workloadStory, planted bool) {
			pulling(s, v1alpha1.ImagePhaseFailed, either(planted, v1alpha1.PullNotFound, v1alpha1.PullDenied))
			s.drain(0)
		}},
		"the template is refused": {KnownToFail, onDeleteKinds, func(s *workloadStory, planted bool) {
			s.release("v2")
			s.admit = func(*corev1.PodSpec) error { return either(planted, errors.New("refused"), nil) }
			s.editPod(0, byBerth, deleted)
		}},
	})
}

// A recording has neither the authors of its changes nor what Berth had seen.
func TestRecordedWorkloads(t *testing.T) {
	// replay judges the story again. The audit log has these requests, which all came just now.
	replay := func(s *workloadStory, requests ...cluster.Request) {
		var recorded []watched
		latest := map[string]metav1.Object{}
		for _, change := range s.changes {
			uid := string(change.Object.GetUID())
			change.ByBerth = false
			recorded = append(recorded, watched{Change: change, before: latest[uid], receivedAt: change.At})
			latest[uid] = change.Object
		}
		for i := range requests {
			requests[i].At = s.now
			requests[i].DoneAt = s.now
		}
		checker := New(s.checker.cluster)
		s.violation = nil
		for _, change := range withViews(withAuthors(recorded, requests), 0) {
			s.judge(checker.Observe(change))
		}
	}
	secondDeletion := func(innocent cluster.Request) workloadPlot {
		return workloadPlot{MaxUnavailable, statefulSets, func(s *workloadStory, planted bool) {
			s.release("v2")
			s.drain(0)
			s.editPod(1, byOthers, deleted)
			replay(s, either(planted, cluster.Request{Verb: "delete", Resource: "pods", Name: "web-1"}, innocent))
		}}
	}
	expectWorkloadVerdicts(t, map[string]workloadPlot{
		"Berth deleted another pod": secondDeletion(cluster.Request{Verb: "delete", Resource: "pods", Name: "web-2"}),
		"Berth's deletion was refused": secondDeletion(
			cluster.Request{Verb: "delete", Resource: "pods", Name: "web-1", Code: http.StatusConflict}),
		"only Berth closes a gate": {MaxUnavailable, everyKind, func(s *workloadStory, planted bool) {
			s.release("v2")
			s.drain(0)
			s.editPod(1, byOthers, gate(!planted), ready(false))
			replay(s)
		}},
		"a request fits an edit and the release after it": {LeftAlone, deployments,
			func(s *workloadStory, planted bool) {
				s.wait(time.Minute)
				s.release("v2")
				if !planted {
					s.endHold(byBerth)
				}
				replay(s, cluster.Request{Verb: "patch", Resource: "deployments", Name: "web"})
			}},
		"a state has acknowledged the pause": {Paused, onDeleteKinds, func(s *workloadStory, planted bool) {
			s.release("v2")
			s.annotate(berthv1alpha1.PausedAnnotation, "true")
			s.report(either(planted, berthv1alpha1.ReasonPaused, updating))
			s.drain(0)
			replay(s)
		}},
		"the old template excuses no drain before the pull": {PullFirst, everyKind,
			func(s *workloadStory, planted bool) {
				s.annotate(v1alpha1.PullFirstAnnotation, "true")
				s.wait(time.Hour)
				s.report(complete)
				s.release("v2")
				s.setPull(0, either(planted, v1alpha1.ImagePhasePulling, v1alpha1.ImagePhaseSucceeded))
				s.drain(0)
				replay(s)
			}},
	})
	expectWorkloadVerdicts(t, map[string]workloadPlot{
		"a patch of a pod that has not opted in": {OptIn, everyKind, func(s *workloadStory, planted bool) {
			s.wait(time.Minute)
			s.editPod(0, byOthers, either(planted, labelled("tier", "front"), ready(false)))
			replay(s, cluster.Request{Verb: "patch", Resource: "pods", Name: "web-0"})
		}},
	}, notOptedIn)
}
