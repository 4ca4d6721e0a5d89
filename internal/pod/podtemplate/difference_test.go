package podtemplate

import "testing"

func TestFirstDifferenceNamesTheDeepestField(t *testing.T) {
	for name, c := range map[string]struct{ one, other, want string }{
		"two spellings of a quantity are equal": {
			one:   `overhead: {cpu: 1}`,
			other: `overhead: {cpu: 1000m}`,
		},
		"an empty list equals none": {
			one:   `tolerations: []`,
			other: `{}`,
		},
		"a field has its JSON name": {
			one:   `hostNetwork: true`,
			other: `{}`,
			want:  "spec.hostNetwork",
		},
		"an item has its index": {
			one:   `containers: [{env: [{value: a}, {value: b}]}]`,
			other: `containers: [{env: [{value: a}, {value: c}]}]`,
			want:  "spec.containers[0].env[1].value",
		},
		"of two differences the first is named": {
			one:   `containers: [{image: a}, {image: a}]`,
			other: `containers: [{image: b}, {image: b}]`,
			want:  "spec.containers[0].image",
		},
		"lists of two lengths differ as a whole": {
			one:   `containers: [{image: a}]`,
			other: `containers: [{image: b}, {image: b}]`,
			want:  "spec.containers",
		},
		"maps differ as a whole": {
			one:   `nodeSelector: {zone: a}`,
			other: `nodeSelector: {zone: b}`,
			want:  "spec.nodeSelector",
		},
		"an optional struct is entered if both have it": {
			one:   `securityContext: {runAsUser: 1}`,
			other: `securityContext: {runAsUser: 2}`,
			want:  "spec.securityContext.runAsUser",
		},
		"an optional struct that one lacks differs as a whole": {
			one:   `securityContext: {runAsUser: 1}`,
			other: `{}`,
			want:  "spec.securityContext",
		},
		"an inlined struct adds no name": {
			one:   `volumes: [{configMap: {name: a}}]`,
			other: `volumes: [{configMap: {name: b}}]`,
			want:  "spec.volumes[0].configMap.name",
		},
		"a quantity is not entered": {
			one:   `volumes: [{emptyDir: {sizeLimit: 1Gi}}]`,
			other: `volumes: [{emptyDir: {sizeLimit: 2Gi}}]`,
			want:  "spec.volumes[0].emptyDir.sizeLimit",
		},
	} {
		t.Run(name, func(t *testing.T) {
			one := parseSpec(t, c.one)
			other := parseSpec(t, c.other)
			if got := FirstDifference(one, other); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if got := FirstDifference(other, one); got != c.want {
				t.Errorf("the other way round got %q, want %q", got, c.want)
			}
		})
	}
}
