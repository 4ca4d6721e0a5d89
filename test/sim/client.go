package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
)

// failure is what becomes of a faulty call.
type failure string

const (
	conflict  failure = "conflict"
	throttled failure = "429"
	broken    failure = "500"
	forbidden failure = "403"
	// denied is a patch of a pod's spec or metadata that admission refuses, though it lets dry runs pass.
	denied failure = "denied"
	// slow is a write that takes a second to arrive.
	slow failure = "slow"
	// landed is a write that is stored and reports a timeout.
	landed failure = "timeout"
)

// faults are those that await Berth's next calls.
type faults struct {
	// writesUntilCrash is 0 if no crash is due.
	writesUntilCrash int
	downtime         time.Duration
	noCrashUntil     time.Time

	failure              failure
	callsToSpare, toFail int
}

// canHit reports whether a call can fail in this way.
func (f failure) canHit(action clienttesting.Action) bool {
	verb := action.GetVerb()
	switch f {
	case broken, throttled:
		return true
	case forbidden:
		return verb == "create"
	case conflict:
		return isWrite(action) && verb != "create"
	case denied:
		return action.Matches("patch", "pods") && action.GetSubresource() != "status" && !isDryRun(action)
	default:
		return isWrite(action)
	}
}

func isWrite(action clienttesting.Action) bool {
	return action.GetVerb() != "get" && action.GetVerb() != "list"
}

func isDryRun(action clienttesting.Action) bool {
	switch action := action.(type) {
	case clienttesting.CreateActionImpl:
		return len(action.CreateOptions.DryRun) > 0
	case clienttesting.UpdateActionImpl:
		return len(action.UpdateOptions.DryRun) > 0
	case clienttesting.PatchActionImpl:
		return len(action.PatchOptions.DryRun) > 0
	default:
		return false
	}
}

// next returns the failure of the next call, or "".
func (f *faults) next(action clienttesting.Action) failure {
	switch {
	case f.toFail == 0, !f.failure.canHit(action):
		return ""
	case f.callsToSpare > 0:
		f.callsToSpare--
		return ""
	default:
		f.toFail--
		return f.failure
	}
}

// call serves one request of the process. The world moves on before and after it.
func (p *process) call(action clienttesting.Action) (handled bool, result runtime.Object, err error) {
	w := p.world
	w.traceRequest(action)
	failure := w.nextFailure(action)
	latency := w.upTo(2 * time.Millisecond)
	if failure == slow {
		latency = time.Second
	}
	sent := w.now
	w.pass(latency)
	if p.ctx.Err() != nil || w.halted {
		return true, nil, context.Canceled
	}

	versionBefore := w.store.version
	result, err = w.answer(action, failure)
	w.noteRequest(action, err)
	// A crash after a slow drain, before a second write has recorded its true time, shortens the grace period.
	// That is a stated limit. The second write may be slow too.
	wasSlow := w.Since(sent) >= time.Second
	if wasSlow && action.Matches("patch", "pods") && action.GetSubresource() == "status" {
		w.faults.noCrashUntil = w.now.Add(1100 * time.Millisecond)
	}
	if w.store.version != versionBefore && !wasSlow && !w.now.Before(w.faults.noCrashUntil) {
		p.countDownToCrash()
	}
	w.pass(w.upTo(2 * time.Millisecond))

	if err != nil || result == nil {
		return true, nil, err
	}
	return true, result.DeepCopyObject(), nil // the caller may change its answer
}

// nextFailure takes the failure of a request from the faults, or returns "".
func (w *world) nextFailure(action clienttesting.Action) failure {
	failure := w.faults.next(action)
	// Behind a full quota no dry run shows what a policy does to a new pod, which is a stated limit.
	if failure == forbidden && isDryRun(action) && w.store.admission.effect != "" {
		return ""
	}
	return failure
}

// answer serves a request, or fails it in the given way.
func (w *world) answer(action clienttesting.Action, failure failure) (runtime.Object, error) {
	t := w.store.tableNamed(action.GetResource().Resource)
	switch failure {
	case conflict:
		return nil, t.conflict("injected")
	case throttled:
		return nil, apierrors.NewTooManyRequests("injected", 1)
	case broken:
		return nil, apierrors.NewInternalError(errors.New("injected"))
	case forbidden:
		// A quota is the last check.
		created := action.(clienttesting.CreateAction).GetObject().(object)
		refusal := w.store.admit(created)
		overQuota := apierrors.NewForbidden(t.groupResource(), "injected", errors.New("exceeded quota"))
		return nil, cmp.Or[error](refusal, validate(created), overQuota)
	case denied:
		return nil, denial(&corev1.Pod{})
	case landed, slow, "":
		// These requests reach the store.
	}

	w.berthWrites = true
	result, err := w.store.serve(t, action)
	w.berthWrites = false
	if failure == landed {
		return nil, apierrors.NewTimeoutError("injected", 0)
	}
	return result, err
}

