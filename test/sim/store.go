package sim

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/tools/cache"

	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// object is a stored version of anything. It is never changed.
type object interface {
	runtime.Object
	metav1.Object
}

// resource is one table of the API.
type resource struct {
	name    string
	example object
	list    runtime.Object
}

var resources = []resource{
	{"pods", &corev1.Pod{}, &corev1.PodList{}},
	{"clonesets", &v1alpha1.CloneSet{}, &v1alpha1.CloneSetList{}},
	{"nodeimages", &v1alpha1.NodeImage{}, &v1alpha1.NodeImageList{}},
	{"imagepulljobs", &v1alpha1.ImagePullJob{}, &v1alpha1.ImagePullJobList{}},
	{"imagelistpulljobs", &v1alpha1.ImageListPullJob{}, &v1alpha1.ImageListPullJobList{}},
	{"controllerrevisions", &appsv1.ControllerRevision{}, &appsv1.ControllerRevisionList{}},
	{"persistentvolumeclaims", &corev1.PersistentVolumeClaim{}, &corev1.PersistentVolumeClaimList{}},
	{"nodes", &corev1.Node{}, &corev1.NodeList{}},
	{"secrets", &corev1.Secret{}, &corev1.SecretList{}},
	{"configmaps", &corev1.ConfigMap{}, &corev1.ConfigMapList{}},
	{"serviceaccounts", &corev1.ServiceAccount{}, &corev1.ServiceAccountList{}},
	{"deployments", &appsv1.Deployment{}, &appsv1.DeploymentList{}},
	{"replicasets", &appsv1.ReplicaSet{}, &appsv1.ReplicaSetList{}},
	{"statefulsets", &appsv1.StatefulSet{}, &appsv1.StatefulSetList{}},
	{"daemonsets", &appsv1.DaemonSet{}, &appsv1.DaemonSetList{}},
	{"rolloutstates", &berthv1alpha1.RolloutState{}, &berthv1alpha1.RolloutStateList{}},
	{"rolloutpolicies", &berthv1alpha1.RolloutPolicy{}, &berthv1alpha1.RolloutPolicyList{}},
}

type table struct {
	resource
	// objects are in the order of their creation.
	objects   []object
	informers []*informer
}

func (t *table) index(key cache.ObjectName) int {
	return slices.IndexFunc(t.objects, func(o object) bool {
		return o.GetName() == key.Name && o.GetNamespace() == key.Namespace
	})
}

func (t *table) get(key cache.ObjectName) (object, error) {
	if i := t.index(key); i >= 0 {
		return t.objects[i], nil
	}
	return nil, apierrors.NewNotFound(t.groupResource(), key.Name)
}

func (t *table) groupResource() schema.GroupResource { return schema.GroupResource{Resource: t.name} }

func (t *table) conflict(name string) error {
	return apierrors.NewConflict(t.groupResource(), name, errors.New("the object has been modified"))
}

// store follows the API server's rules for versions, generations and deletion.
type store struct {
	clock   *timeline
	version int64
	tables  []*table
	// admission's webhooks see only Berth's requests, and the new pods of the built-in kinds.
	admission admission
	// committed is told of every change. Either side may be nil.
	committed func(t *table, before, after object)
}

func (s *store) tableOf(example runtime.Object) *table {
	holdsKind := func(t *table) bool { return reflect.TypeOf(t.example) == reflect.TypeOf(example) }
	return s.tables[slices.IndexFunc(s.tables, holdsKind)]
}

func (s *store) tableNamed(name string) *table {
	return s.tables[slices.IndexFunc(s.tables, func(t *table) bool { return t.name == name })]
}

// withUID returns nil if there is no such object.
func (s *store) withUID(uid types.UID) object {
	for _, t := range s.tables {
		if i := slices.IndexFunc(t.objects, func(o object) bool { return o.GetUID() == uid }); i >= 0 {
			return t.objects[i]
		}
	}
	return nil
}

func (s *store) commit(before, after object) {
	t := s.tableOf(cmp.Or(after, before))
	s.version++
	if after != nil {
		after.SetResourceVersion(strconv.FormatInt(s.version, 10))
	}
	switch i := t.index(cache.MetaObjectToName(cmp.Or(after, before))); {
	case before == nil:
		t.objects = append(t.objects, after)
	case after == nil:
		t.objects = slices.Delete(t.objects, i, i+1)
	default:
		t.objects[i] = after
	}
	s.committed(t, before, after)
}

