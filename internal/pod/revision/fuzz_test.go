package revision

import "testing"

// Data that decodes still means the same once it is stored again, or each sync would make a revision.
func FuzzDecode(f *testing.F) {
	data, err := Encode(sample("nginx:alpine"))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(data))
	f.Add(`{"spec":{"template":null}}`)
	f.Add(`{"spec":{"template":{"spec":{"containers":[{"resources":{"limits":{"cpu":"1e-999999999","cpu":1}}}]}}}}`)
	f.Add(`{"spec":{"template":{"metadata":{"labels":{"commit":"12e34567"}},"spec":{"hostNetwork":true,"volumes":[{},{"projected":{"sources":[{}]}},{"emptyDir":{"sizeLimit":"1Gi"}}],
		"containers":[{"ports":[{"containerPort":1,"hostPort":1}],"resources":{"requests":{"cpu":0.0005}},"livenessProbe":{"httpGet":{"port":"a"}},"env":[{"valueFrom":{}}]}]}}}}`)
	f.Fuzz(func(t *testing.T, data string) {
		first := stored("a", data)
		if first.Template == nil {
			return
		}
		if again, err := Encode(first.Template); err != nil || !stored("b", string(again)).Holds(first.Template) {
			t.Fatalf("stored again as %s, %v", again, err)
		}
	})
}

func TestOnlyAQuantityCanHaveTooLargeAnExponent(t *testing.T) {
	if stored("a", `{"spec":{"template":{"metadata":{"labels":{"commit":"12e34567"}},"spec":{"containers":[{}]}}}}`).Template == nil {
		t.Error("a label is taken for a quantity")
	}
	if stored("a", `{"spec":{"template":{"spec":{"containers":[{}],"overhead":{"cpu":"12e34567"}}}}}`).Template != nil {
		t.Error("the quantity is accepted")
	}
}
