package cli

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/revision"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

// inPlaceLabel is the label that opts in, as a manifest spells it.
const inPlaceLabel = berthv1alpha1.InPlaceLabel + `: "true"`

// builtIn is what a Deployment, a StatefulSet and a DaemonSet have in common as workloads.
type builtIn struct {
	apiobject.Object
	ofKind      *kind
	podTemplate *corev1.PodTemplateSpec
	selector    *metav1.LabelSelector
	// replicas is how many pods it should have, and reportedPods how many its controller last counted.
	replicas, reportedPods int32
	// ownPartition is that of a StatefulSet's own rolling update.
	ownPartition partition
}

func (b builtIn) kind() *kind { return b.ofKind }

func (b builtIn) template() (*corev1.PodTemplateSpec, error) { return b.podTemplate, nil }

func (b builtIn) partition() partition { return b.ownPartition }

// argument is the workload's name on the command line.
func (b builtIn) argument() string { return b.ofKind.argument(b.GetName()) }

func (b builtIn) optsIn() bool { return berthv1alpha1.OptsIn(b.podTemplate) }

func (b builtIn) notOptedInError() error {
	return fmt.Errorf("%s has not opted in: its pod template lacks the label %s", b.argument(), inPlaceLabel)
}

func (b builtIn) hasPausedAnnotation() bool {
	return b.GetAnnotations()[berthv1alpha1.PausedAnnotation] == "true"
}

// returnTo writes a revision's template as it is. The API server has given it the same defaults as the workload's.
func (b builtIn) returnTo(to *revision.Revision) edit {
	if to.Holds(b.podTemplate) {
		return edit{
			outcome: fmt.Sprint("has the template of revision ", to.Revision, " already"),
			notes:   []string{"--to-revision takes it to another"},
		}
	}
	e := newEdit(b, rolledBackTo(to))
	e.patch.Add(templatePath, to.Template)
	if b.optsIn() && !berthv1alpha1.OptsIn(to.Template) {
		e.notes = append(e.notes, "that revision lacks the label "+inPlaceLabel+", so no pod returns in place")
	}
	return e
}