// create keeps the object that it is given.
func (s *store) create(o object, dryRun bool) error {
	if err := validate(o); err != nil {
		return err
	}
	if o.GetName() == "" {
		o.SetName(fmt.Sprint(o.GetGenerateName(), s.version+1))
	}
	if t := s.tableOf(o); t.index(cache.MetaObjectToName(o)) >= 0 {
		return apierrors.NewAlreadyExists(t.groupResource(), o.GetName())
	}
	o.SetUID(types.UID(fmt.Sprintf("uid-%d", s.version+1)))
	o.SetCreationTimestamp(metav1.NewTime(s.clock.now).Rfc3339Copy())
	o.SetGeneration(1)
	switch o := o.(type) {
	case *corev1.Pod:
		o.Status.Phase = corev1.PodPending
	case *corev1.PersistentVolumeClaim:
		o.Finalizers = []string{claimProtection}
		o.Status.Phase = corev1.ClaimBound
	}
	if !dryRun {
		s.commit(nil, o)
	}
	return nil
}

func validate(o object) error {
	if pod, is := o.(*corev1.Pod); is && tagOf(pod.Spec.Containers[0].Image) == invalid {
		problem := field.Invalid(field.NewPath("spec", "containers"), invalid, "is refused")
		return apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, pod.Name, field.ErrorList{problem})
	}
	return nil
}

// update keeps the object that it is given, and returns what is stored.
func (s *store) update(before, after object) (object, error) { return s.write(before, after, false) }

// write is update, or its dry run.
func (s *store) write(before, after object, dryRun bool) (object, error) {
	if after.GetResourceVersion() != before.GetResourceVersion() {
		return nil, s.tableOf(before).conflict(before.GetName())
	}
	s.admission.mutateUpdate(before, after)
	if err := validate(after); err != nil {
		return nil, err
	}
	if specChanged(before, after) {
		after.SetGeneration(before.GetGeneration() + 1)
	} else if sameButForSpec(before, after) {
		return before, nil
	}
	if dryRun {
		return after, nil
	}
	s.commit(before, after)
	if released(after) {
		s.commit(after, nil)
	}
	return after, nil
}

// specChanged reports whether a write raises the generation. A Deployment's annotations do too.
func specChanged(before, after object) bool {
	if _, is := before.(*appsv1.Deployment); is && !maps.Equal(before.GetAnnotations(), after.GetAnnotations()) {
		return true
	}
	return member(before, "Spec").IsValid() && !sameMember(before, after, "Spec")
}

// sameButForSpec begins with the status, where most writes differ.
func sameButForSpec(a, b object) bool {
	if !member(a, "Status").IsValid() {
		return same(a, b)
	}
	return sameMember(a, b, "Status") && sameMember(a, b, "ObjectMeta")
}

func sameMember(a, b object, name string) bool {
	return same(member(a, name).Addr().Interface(), member(b, name).Addr().Interface())
}

// same tries the quick comparison first.
func same(a, b any) bool { return reflect.DeepEqual(a, b) || equality.Semantic.DeepEqual(a, b) }

func member(o object, name string) reflect.Value { return reflect.ValueOf(o).Elem().FieldByName(name) }

func released(o object) bool {
	return o.GetDeletionTimestamp() != nil && len(o.GetFinalizers()) == 0 && *o.GetDeletionGracePeriodSeconds() == 0
}

// delete leaves a running pod to its kubelet, unless forced.
func (s *store) delete(o object, force bool) {
	var grace int64
	pod, isPod := o.(*corev1.Pod)
	running := isPod && pod.Spec.NodeName != "" && !podstate.Finished(pod)
	if running && !force {
		grace = corev1.DefaultTerminationGracePeriodSeconds
	}
	// A second deletion can only shorten the grace period.
	if o.GetDeletionTimestamp() != nil && *o.GetDeletionGracePeriodSeconds() <= grace {
		return
	}
	if grace == 0 && len(o.GetFinalizers()) == 0 {
		s.commit(o, nil)
		return
	}
	next := o.DeepCopyObject().(object)
	next.SetDeletionTimestamp(cmp.Or(o.GetDeletionTimestamp(), new(metav1.NewTime(s.clock.now).Rfc3339Copy())))
	next.SetDeletionGracePeriodSeconds(&grace)
	next.SetGeneration(o.GetGeneration() + 1)
	s.commit(o, next)
}

// find returns nil if there is no such object.
func find[T object](s *store, namespace, name string) (found T) {
	t := s.tableOf(found)
	if i := t.index(cache.NewObjectName(namespace, name)); i >= 0 {
		return t.objects[i].(T)
	}
	return found
}

func all[T object](s *store) (objects []T) {
	var example T
	for _, o := range s.tableOf(example).objects {
		objects = append(objects, o.(T))
	}
	return objects
}

// edit changes the stored version of an object, which must be the one given.
func edit[T object](s *store, stored T, change func(T)) {
	next := stored.DeepCopyObject().(T)
	change(next)
	if _, err := s.update(stored, next); err != nil {
		panic(err)
	}
}

func add(s *store, o object) {
	if err := s.create(o, false); err != nil {
		panic(err)
	}
}
