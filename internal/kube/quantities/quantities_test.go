package quantities

import (
	"strings"
	"testing"
)

func TestHugeQuantitiesAreRefused(t *testing.T) {
	for name, data := range map[string]string{
		"an exponent of five digits":       `{"limits":{"cpu":"1e10000"}}`,
		"a negative one, as a JSON number": `{"requests":{"cpu":1E-010000}}`,
		"101 digits":                       `{"overhead":{"cpu":"` + strings.Repeat("1", 101) + `"}}`,
		"a field of its own, in a list":    `{"volumes":[{},{"emptyDir":{"sizeLimit":"1e10000"}}]}`,
		"a key that is repeated":           `{"limits":{"cpu":"1e10000","cpu":"1"}}`,
		"a key in capitals":                `{"LIMITS":{"cpu":"1e10000"}}`,
		"a key with an escape":             `{"l\u0069mits":{"cpu":"1e10000"}}`,
		"a key with a long s":              `{"limitſ":{"cpu":"1e10000"}}`,
	} {
		t.Run(name, func(t *testing.T) {
			if err := Check([]byte(data)); err == nil || !strings.Contains(err.Error(), "the quantity") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAllElseIsAccepted(t *testing.T) {
	for name, data := range map[string]string{
		"an exponent of four digits":   `{"limits":{"cpu":"1e9999"}}`,
		"100 digits":                   `{"limits":{"cpu":"` + strings.Repeat("1", 100) + `"}}`,
		"a commit's hash in a label":   `{"labels":{"commit":"12e34567"},"limits":{"cpu":"1"},"args":["1e10000"]}`,
		"many digits, not in a row":    `{"limits":{"cpu":"` + strings.Repeat("1.1m", 100) + `"}}`,
		"bad JSON, for its own reader": `{"limits":`,
	} {
		t.Run(name, func(t *testing.T) {
			if err := Check([]byte(data)); err != nil {
				t.Error(err)
			}
		})
	}
}
