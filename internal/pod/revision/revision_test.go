package revision

import (
	"slices"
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
		Spec: corev1.PodSpec{Containers: []corev1.Container{{
			Name:  "nginx",
			Image: image,
		}}},
	})
}

func encoded(tb testing.TB, template *corev1.PodTemplateSpec) string {
	tb.Helper()
	data, err := Encode(template)
	if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

func stored(name, data string) *Revision {
	return Decode(&appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Data:       runtime.RawExtension{Raw: []byte(data)},
	})
}

// These are the names that OpenKruise gives. A library upgrade must not change them.
func TestNamesAreStable(t *testing.T) {
	for image, want := range map[string]string{
		"nginx:alpine":   "sample-d4d4fb5bd",
		"nginx:mainline": "sample-56dfb978d4",
	} {
		data := encoded(t, sample(image))
		if got := Name("sample", []byte(data), 0); got != want {
			t.Errorf("%s is named %s, want %s", data, got, want)
		}
		if Name("sample", []byte(data), 1) == want {
			t.Errorf("%s keeps its name after a collision", data)
		}
		if !stored(want, data).Holds(sample(image)) {
			t.Errorf("%s does not decode to its template", data)
		}
	}
}

func TestAnyOwnerGivesAValidLabel(t *testing.T) {
	longestOwner := strings.Repeat("a.", 126) + "a"
	for length := 1; length <= len(longestOwner); length += 2 {
		name := Name(longestOwner[:length], nil, 0)
		problems := slices.Concat(validation.IsValidLabelValue(name), validation.IsDNS1123Subdomain(name))
		if len(problems) > 0 {
			t.Errorf("%s: %v", name, problems)
		}
	}
}

func TestOnlyAQuantityCanHaveTooLargeAnExponent(t *testing.T) {
	const (
		inLabel    = `{"spec":{"template":{"metadata":{"labels":{"commit":"12e34567"}},"spec":{"containers":[{}]}}}}`
		inQuantity = `{"spec":{"template":{"spec":{"containers":[{}],"overhead":{"cpu":"12e34567"}}}}}`
	)
	if stored("a", inLabel).Template == nil {
		t.Error("a label is taken for a quantity")
	}
	if stored("a", inQuantity).Template != nil {
		t.Error("the quantity is accepted")
	}
}

func TestRevisionsMatchByMeaning(t *testing.T) {
	const withoutDefaults = `{"spec":{"template":{
		"spec":{"containers":[{"name":"nginx","image":"a"}]},"metadata":{"labels":{"app":"sample"}}}}}`
	history := NewHistory(
		stored("s-garbled", `{"spec":{"template":7}}`),
		stored("s-sparse", withoutDefaults),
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
