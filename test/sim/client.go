package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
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

	failure              failure
	callsToSpare, toFail int
}

// next returns the failure of the next call, or "".
func (f *faults) next(verb string) failure {
	write := verb != "get" && verb != "list"
	switch {
	case f.toFail == 0, !write && f.failure != broken && f.failure != throttled, verb == "create" && f.failure == conflict, verb != "create" && f.failure == forbidden:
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
	w, verb := p.world, action.GetVerb()
	failure, latency := w.faults.next(verb), w.upTo(2*time.Millisecond)
	if failure == slow {
		latency = time.Second
	}
	sent := w.now
	if w.pass(latency); p.ctx.Err() != nil || w.halted {
		return true, nil, context.Canceled
	}
	t, version := w.store.tableNamed(action.GetResource().Resource), w.store.version

	switch failure {
	case conflict:
		err = t.conflict("injected")
	case throttled:
		err = apierrors.NewTooManyRequests("injected", 1)
	case broken:
		err = apierrors.NewInternalError(errors.New("injected"))
	case forbidden:
		err = cmp.Or[error](validate(action.(clienttesting.CreateAction).GetObject().(object)), apierrors.NewForbidden(t.groupResource(), "injected", errors.New("exceeded quota")))
	case landed, slow, "":
		w.berthWrites = true
		result, err = w.store.serve(t, action)
		if w.berthWrites = false; failure == landed {
			err = apierrors.NewTimeoutError("injected", 0)
		}
	}
	// An update to an image that validation refuses is retried, which is a stated limit.
	if refusedImage := verb == "patch" && apierrors.HasStatusCause(err, metav1.CauseTypeFieldValueInvalid); verb != "get" && verb != "list" && !refusedImage {
		w.noteWriteAttempt(action)
	}
	if err != nil {
		result = nil
		w.tracef("berth: %s %s: %v", verb, t.name, err)
	}
	// A crash right after a slow drain shortens the grace period, which is a stated limit.
	if w.store.version != version && w.Since(sent) < time.Second && w.faults.writesUntilCrash > 0 {
		if w.faults.writesUntilCrash--; w.faults.writesUntilCrash == 0 {
			p.crash(w.faults.downtime)
		}
	}
	w.pass(w.upTo(2 * time.Millisecond))
	if result != nil {
		result = result.DeepCopyObject() // the caller may change its answer
	}
	return true, result, err
}

func (s *store) serve(t *table, action clienttesting.Action) (runtime.Object, error) {
	switch action := action.(type) {
	case clienttesting.ListActionImpl:
		return s.list(t, action.Namespace, action.ListOptions)
	case clienttesting.CreateActionImpl:
		created := action.Object.(object)
		created.SetNamespace(action.Namespace)
		return created, s.create(created, len(action.CreateOptions.DryRun) > 0)
	case clienttesting.UpdateActionImpl:
		next := action.Object.(object)
		stored, err := t.get(cache.NewObjectName(action.Namespace, next.GetName()))
		if err != nil {
			return nil, err
		}
		return s.write(stored, next, len(action.UpdateOptions.DryRun) > 0)
	default:
		stored, err := t.get(cache.NewObjectName(action.GetNamespace(), action.(clienttesting.GetAction).GetName()))
		if err != nil {
			return nil, err
		}
		return s.serveOne(t, stored, action)
	}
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
		if p := action.DeleteOptions.Preconditions; p != nil &&
			((p.UID != nil && *p.UID != stored.GetUID()) || (p.ResourceVersion != nil && *p.ResourceVersion != stored.GetResourceVersion())) {
			return nil, t.conflict(stored.GetName())
		}
		s.delete(stored, false)
		return stored, nil
	case clienttesting.PatchActionImpl:
		if action.PatchType != types.JSONPatchType {
			break
		}
		next, err := patched(stored, action.Patch, action.Subresource)
		if err != nil {
			return nil, err
		}
		return s.write(stored, next, len(action.PatchOptions.DryRun) > 0)
	}
	panic(fmt.Sprintf("the simulator does not serve %#v", action))
}
