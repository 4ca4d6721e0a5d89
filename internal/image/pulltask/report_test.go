package pulltask

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// warned collects the names of the objects that get a warning.
type warned []string

func (w *warned) Warning(object apiobject.Object, _, _ string) { *w = append(*w, object.GetName()) }

func jobReference(name string) corev1.ObjectReference {
	return corev1.ObjectReference{
		APIVersion: v1alpha1.SchemeGroupVersion.String(),
		Kind:       "ImagePullJob",
		Name:       name,
		UID:        types.UID(name),
	}
}

func TestFailureIsReportedOnlyToTheJobsOnThatPull(t *testing.T) {
	entry := v1alpha1.ImageTagSpec{
		Tag: "1",
		OwnerReferences: []corev1.ObjectReference{
			jobReference("pulling"), jobReference("waiting"), jobReference("finished"),
		},
		Claims: []v1alpha1.PullClaim{
			{UID: "pulling"},
			{UID: "waiting", Waiting: true},
			{UID: "finished", Result: &v1alpha1.PullResult{Phase: v1alpha1.ImagePhaseSucceeded}},
		},
	}
	nodeImage := &v1alpha1.NodeImage{ObjectMeta: metav1.ObjectMeta{Name: "node"}}
	nodeImage.Spec.Images = map[string]v1alpha1.ImageSpec{"app": {Tags: []v1alpha1.ImageTagSpec{entry}}}

	var got warned
	ReportFailure(&got, nodeImage, imageref.Key{Name: "app", Tag: "1"}, "not found")

	if want := (warned{"node", "pulling"}); !slices.Equal(got, want) {
		t.Errorf("the warnings are on %v, want %v", got, want)
	}
}
