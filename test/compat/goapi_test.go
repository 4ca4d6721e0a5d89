package compat

import (
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/pkg/controller/nodeimage"
	"github.com/berth-project/berth/test/programs"
)

// sameRequests are what apidiff says because nodeimage.Requests is an alias of an internal type, whose package has
// another path in the release. No embedder can name that path. TestRequestsKeepTheirMethodsAndFields checks the rest.
var sameRequests = []string{
	"- ./pkg/controller/nodeimage.Requests: changed from " +
		product + "/internal/pulltask.Board to " + product + "/internal/image/pulltask.Board",
	"- ./pkg/controller/nodeimage.Config.Requests: changed from *Requests to *Requests",
	"- ./pkg/controller/imagepulljob.Config.Requests: changed from " +
		"*" + product + "/pkg/controller/nodeimage.Requests to *" + product + "/pkg/controller/nodeimage.Requests",
}

func TestGoAPIRemains(t *testing.T) {
	export := func(tree programs.Tree) string {
		file := filepath.Join(t.TempDir(), "api")
		run(t, tree.Source, apidiff, "-m", "-w", file, product+"/pkg")
		return file
	}
	// apidiff exits with 0 whatever it finds.
	report := run(t, current.Source, apidiff, "-m", "-incompatible", export(released), export(current))
	for line := range strings.Lines(report) {
		change := strings.TrimSpace(line)
		if !strings.HasPrefix(change, "Ignoring internal package") && !slices.Contains(sameRequests, change) {
			t.Error(change)
		}
	}
}

// apidiff does not look inside an internal type, though an alias lets embedders use it.
func TestRequestsKeepTheirMethodsAndFields(t *testing.T) {
	var requests nodeimage.Requests
	request := reflect.TypeOf(requests.ForNode).Out(0).Elem()
	members := sets.New[string]()
	for _, typ := range []reflect.Type{reflect.TypeOf(&requests), reflect.PointerTo(request)} {
		for method := range typ.Methods() {
			members.Insert(method.Name + " " + method.Type.String())
		}
	}
	for field := range request.Fields() {
		members.Insert(field.Name + " " + field.Type.String())
	}

	for _, member := range []string{
		"ForNode func(*pulltask.Board, string) []pulltask.Request",
		"Notify func(*pulltask.Board, func(string))",
		"OfJob func(*pulltask.Board, types.UID) map[string]pulltask.Request",
		"Post func(*pulltask.Board, types.UID, map[string]pulltask.Request)",
		"Refuse func(*pulltask.Board, string, string)",
		"Waiting func(*pulltask.Board) map[string]int",

		"MetBy func(*pulltask.Request, pulltask.Task) bool",
		"Image imageref.Key",
		"ImagePullPolicy v1.PullPolicy",
		"Job v1.ObjectReference",
		"Policy v1alpha1.ImageTagPullPolicy",
		"Refusal string",
		"Renewals int32",
		"SandboxConfig *v1alpha1.SandboxConfig",
		"Secrets []v1alpha1.ReferenceObject",
	} {
		if !members.Has(member) {
			t.Errorf("released, but gone or changed: %s", member)
		}
	}
}
