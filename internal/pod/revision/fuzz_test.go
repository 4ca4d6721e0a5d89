package revision

import "testing"

// Data that decodes still means the same once it is stored again, or each sync would make a revision.
func FuzzDecode(f *testing.F) {
	const (
		noTemplate   = `{"spec":{"template":null}}`
		hugeExponent = `{"spec":{"template":{"spec":{"containers":[
			{"resources":{"limits":{"cpu":"1e-999999999","cpu":1}}}]}}}}`
		muchToDefault = `{"spec":{"template":{"metadata":{"labels":{"commit":"12e34567"}},"spec":{"hostNetwork":true,
			"volumes":[{},{"projected":{"sources":[{}]}},{"emptyDir":{"sizeLimit":"1Gi"}}],
			"containers":[{"ports":[{"containerPort":1,"hostPort":1}],"resources":{"requests":{"cpu":0.0005}},
			"livenessProbe":{"httpGet":{"port":"a"}},"env":[{"valueFrom":{}}]}]}}}}`
	)
	f.Add(encoded(f, sample("nginx:alpine")))
	f.Add(noTemplate)
	f.Add(hugeExponent)
	f.Add(muchToDefault)
	f.Fuzz(func(t *testing.T, data string) {
		template := stored("first", data).Template
		if template == nil {
			return
		}
		if again := encoded(t, template); !stored("again", again).Holds(template) {
			t.Fatalf("stored again as %s", again)
		}
	})
}
