package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
)

func (s *scene) applyImageObject(kind, name, spec string, flags ...string) (string, error) {
	const format = "apiVersion: apps.kruise.io/v1beta1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}"
	manifest := fmt.Sprintf(format, kind, name, spec)
	return s.kubectl(manifest, append([]string{"apply", "-f", "-"}, flags...)...)
}

// undecodableImageObjects hold numbers that Go's types refuse, and that earlier schemas let in.
var undecodableImageObjects = map[string]struct{ kind, spec, field string }{
	"huge-ttl": {
		kind:  "ImagePullJob",
		spec:  `image: "web:v1", completionPolicy: {ttlSecondsAfterFinished: 9999999999}`,
		field: "ttlSecondsAfterFinished",
	},
	"fraction": {
		kind:  "ImagePullJob",
		spec:  `image: "web:v1", pullPolicy: {timeoutSeconds: 1.0000000001}`,
		field: "timeoutSeconds",
	},
	"list": {
		kind:  "ImageListPullJob",
		spec:  `images: ["web:v1"], pullPolicy: {backoffLimit: 9999999999}`,
		field: "backoffLimit",
	},
}

func TestNumbersThatCannotBeDecodedAreRefused(t *testing.T) {
	s := simulated(t)
	for name, c := range undecodableImageObjects {
		output, err := s.applyImageObject(c.kind, name, c.spec, "--dry-run=server")
		if err == nil || !strings.Contains(output, c.field) {
			s.Errorf("%s: want a refusal that names %s, got %q", name, c.field, output)
		}
	}
}

// dropNumberChecks lets the image kinds store any number, and returns what puts the schemas back.
func (s *scene) dropNumberChecks() (restore func()) {
	s.Helper()
	crds := []string{"get", "-o", "json", "crd",
		"imagepulljobs.apps.kruise.io", "imagelistpulljobs.apps.kruise.io", "nodeimages.apps.kruise.io"}
	strict := get(s.kubectl("", crds...))(s)
	strict = strings.ReplaceAll(strict, `"resourceVersion"`, `"ignored"`)
	loose := strings.NewReplacer(
		`"maximum"`, `"ignored"`,
		`"format"`, `"ignored"`,
		`"x-kubernetes-validations"`, `"ignored"`,
	)
	apply := func(text string) {
		get(s.kubectl(text, "replace", "--validate=false", "-f", "-"))(s)
	}
	apply(loose.Replace(strict))
	return func() { apply(strict) }
}

func TestStoredImageObjectsThatCannotBeDecodedAreConfined(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{SimulatedNodes: 1})
	f := s.newFleet(0)
	node := f.addNode()
	f.startDaemon(node)
	restore := s.dropNumberChecks()
	fractionStored := true
	store := func(kind, name, spec string) {
		s.eventually(func() error {
			output, err := s.applyImageObject(kind, name, spec)
			// Kubernetes 1.37 refuses a fraction under any schema.
			if s.isKubernetes("1.37") && name == "fraction" && strings.Contains(output, "must be of type integer") {
				fractionStored = false
				return nil
			}
			return err
		})
	}
	for name, c := range undecodableImageObjects {
		store(c.kind, name, c.spec)
	}
	store("NodeImage", node, `images: {bad: {tags: [{tag: "1", pullPolicy: {ttlSecondsAfterFinished: 9999999999}}]}}`)
	restore()
	s.eventually(func() error {
		_, err := s.applyImageObject("ImagePullJob", "probe", `image: a, parallelism: -1`, "--dry-run=server")
		return expect(err != nil, "the schemas are still loose")
	})

	get(s.StartController(s.ctx, "--leader-elect=false"))(s)
	s.newJob("sound", "web:v2").awaitEnd(v1alpha1.JobComplete)
	for _, name := range []string{"huge-ttl", "list"} {
		c := undecodableImageObjects[name]
		s.eventually(func() error {
			const failed = `jsonpath={.status.conditions[?(@.status=="True")]['type','reason','message']}`
			condition := get(s.kubectl("", "get", c.kind+"/"+name, "-o", failed))(s)
			return containsAll(condition, "Failed InvalidSpec", c.field)
		})
	}
	// The API server refuses even the status of the job with the fraction.
	if fractionStored {
		s.awaitEvent(v1alpha1.ReasonInvalidSpec, "timeoutSeconds")
	}
	stored := get(s.kubectl("", "get", "nodeimage", node, "-o", "jsonpath={.spec}"))(s)
	if strings.Contains(stored, "9999999999") {
		s.Errorf("the NodeImage is not repaired: %s", stored)
	}
	if f.runtimes[node].Has("web:v1") || !f.runtimes[node].Has("web:v2") {
		s.Error("the node should have only the sound job's image")
	}
}
