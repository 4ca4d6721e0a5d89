package plan

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/internal/pod/revision"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// ClaimTemplatesAnnotation keeps, on a revision, the claim templates that its pods mount.
const ClaimTemplatesAnnotation = "berth.dev/volume-claim-templates"

// claimTemplates returns the set's templates, and those that it has dropped but the revision still mounts.
func claimTemplates(
	set *v1alpha1.CloneSet, template *corev1.PodTemplateSpec, annotations map[string]string,
) []corev1.PersistentVolumeClaim {
	dropped := slices.DeleteFunc(remembered(annotations), func(old corev1.PersistentVolumeClaim) bool {
		return !mountsClaim(&template.Spec, old.Name) || hasTemplate(set.Spec.VolumeClaimTemplates, old.Name)
	})
	return slices.Concat(set.Spec.VolumeClaimTemplates, dropped)
}

func remembered(annotations map[string]string) (templates []corev1.PersistentVolumeClaim) {
	if json.Unmarshal([]byte(annotations[ClaimTemplatesAnnotation]), &templates) != nil {
		return nil
	}
	return templates
}

func hasTemplate(templates []corev1.PersistentVolumeClaim, name string) bool {
	return slices.ContainsFunc(templates, func(t corev1.PersistentVolumeClaim) bool { return t.Name == name })
}

// mountsClaim reports whether a container uses a volume that the pod's own volumes do not provide.
func mountsClaim(spec *corev1.PodSpec, name string) bool {
	if slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == name }) {
		return false
	}
	return slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == name }) ||
			slices.ContainsFunc(c.VolumeDevices, func(d corev1.VolumeDevice) bool { return d.Name == name })
	})
}

// RememberClaimTemplates returns the value of ClaimTemplatesAnnotation for the update revision,
// given its annotations so far.
func RememberClaimTemplates(
	set *v1alpha1.CloneSet, template *corev1.PodTemplateSpec, annotations map[string]string,
) string {
	templates := claimTemplates(set, template, annotations)
	if len(templates) == 0 {
		return ""
	}
	text, _ := json.Marshal(templates) // they were decoded from JSON
	return string(text)
}

// claimTemplatesOf spares an old revision the templates that were added after it.
func claimTemplatesOf(set *v1alpha1.CloneSet, r *revision.Revision) []corev1.PersistentVolumeClaim {
	known := remembered(r.Annotations)
	templates := claimTemplates(set, r.Template, r.Annotations)
	return slices.DeleteFunc(templates, func(template corev1.PersistentVolumeClaim) bool {
		return len(known) > 0 && !hasTemplate(known, template.Name) && !mountsClaim(&r.Template.Spec, template.Name)
	})
}

func claimName(template *corev1.PersistentVolumeClaim, set *v1alpha1.CloneSet, id string) string {
	if name := template.Name + "-" + set.Name + "-" + id; len(name) <= validation.DNS1123SubdomainMaxLength {
		return name
	}
	return template.Name + "-" + apiobject.JoinName(set.Name, id)
}

// Claims builds the claims that must be created before the pod.
func (c Creation) Claims(set *v1alpha1.CloneSet, id string) (claims []*corev1.PersistentVolumeClaim) {
	for _, template := range claimTemplatesOf(set, c.Revision) {
		claim := newClaim(&template, set, id)
		sameName := func(other *corev1.PersistentVolumeClaim) bool { return other.Name == claim.Name }
		if !slices.ContainsFunc(c.Existing, sameName) {
			claims = append(claims, claim)
		}
	}
	return claims
}

func newClaim(template *corev1.PersistentVolumeClaim, set *v1alpha1.CloneSet, id string) *corev1.PersistentVolumeClaim {
	labels := map[string]string{}
	maps.Copy(labels, template.Labels)
	maps.Copy(labels, set.Spec.Selector.MatchLabels)
	labels[v1alpha1.InstanceIDLabel] = id
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{
			Name:            claimName(template, set, id),
			Namespace:       set.Namespace,
			Labels:          labels,
			Annotations:     template.Annotations,
			Finalizers:      template.Finalizers,
			OwnerReferences: []metav1.OwnerReference{apiobject.CloneSet.ControllerRef(set)},
		},
		Spec: *template.Spec.DeepCopy(),
	}
}

// addClaimVolumes puts each claim in the place of any volume of its template's name.
func (c Creation) addClaimVolumes(pod *corev1.Pod, set *v1alpha1.CloneSet, id string) {
	for _, template := range claimTemplatesOf(set, c.Revision) {
		volume := corev1.Volume{Name: template.Name}
		name := claimName(&template, set, id)
		volume.PersistentVolumeClaim = &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}
		others := slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == template.Name })
		pod.Spec.Volumes = slices.Concat(others, []corev1.Volume{volume})
	}
}
