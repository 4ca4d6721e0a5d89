package cloneset

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/reconcile/executor"
)

// scriptedNames gives these names in turn, as if by chance.
type scriptedNames struct {
	executor.Goroutines
	names []string
}

func (s *scriptedNames) RandomName(int) string {
	name := s.names[0]
	s.names = s.names[1:]
	return name
}

func TestNewPodsGetIDsThatTheSetDoesNotUse(t *testing.T) {
	for name, claims := range map[string][]claim{
		"without claims": nil,
		"with claims":    {{ObjectMeta: metav1.ObjectMeta{Name: "data"}}},
	} {
		t.Run(name, func(t *testing.T) {
			set := webSet(1)
			set.Spec.VolumeClaimTemplates = claims
			r := newRig(t, set)
			r.controller.executor = &scriptedNames{names: []string{"first", "first", "again", "again", "other"}}
			r.settle()

			r.edit(scaleTo(3))
			r.must(r.sync())

			var got []string
			for _, pod := range r.pods() {
				got = append(got, pod.Name)
			}
			if want := []string{"web-again", "web-first", "web-other"}; !slices.Equal(got, want) {
				t.Errorf("the pods are %v, want %v", got, want)
			}
		})
	}
}
