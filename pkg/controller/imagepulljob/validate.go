package imagepulljob

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// validate returns what is wrong with a spec that the CRD's schema accepted, or "".
func validate(spec *v1alpha1.ImagePullJobSpec) string {
	if spec.DecodeError != "" {
		return "the spec cannot be decoded: " + spec.DecodeError
	}
	if _, err := imageref.Parse(spec.Image); err != nil {
		return "spec.image: " + err.Error()
	}
	if err := pulltask.CheckSandbox(spec.SandboxConfig); err != nil {
		return "spec.sandboxConfig: " + err.Error()
	}
	if spec.Selector != nil {
		if _, err := metav1.LabelSelectorAsSelector(&spec.Selector.LabelSelector); err != nil {
			return "spec.selector: " + err.Error()
		}
	}
	if spec.PodSelector != nil {
		if _, err := metav1.LabelSelectorAsSelector(&spec.PodSelector.LabelSelector); err != nil {
			return "spec.podSelector: " + err.Error()
		}
	}
	return ""
}