// noteRequest counts a request as a probe or as a write, and reports its error, if any.
func (w *world) noteRequest(action clienttesting.Action, err error) {
	// A write that is refused for what it is gets retried, which is a stated limit.
	refused := isDenial(err) || apierrors.HasStatusCause(err, metav1.CauseTypeFieldValueInvalid)
	if refused || isDryRun(action) {
		w.probes++
	} else if isWrite(action) {
		w.noteWriteAttempt(action)
	}
	if err == nil {
		return
	}
	resource := action.GetResource().Resource
	// A pull job is for a revision, so there is none without that.
	deploymentsRevision := resource == "controllerrevisions" && action.GetVerb() == "create" &&
		len(w.builtInWorkloads()) > 0
	if deploymentsRevision || (resource == "imagepulljobs" && action.GetSubresource() == "") {
		w.checker.JobRefused(w.now)
	}
	w.tracef("berth: %s %s (dry run: %t): %v", action.GetVerb(), resource, isDryRun(action), err)
}

// countDownToCrash counts one stored write, and kills the process if a crash is due after it.
func (p *process) countDownToCrash() {
	faults := &p.world.faults
	if faults.writesUntilCrash <= 0 {
		return
	}
	faults.writesUntilCrash--
	if faults.writesUntilCrash == 0 {
		p.crash(faults.downtime)
	}
}

func (s *store) serve(t *table, action clienttesting.Action) (runtime.Object, error) {
	switch action := action.(type) {
	case clienttesting.ListActionImpl:
		return s.list(t, action.Namespace, action.ListOptions)
	case clienttesting.CreateActionImpl:
		created := action.Object.(object)
		created.SetNamespace(action.Namespace)
		err := s.admit(created)
		if err != nil {
			return nil, err
		}
		return created, s.create(created, isDryRun(action))
	case clienttesting.UpdateActionImpl:
		next := action.Object.(object)
		stored, err := t.get(cache.NewObjectName(action.Namespace, next.GetName()))
		if err != nil {
			return nil, err
		}
		return s.write(stored, next, isDryRun(action))
	default:
		name := action.(clienttesting.GetAction).GetName()
		stored, err := t.get(cache.NewObjectName(action.GetNamespace(), name))
		if err != nil {
			return nil, err
		}
		return s.serveOne(t, stored, action)
	}
}

func (s *store) admit(created object) error {
	if pod, is := created.(*corev1.Pod); is {
		return s.admission.admitCreation(pod)
	}
	return nil
}

// list serves one page. Its continue token is the last name of the page before, so that
// a later page misses no object that existed throughout.
func (s *store) list(t *table, namespace string, options metav1.ListOptions) (runtime.Object, error) {
	selector, err := labels.Parse(options.LabelSelector)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	page := metav1.ListMeta{ResourceVersion: fmt.Sprint(s.version)}
	version, lastName, continued := strings.Cut(options.Continue, " ")
	if continued {
		page.ResourceVersion = version
	}

	nameOf := func(o object) string { return cache.MetaObjectToName(o).String() }
	matching := slices.DeleteFunc(slices.Clone(t.objects), func(o object) bool {
		inNamespace := namespace == metav1.NamespaceAll || o.GetNamespace() == namespace
		return !inNamespace || !selector.Matches(labels.Set(o.GetLabels())) || nameOf(o) <= lastName
	})
	slices.SortFunc(matching, func(a, b object) int { return strings.Compare(nameOf(a), nameOf(b)) })
	if limit := int(options.Limit); limit > 0 && len(matching) > limit {
		matching = matching[:limit]
		page.Continue = page.ResourceVersion + " " + nameOf(matching[limit-1])
	}

	var items []runtime.Object
	for _, o := range matching {
		items = append(items, o.DeepCopyObject())
	}
	list := t.list.DeepCopyObject()
	list.(metav1.ListInterface).SetResourceVersion(page.ResourceVersion)
	list.(metav1.ListInterface).SetContinue(page.Continue)
	return list, meta.SetList(list, items)
}

func (s *store) serveOne(t *table, stored object, action clienttesting.Action) (runtime.Object, error) {
	switch action := action.(type) {
	case clienttesting.GetActionImpl:
		return stored, nil
	case clienttesting.DeleteActionImpl:
		if !meets(stored, action.DeleteOptions.Preconditions) {
			return nil, t.conflict(stored.GetName())
		}
		s.delete(stored, false)
		return stored, nil
	case clienttesting.PatchActionImpl:
		if apply := patchTypes[action.PatchType]; apply != nil {
			return s.patch(stored, action, apply)
		}
	}
	panic(fmt.Sprintf("the simulator does not serve %#v", action))
}

// meets reports whether an object meets the preconditions of a deletion, which may be nil.
func meets(stored object, preconditions *metav1.Preconditions) bool {
	if preconditions == nil {
		return true
	}
	uid, version := preconditions.UID, preconditions.ResourceVersion
	sameUID := uid == nil || *uid == stored.GetUID()
	sameVersion := version == nil || *version == stored.GetResourceVersion()
	return sameUID && sameVersion
}

func (s *store) patch(stored object, action clienttesting.PatchActionImpl, apply patcher) (runtime.Object, error) {
	next, err := apply(stored, action.Patch, action.Subresource)
	if err != nil {
		return nil, err
	}
	if pod, is := stored.(*corev1.Pod); is {
		err = s.admission.admitUpdate(pod, next.(*corev1.Pod), action.Subresource)
	}
	if err != nil {
		return nil, err
	}
	return s.write(stored, next, isDryRun(action))
}
