package e2e

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/test/cluster"
	"github.com/berth-project/berth/test/crdfields"
)

const spoiledLabel = "spoiled"

var badSpecs = metav1.ListOptions{LabelSelector: spoiledLabel + "=spec"}

// idleObject returns a valid object that asks for nothing.
func idleObject(schema crdfields.Schema, name string) *unstructured.Unstructured {
	noNode := map[string]any{"names": []any{"none"}}
	specs := map[string]map[string]any{
		"CloneSet": {
			"replicas": 0,
			"selector": map[string]any{"matchLabels": map[string]any{"app": name}},
			"template": map[string]any{
				"metadata": map[string]any{"labels": map[string]any{"app": name}},
				"spec":     map[string]any{"containers": []any{map[string]any{"name": "web", "image": "web:v1"}}},
			},
		},
		"ImagePullJob":     {"image": "web:v1", "selector": noNode},
		"ImageListPullJob": {"images": []any{"web:v1"}, "selector": noNode},
		"NodeImage":        {},
	}
	object := &unstructured.Unstructured{Object: map[string]any{"spec": specs[schema.Kind]}}
	object.SetAPIVersion(v1alpha1.GroupName + "/" + schema.Version)
	object.SetKind(schema.Kind)
	object.SetName(name)
	object.SetLabels(map[string]string{v1alpha1.FakeNodeImageLabel: "true"})
	return object
}

func (s *scene) resourceOf(schema crdfields.Schema) dynamic.ResourceInterface {
	resource := v1alpha1.SchemeGroupVersion.WithResource(schema.Plural)
	resource.Version = schema.Version
	client := get(dynamic.NewForConfig(s.Config))(s).Resource(resource)
	if schema.Kind == "NodeImage" {
		return client
	}
	return client.Namespace(s.namespace)
}

// dropSchemas makes the API server store anything, as it may have under an earlier CRD.
func (s *scene) dropSchemas(schemas []crdfields.Schema) {
	const anything = `{"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}`
	versionsSeen := map[string]int{}
	for _, schema := range schemas {
		patch := fmt.Sprintf(`[{"op": "replace", "path": "/spec/versions/%[1]d/schema", "value": %[2]s},
			{"op": "remove", "path": "/spec/versions/%[1]d/subresources"}]`, versionsSeen[schema.Kind], anything)
		versionsSeen[schema.Kind]++
		get(s.kubectl("", "patch", "crd", schema.Plural+"."+v1alpha1.GroupName, "--type=json", "-p", patch))(s)
	}
	for _, schema := range schemas {
		s.eventually(func() error { return s.tryInvalid(schema) })
	}
}

