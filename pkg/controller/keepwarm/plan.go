package keepwarm

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/internal/image/pulljob"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/placement"
	"github.com/berth-project/berth/internal/pod/podtemplate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/prepull"
)

const (
	// parallelism lets a large batch of new nodes have an image before their startup taints time out.
	parallelism    = 50
	timeoutSeconds = 600
	backoffLimit   = 3
)

// ownKeys are the annotations of a list that the controller decides.
var ownKeys = slices.Concat(pulljob.OptionKeys,
	[]string{berthv1alpha1.KeepWarmAnnotation, berthv1alpha1.WarmRecordAnnotation})

// record is the content of berthv1alpha1.WarmRecordAnnotation.
type record struct {
	Kind apiobject.Kind `json:"kind"`
	Name string         `json:"name"`
	// Previous is what the template had before its images last changed.
	Template pulls `json:"template"`
	Previous pulls `json:"previous,omitzero"`
}

// pulls are a template's images and the Secrets for them, each in order.
type pulls struct {
	Images      []string `json:"images,omitempty"`
	PullSecrets []string `json:"pullSecrets,omitempty"`
}

// recordOf returns false for a list that is a user's own, or nil.
func recordOf(list *v1alpha1.ImageListPullJob) (r record, found bool) {
	if list == nil {
		return r, false
	}
	text, found := list.Annotations[berthv1alpha1.WarmRecordAnnotation]
	if json.Unmarshal([]byte(text), &r) != nil {
		return record{}, found
	}
	return r, found
}

func listNameOf(kind apiobject.Kind, name string) string {
	return berthv1alpha1.WorkloadReference{Kind: string(kind), Name: name}.StateName()
}

// planList returns the list as it should be, or nil if there is nothing to pull. The stored one may be nil.
func planList(w *workload, terms prepull.Terms, stored *v1alpha1.ImageListPullJob) *v1alpha1.ImageListPullJob {
	r := nextRecord(w, stored)
	if len(r.Template.Images) == 0 {
		return nil
	}
	list := &v1alpha1.ImageListPullJob{ObjectMeta: metav1.ObjectMeta{Name: listNameOf(w.kind, w.GetName())}}
	if stored != nil {
		list = stored.DeepCopy()
	}
	// A reference that blocks the owner's deletion would take the right to write to the workload.
	reference := w.kind.ControllerRef(w)
	reference.BlockOwnerDeletion = nil
	list.OwnerReferences = []metav1.OwnerReference{reference}
	list.Annotations = pulljob.WithOptionsOf(annotationsFor(w, terms, r), list.Annotations, ownKeys...)

	list.Spec = v1alpha1.ImageListPullJobSpec{Images: union(r.Template.Images, r.Previous.Images)}
	list.Spec.ImagePullJobTemplate = v1alpha1.ImagePullJobTemplate{
		PullSecrets: union(r.Template.PullSecrets, r.Previous.PullSecrets),
		Parallelism: new(intstr.FromInt32(parallelism)),
		PullPolicy: &v1alpha1.PullPolicy{
			TimeoutSeconds: new(int32(timeoutSeconds)),
			BackoffLimit:   new(int32(backoffLimit)),
		},
		CompletionPolicy: v1alpha1.CompletionPolicy{Type: v1alpha1.Never},
		ImagePullPolicy:  corev1.PullIfNotPresent,
	}
	terms.AddTo(&list.Spec.ImagePullJobTemplate)
	return list
}

func union(a, b []string) []string { return sets.List(sets.New(a...).Insert(b...)) }

// nextRecord keeps the images that the template leaves behind, unless one of them has reached no node. So after v1, a
// mistyped tag and v2, it is v1 that stays.
func nextRecord(w *workload, stored *v1alpha1.ImageListPullJob) record {
	last, _ := recordOf(stored)
	next := record{Kind: w.kind, Name: w.GetName(), Template: pullsOf(w.spec), Previous: last.Previous}
	changed := len(last.Template.Images) > 0 && !slices.Equal(last.Template.Images, next.Template.Images)
	if changed && reachedNodes(stored, last.Template.Images) {
		next.Previous = last.Template
	}
	return next
}

func reachedNodes(list *v1alpha1.ImageListPullJob, images []string) bool {
	return sets.New(list.Status.PulledImages...).HasAll(images...)
}

func pullsOf(spec *corev1.PodSpec) pulls {
	images, secrets := sets.New[string](), sets.New[string]()
	for _, user := range podtemplate.ImageUsers(spec) {
		if user.ImagePullPolicy != corev1.PullNever {
			images.Insert(user.Image)
		}
	}
	for _, secret := range spec.ImagePullSecrets {
		secrets.Insert(secret.Name)
	}
	return pulls{Images: sets.List(images), PullSecrets: sets.List(secrets.Delete(""))}
}

// annotationsFor passes the workload's own values on unchecked. The list names a bad one, and then pulls nothing.
func annotationsFor(w *workload, terms prepull.Terms, r record) map[string]string {
	text, _ := json.Marshal(r) // plain data always encodes
	refresh, found := w.GetAnnotations()[v1alpha1.RefreshAnnotation]
	if !found {
		refresh = "0"
	}
	return map[string]string{
		berthv1alpha1.KeepWarmAnnotation:   w.GetAnnotations()[berthv1alpha1.KeepWarmAnnotation],
		berthv1alpha1.WarmRecordAnnotation: string(text),
		v1alpha1.PlacementAnnotation:       placementOf(w.spec, terms).String(),
		v1alpha1.RefreshAnnotation:         refresh,
		v1alpha1.RetryFailedAnnotation:     "true",
		v1alpha1.HeadStartAnnotation:       strconv.Itoa(timeoutSeconds),
	}
}

// placementOf adds what admission takes from the RuntimeClass.
func placementOf(spec *corev1.PodSpec, terms prepull.Terms) placement.Rules {
	rules := placement.Of(spec)
	if terms.Scheduling == nil {
		return rules
	}
	selector := map[string]string{}
	maps.Copy(selector, rules.NodeSelector)
	maps.Copy(selector, terms.Scheduling.NodeSelector)
	rules.NodeSelector = selector
	rules.Tolerations = slices.Concat(rules.Tolerations, terms.Scheduling.Tolerations)
	return rules
}
