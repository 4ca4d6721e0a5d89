package compat

import (
	"go/ast"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

func readPage(t *testing.T, name string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(current.Source, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

var quoted = regexp.MustCompile("`([^`]+)`")

// firstColumn returns what is in backquotes in the first column of the tables under a heading.
func firstColumn(t *testing.T, page, heading string) sets.Set[string] {
	_, section, _ := strings.Cut("\n"+readPage(t, page), "\n"+heading+"\n")
	section, _, _ = strings.Cut(section, "\n"+strings.Fields(heading)[0]+" ")
	names := sets.New[string]()
	for line := range strings.Lines(section) {
		cell, isRow := strings.CutPrefix(line, "| ")
		if !isRow {
			continue
		}
		cell, _, _ = strings.Cut(cell, " | ")
		for _, match := range quoted.FindAllStringSubmatch(cell, -1) {
			names.Insert(match[1])
		}
	}
	return names
}

func matching(names sets.Set[string], pattern *regexp.Regexp) sets.Set[string] {
	matches := sets.New[string]()
	for name := range names {
		if pattern.MatchString(name) {
			matches.Insert(name)
		}
	}
	return matches
}

func expectSameNames(t *testing.T, inCode, documented sets.Set[string]) {
	t.Helper()
	if inCode.Len() == 0 || !inCode.Equal(documented) {
		t.Errorf("of %d in the code, the manual lacks %q, and it has %q besides",
			inCode.Len(), sets.List(inCode.Difference(documented)), sets.List(documented.Difference(inCode)))
	}
}

func flagsOf(t *testing.T, program string) sets.Set[string] {
	flags := sets.New[string]()
	help := run(t, current.Source, filepath.Join(current.Bin, program), "--help")
	for _, match := range flagLine.FindAllStringSubmatch(help, -1) {
		flags.Insert(strings.Fields(match[2])[0])
	}
	return flags
}

func TestReferenceListsWhatTheCodeHas(t *testing.T) {
	const page = "docs/reference.md"
	t.Run("keys", func(t *testing.T) {
		inCode := metadataKeys(t, current)
		inCode.Insert("berth.dev/allow-deletion", "berth.dev/keep-crds") // of manifests/
		expectSameNames(t, inCode, matching(firstColumn(t, page, "## Labels and annotations"), keyPattern))
	})
	t.Run("metrics", func(t *testing.T) {
		expectSameNames(t, matching(metricsAndLabels(t, current), fullMetricName), firstColumn(t, page, "## Metrics"))
	})
	for _, program := range []string{"controller", "daemon"} {
		t.Run(program, func(t *testing.T) {
			own := firstColumn(t, page, "## Flags of the "+program)
			expectSameNames(t, flagsOf(t, program), own.Union(firstColumn(t, page, "## Flags of both")))
		})
	}
}

// reasonsInAPI reads the constants that are named Reason…, or are of a type …Reason.
func reasonsInAPI(t *testing.T) sets.Set[string] {
	reasons := sets.New[string]()
	for _, file := range parseProduct(t, current) {
		for node := range ast.Preorder(file) {
			spec, ok := node.(*ast.ValueSpec)
			if !ok || file.Name.Name != "v1alpha1" {
				continue
			}
			ofType, _ := spec.Type.(*ast.Ident)
			if strings.HasPrefix(spec.Names[0].Name, "Reason") || strings.HasSuffix(ofType.String(), "Reason") {
				reasons.Insert(stringsIn(spec)...)
			}
		}
	}
	return reasons
}

func TestTroubleshootingHasEveryReason(t *testing.T) {
	// The CRD's default, a write's failure, and the conditions that are their own reasons.
	others := []string{
		"NotObserved", "FailedAdopt", "InvalidAnnotation", "NoAdmissionPolicy", "ConfigurationUnavailable",
	}
	documented := firstColumn(t, "docs/troubleshooting.md", "# Troubleshooting")
	expectSameNames(t, reasonsInAPI(t).Insert(others...), documented)
}

var (
	link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	headingLine = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInAnchor = regexp.MustCompile(`[^\w -]`)
)

func anchorsOf(page string) sets.Set[string] {
	anchors := sets.New[string]()
	for _, match := range headingLine.FindAllStringSubmatch(page, -1) {
		anchors.Insert(strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return anchors
}

func TestLinksLeadSomewhere(t *testing.T) {
	t.Chdir(current.Source)
	pages, _ := filepath.Glob("docs/*.md")
	for _, page := range append(pages, "README.md") {
		for _, match := range link.FindAllStringSubmatch(readPage(t, page), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); err != nil || anchor != "" && !anchorsOf(readPage(t, target)).Has(anchor) {
				t.Errorf("%s links to %s#%s", page, target, anchor)
			}
		}
	}
}
