package revision

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-project/berth/internal/pod/podtemplate"
)

func sample(image string) *corev1.PodTemplateSpec {
	return podtemplate.Defaulted(&corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "sample"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "nginx", Image: image}}},
	})
}

func stored(name, data string) *Revision {
	return Decode(&appsv1.ControllerRevision{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: runtime.RawExtension{Raw: []byte(data)}})
}

// These are the names that OpenKruise gives. A library upgrade must not change them.
func TestNamesAreStable(t *testing.T) {
	for image, want := range map[string]string{"nginx:alpine": "sample-d4d4fb5bd", "nginx:mainline": "sample-56dfb978d4"} {
		data, err := Encode(sample(image))
		if err != nil {
			t.Fatal(err)
		}
		if got := Name("sample", data, 0); got != want || Name("sample", data, 1) == want {
			t.Errorf("%s is named %s, want %s", data, got, want)
		}
		if !stored(want, string(data)).Holds(sample(image)) {
			t.Errorf("%s does not decode to its template", data)
		}
	}
}

func TestAnyOwnerGivesAValidLabel(t *testing.T) {
	for length := 1; length <= 253; length += 2 {
		name := Name(strings.Repeat("a.", 127)[:length], nil, 0)
		if problems := append(validation.IsValidLabelValue(name), validation.IsDNS1123Subdomain(name)...); len(problems) > 0 {
			t.Errorf("%s: %v", name, problems)
		}
	}
}

func TestRevisionsMatchByMeaning(t *testing.T) {
	history := NewHistory(
		stored("s-garbled", `{"spec":{"template":7}}`),
		stored("s-sparse", `{"spec":{"template":{"spec":{"containers":[{"name":"nginx","image":"a"}]},"metadata":{"labels":{"app":"sample"}}}}}`),
	)
	if r := history.Holding(sample("a"), "s-garbled"); r == nil || r.Name != "s-sparse" {
		t.Errorf("found %v", r)
	}
	if r := history.Holding(sample("b"), ""); r != nil {
		t.Errorf("found %v for another image", r)
	}
	if history.Named("sparse") != history.Named("s-sparse") {
		t.Error("a bare hash names another revision")
	}
}
