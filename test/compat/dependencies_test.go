package compat

import (
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	product    = "github.com/berth-project/berth"
	clientGo   = "k8s.io/client-go"
	prometheus = "github.com/prometheus"
	// updater has pure decisions and, in the same package, the pod adapters, which need client-go.
	updater = product + "/pkg/inplace"
)

// The linter sees only a package's own imports. This test follows them to the end.
func TestPurePackagesReachNoMetricsOrClient(t *testing.T) {
	graph := readImports(t)
	pure := purePackages(t, graph)
	rules := map[string]struct {
		forbidden string
		graph     importGraph
	}{
		"no Prometheus":                      {forbidden: prometheus, graph: graph},
		"client-go only through the updater": {forbidden: clientGo, graph: graph.withoutImportsOf(updater)},
	}
	for name, rule := range rules {
		t.Run(name, func(t *testing.T) {
			// The controller reaches both, so a search that finds nothing does not pass.
			if rule.graph.chain(product+"/cmd/controller", rule.forbidden) == nil {
				t.Fatalf("the search does not find that the controller imports %s", rule.forbidden)
			}
			for _, pkg := range pure {
				if chain := rule.graph.chain(pkg, rule.forbidden); chain != nil {
					t.Error(strings.Join(chain, "\n\timports "))
				}
			}
		})
	}
}

// An embedder inherits every requirement of the product's go.mod, and none of its replacements.
func TestProductModuleIsFitToImport(t *testing.T) {
	type module struct{ Path string }
	var goMod struct {
		Require []module
		Replace []struct{ Old module }
	}
	err := json.Unmarshal([]byte(run(t, current.Source, "go", "mod", "edit", "-json")), &goMod)
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Contains(goMod.Require, module{clientGo}) {
		t.Fatalf("%s is not among the requirements %v", clientGo, goMod.Require)
	}

	for _, replacement := range goMod.Replace {
		t.Errorf("go.mod replaces %s", replacement.Old.Path)
	}
	for _, unwanted := range []string{
		"sigs.k8s.io/controller-runtime",
		"k8s.io/kubernetes",
		"github.com/google/go-containerregistry",
	} {
		if slices.Contains(goMod.Require, module{unwanted}) {
			t.Errorf("go.mod requires %s", unwanted)
		}
	}
}

// importGraph maps each package to those that it imports.
type importGraph map[string][]string

// readImports lists the product's packages and all that they depend on. Tests are left out.
func readImports(t *testing.T) importGraph {
	t.Helper()
	listing := run(t, current.Source, "go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	graph := importGraph{}
	for line := range strings.Lines(listing) {
		pkg, imports, _ := strings.Cut(line, " ")
		graph[pkg] = strings.Fields(imports)
	}
	return graph
}

// withoutImportsOf returns a graph in which the packages within root import nothing.
func (g importGraph) withoutImportsOf(root string) importGraph {
	cut := maps.Clone(g)
	maps.DeleteFunc(cut, func(pkg string, _ []string) bool { return within(pkg, root) })
	return cut
}

// chain returns a shortest chain of imports that leads from a package to one within root, or nil if there is none.
func (g importGraph) chain(from, root string) []string {
	chains := map[string][]string{from: {from}}
	for queue := []string{from}; len(queue) > 0; queue = queue[1:] {
		pkg := queue[0]
		if within(pkg, root) {
			return chains[pkg]
		}
		for _, imported := range g[pkg] {
			if chains[imported] == nil {
				chains[imported] = slices.Concat(chains[pkg], []string{imported})
				queue = append(queue, imported)
			}
		}
	}
	return nil
}

func within(pkg, root string) bool { return pkg == root || strings.HasPrefix(pkg, root+"/") }

// linterConfig is as much of .golangci.yaml as says to which files depguard's rules apply.
type linterConfig struct {
	Linters struct {
		Settings struct {
			Depguard struct {
				Rules map[string]struct{ Files []string }
			}
		}
	}
}

// purePackages returns the packages that the linter's rule "pure" covers, by patterns such as ${base-path}/a/b/**.
func purePackages(t *testing.T, graph importGraph) []string {
	t.Helper()
	config := readYAML[linterConfig](t, filepath.Join(current.Source, ".golangci.yaml"))
	var pure []string
	for _, pattern := range config.Linters.Settings.Depguard.Rules["pure"].Files {
		root := strings.TrimSuffix(strings.Replace(pattern, "${base-path}", product, 1), "/**")
		for pkg := range graph {
			if within(pkg, root) {
				pure = append(pure, pkg)
			}
		}
	}
	if len(pure) == 0 {
		t.Fatal(`the rule "pure" in .golangci.yaml covers no package`)
	}
	slices.Sort(pure)
	return pure
}