func (s *scene) tryInvalid(schema crdfields.Schema) error {
	object := idleObject(schema, "invalid")
	object.Object["spec"] = "text"
	_, err := s.resourceOf(schema).Create(s.ctx, object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

func (s *scene) restoreSchemas(schemas []crdfields.Schema) {
	get(s.kubectl("", "apply", "-f", "manifests/crds/"))(s)
	for _, schema := range schemas {
		s.eventually(func() error { return expect(s.tryInvalid(schema) != nil, "%s has no schema", schema.Kind) })
	}
}

// storeBadValues stores an object for each bad value of each field. The pod template has the same fields in many
// places, of which this takes one; the decoder's own test takes all.
func (s *scene) storeBadValues(schema crdfields.Schema) {
	client := s.resourceOf(schema)
	seen := map[string]bool{}
	for i, field := range schema.Fields {
		if slices.Contains(field.Path, "template") {
			name := field.Path[len(field.Path)-1]
			if seen[name] {
				continue
			}
			seen[name] = true
		}
		for j, value := range field.BadValues() {
			object := idleObject(schema, fmt.Sprintf("%s-%d-%d", schema.Version, i, j))
			object.SetLabels(map[string]string{v1alpha1.FakeNodeImageLabel: "true", spoiledLabel: field.Path[0]})
			field.Set(object.Object, value)
			get(client.Create(s.ctx, object, metav1.CreateOptions{}))(s)
		}
	}
}

// storeBadMetadata stores a time that Go reads, but then writes with a year of five digits.
func (s *scene) storeBadMetadata(schema crdfields.Schema) {
	object := idleObject(schema, schema.Version+"-metadata")
	entry := map[string]any{
		"manager":    "other",
		"operation":  "Apply",
		"apiVersion": object.GetAPIVersion(),
		"time":       "9999-12-31T23:59:59-01:00",
		"fieldsType": "FieldsV1",
		"fieldsV1":   map[string]any{"f:metadata": map[string]any{"f:labels": map[string]any{"f:a": map[string]any{}}}},
	}
	s.must(unstructured.SetNestedSlice(object.Object, []any{entry}, "metadata", "managedFields"))
	get(s.resourceOf(schema).Create(s.ctx, object, metav1.CreateOptions{}))(s)
}

// awaitBadSpecsReported waits until each object with a bad spec says so in its status, or cannot be given a status:
// the API server refuses all writes to an object in which a validation rule meets a fraction for an integer.
func (s *scene) awaitBadSpecsReported(schema crdfields.Schema) {
	s.Helper()
	if schema.Kind == "NodeImage" {
		return
	}
	client := s.resourceOf(schema)
	patch := []byte(`{"status": {"observedGeneration": 9, "desired": 0, "replicas": 0, "readyReplicas": 0,
		"availableReplicas": 0, "updatedReplicas": 0, "updatedReadyReplicas": 0}}`)
	dryRun := metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationIgnore}
	s.eventually(func() error {
		reported := 0
		for _, object := range get(client.List(s.ctx, badSpecs))(s).Items {
			status := fmt.Sprint(object.Object["status"])
			if strings.Contains(status, "cannot be decoded") {
				reported++
				continue
			}
			_, err := client.Patch(s.ctx, object.GetName(), types.MergePatchType, patch, dryRun, "status")
			if !apierrors.IsInvalid(err) {
				return errors.Join(err, fmt.Errorf("%v does not report its spec", object.Object))
			}
		}
		return expect(reported > 0, "no %s says that its spec cannot be decoded", schema.Kind)
	})
}

func TestNoStoredValueStopsARestartedController(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{SimulatedNodes: 1})
	schemas := get(crdfields.Read(filepath.Join(s.Sandbox.Root, "manifests/crds"), v1alpha1.GroupName))(s)
	first := get(s.StartController(s.ctx, "--leader-elect=false"))(s)
	web := s.runningSet(1)
	first.Kill()

	s.dropSchemas(schemas)
	for _, schema := range schemas {
		s.storeBadValues(schema)
		s.storeBadMetadata(schema)
	}
	s.restoreSchemas(schemas)
	second := get(s.StartController(s.ctx, "--leader-elect=false"))(s)
	web.edit(replicas(2), image("web:v2"))
	web.awaitDone()

	for _, schema := range schemas {
		s.awaitBadSpecsReported(schema)
	}
	s.eventually(func() error {
		for _, nodeImage := range get(s.Berth.AppsV1alpha1().NodeImages().List(s.ctx, badSpecs))(s).Items {
			if problem := nodeImage.Spec.DecodeError; problem != "" {
				return fmt.Errorf("NodeImage %s is not repaired: %s", nodeImage.Name, problem)
			}
		}
		return nil
	})

	s.must(s.jobs().DeleteCollection(s.ctx, metav1.DeleteOptions{}, badSpecs))
	s.eventually(func() error {
		left := get(s.jobs().List(s.ctx, badSpecs))(s).Items
		return expect(len(left) == 0, "%d jobs cannot be deleted", len(left))
	})
	s.must(containsAll(get(cluster.Get(s.ctx, second.URL+"/metrics"))(s), "berth_cache_errors_total 0\n"))
	if line := regexp.MustCompile(`(?m)^.*panic.*$`).FindString(second.Log()); line != "" {
		s.Errorf("the controller panicked: %s", line)
	}
}

func TestCacheThatCannotListShowsInTheMetrics(t *testing.T) {
	t.Parallel()
	s := ownCluster(t, cluster.Options{})
	awaitMetrics := func(server *cluster.Server, pattern string) {
		s.Helper()
		s.eventually(func() error {
			text := get(cluster.Get(s.ctx, server.URL+"/metrics"))(s)
			return expect(regexp.MustCompile(pattern).MatchString(text), "the metrics lack %s", pattern)
		})
	}
	leader := get(s.StartController(s.ctx))(s)
	awaitMetrics(leader, `berth_cache_synced\{kind="ImageListPullJob"\} 1`)
	standby := get(s.StartController(s.ctx))(s)
	if text := get(cluster.Get(s.ctx, standby.URL+"/metrics"))(s); strings.Contains(text, "berth_cache_synced") {
		s.Error("a standby reports caches that it has not started")
	}

	get(s.kubectl("", "patch", "crd", "imagelistpulljobs.apps.kruise.io", "--type=json",
		"-p", `[{"op": "replace", "path": "/spec/versions/0/served", "value": false}]`))(s)
	awaitMetrics(leader, `berth_cache_errors_total [1-9]`)

	leader.Signal(syscall.SIGTERM)
	awaitMetrics(standby, `berth_cache_synced\{kind="CloneSet"\} 1`)
	awaitMetrics(standby, `berth_cache_synced\{kind="ImageListPullJob"\} 0`)
}
