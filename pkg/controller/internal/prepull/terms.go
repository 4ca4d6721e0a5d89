package prepull

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// Terms are what a pod's pulls take from other objects: its ServiceAccount and its RuntimeClass.
type Terms struct {
	PullSecrets []corev1.LocalObjectReference
	Handler     string
	Scheduling  *nodev1.Scheduling
}

// ReadTerms does without an object that is missing, or that Berth may not read.
func ReadTerms(
	ctx context.Context, client kubernetes.Interface, namespace string, spec *corev1.PodSpec,
) (Terms, error) {
	var terms Terms
	name := cmp.Or(spec.ServiceAccountName, spec.DeprecatedServiceAccount, "default")
	account, err := client.CoreV1().ServiceAccounts(namespace).Get(ctx, name, metav1.GetOptions{})
	if err == nil {
		terms.PullSecrets = account.ImagePullSecrets
	} else if !isUnreadable(err) {
		return Terms{}, fmt.Errorf("reading the service account's pull secrets: %w", err)
	}

	if spec.RuntimeClassName == nil || *spec.RuntimeClassName == "" {
		return terms, nil
	}
	class, err := client.NodeV1().RuntimeClasses().Get(ctx, *spec.RuntimeClassName, metav1.GetOptions{})
	if err == nil {
		terms.Handler = class.Handler
		terms.Scheduling = class.Scheduling
	} else if !isUnreadable(err) {
		return Terms{}, fmt.Errorf("reading the runtime class: %w", err)
	}
	return terms, nil
}

func isUnreadable(err error) bool { return apierrors.IsNotFound(err) || apierrors.IsForbidden(err) }

// AddTo has a job pull on these terms too.
func (t Terms) AddTo(job *v1alpha1.ImagePullJobTemplate) {
	for _, secret := range t.PullSecrets {
		if secret.Name != "" && !slices.Contains(job.PullSecrets, secret.Name) {
			job.PullSecrets = append(job.PullSecrets, secret.Name)
		}
	}
	if t.Handler == "" {
		return
	}
	sandbox := *cmp.Or(job.SandboxConfig, &v1alpha1.SandboxConfig{})
	annotations := map[string]string{}
	maps.Copy(annotations, sandbox.Annotations)
	annotations[v1alpha1.RuntimeHandlerAnnotation] = t.Handler
	job.SandboxConfig = pulltask.SandboxWithin(sandbox.Labels, annotations)
}
