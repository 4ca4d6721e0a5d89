package compat

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/berth-project/berth/test/programs"
)

var (
	keyPattern = regexp.MustCompile(`^([a-z]+\.)*(berth\.dev|kruise\.io)/[\w.-]+$`)
	// notKeys look like keys. They are the names of informer indexes, and API versions.
	notKeys = []string{
		"berth.dev/controlled-by-", "berth.dev/orphans-with-", "berth.dev/pull-job", "berth.dev/restarting-on",
		"apps.kruise.io/v1alpha1", "berth.dev/v1alpha1",
	}

	// metricConstructors are the methods of metrics.Registration. Each takes a name, a help text and the labels.
	metricConstructors = []string{"Counter", "Gauge", "GaugeAtScrape", "Seconds"}
	fullMetricName     = regexp.MustCompile(`^berth_\w+$`)
)

// metadataKeys reads the annotations, labels and finalizers that the product's code names, exported or not.
func metadataKeys(t *testing.T, tree programs.Tree) sets.Set[string] {
	facts := sets.New[string]()
	for _, file := range parseProduct(t, tree) {
		for _, text := range stringsIn(file) {
			if keyPattern.MatchString(text) {
				facts.Insert(text)
			}
		}
	}
	return facts.Delete(notKeys...)
}

// metricsAndLabels reads the source, because a scrape lacks every metric that has counted nothing yet.
func metricsAndLabels(t *testing.T, tree programs.Tree) sets.Set[string] {
	facts := sets.New[string]()
	for _, file := range parseProduct(t, tree) {
		for _, text := range stringsIn(file) {
			if fullMetricName.MatchString(text) {
				facts.Insert(text)
			}
		}
		for node := range ast.Preorder(file) {
			if call, ok := node.(*ast.CallExpr); ok {
				facts.Insert(metricRegisteredBy(call)...)
			}
		}
	}
	return facts
}

// metricRegisteredBy returns berth_NAME and each berth_NAME{LABEL}, or nothing if the call registers no metric.
func metricRegisteredBy(call *ast.CallExpr) []string {
	method, ok := call.Fun.(*ast.SelectorExpr)
	if !ok || !slices.Contains(metricConstructors, method.Sel.Name) || len(call.Args) < 2 {
		return nil
	}
	name := "berth_" + strings.Join(stringsIn(call.Args[0]), "")
	facts := []string{name}
	for _, arg := range call.Args[2:] {
		if _, readsValues := arg.(*ast.FuncLit); readsValues {
			continue
		}
		for _, label := range stringsIn(arg) {
			facts = append(facts, name+"{"+label+"}")
		}
	}
	return facts
}

// parseProduct parses the Go files that go into the commands and libraries.
func parseProduct(t *testing.T, tree programs.Tree) []*ast.File {
	t.Helper()
	var files []*ast.File
	parse := func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		files = append(files, file)
		return err
	}
	for _, dir := range []string{"cmd", "internal", "pkg"} {
		err := filepath.WalkDir(filepath.Join(tree.Source, dir), parse)
		if err != nil {
			t.Fatal(err)
		}
	}
	return files
}

func stringsIn(root ast.Node) []string {
	var texts []string
	for node := range ast.Preorder(root) {
		if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			text, _ := strconv.Unquote(literal.Value) // the parser has checked it
			texts = append(texts, text)
		}
	}
	return texts
}
