package pulljob

import (
	"strings"
	"testing"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	berthv1alpha1 "github.com/berth-project/berth/pkg/apis/berth/v1alpha1"
)

func TestABadValueIsNamed(t *testing.T) {
	huge := strings.Repeat(" ", mostPlacementBytes+1)
	cases := map[string]struct {
		key, value, want string
		ends, pulls      bool
	}{
		"a duration":                   {key: v1alpha1.RefreshAnnotation, value: "1h", want: `"1h", not 0 or`},
		"too short an interval":        {key: v1alpha1.RefreshAnnotation, value: "9", want: "of 10 or more"},
		"a refresh of a job that ends": {key: v1alpha1.RefreshAnnotation, value: "60", ends: true, want: "Never"},
		"a negative head start":        {key: v1alpha1.HeadStartAnnotation, value: "-1", want: `"-1"`},
		"a workload's keep-warm":       {key: berthv1alpha1.KeepWarmAnnotation, value: "yes", want: `"yes"`},
		"a malformed placement":        {key: v1alpha1.PlacementAnnotation, value: "{", want: "is invalid"},
		"a huge placement":             {key: v1alpha1.PlacementAnnotation, value: huge, want: "limit"},
		"a retry that is released":     {key: v1alpha1.RetryFailedAnnotation, value: "1", want: "false", pulls: true},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			var spec v1alpha1.ImagePullJobTemplate
			if !c.ends {
				spec.CompletionPolicy.Type = v1alpha1.Never
			}
			options := ReadOptions(map[string]string{c.key: c.value}, &spec)
			problem := options.Problem()
			if !strings.Contains(problem, c.key) || !strings.Contains(problem, c.want) || options.Unusable == c.pulls {
				t.Errorf("got %+v", options)
			}
		})
	}
}
