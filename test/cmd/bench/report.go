package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// figures are the samples of each thing measured, one per run.
type figures map[string][]float64

func (f figures) add(name string, value float64) { f[name] = append(f[name], value) }

// median is NaN for what was not measured.
func (f figures) median(name string) float64 {
	sorted := slices.Sorted(slices.Values(f[name]))
	if len(sorted) == 0 {
		return math.NaN()
	}
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// goal is a figure and the most that it should be.
type goal struct {
	what  string
	value float64
	most  float64
}

func (g goal) met() bool { return g.value <= g.most }

func (f figures) goals() []goal {
	m := f.median
	ratio := func(a, b string) float64 { return m(a) / m(b) }
	outage := func(pods, way string) float64 { return ratio(pods+"-"+way+" outage", pods+"-deployment outage") }
	// fivefold compares a figure per pod at 50,000 pods with that at 10,000.
	fivefold := func(larger, smaller string) float64 { return ratio(larger, smaller) / 5 }
	return []goal{
		{"Tiny pods: pod-seconds out of service ÷ a Deployment's", outage("tiny", "berth"), 0.75},
		{"– of a Deployment that has opted in", outage("tiny", "opted-in"), 0.75},
		{"Heavy pods: the same", outage("heavy", "berth"), 0.2},
		{"– of a Deployment that has opted in", outage("heavy", "opted-in"), 0.2},
		{"Update of 1,000 pods: wall ÷ the floor's", ratio("1000 update wall", "floor update wall"), 1},
		{"– ÷ the floor's on pods like its own", ratio("1000 update wall", "larger floor update wall"), 1},
		{"– CPU ÷ the Deployment's", ratio("1000 update cpu", "deployment update cpu"), 0.45},
		{"– writes per pod", m("1000 update writes") / 1000, 3.1},
		{"– conflicts, % of writes", 100 * ratio("1000 update conflicts", "1000 update writes"), 2},
		{"Scale to 1,000: wall ÷ a Deployment's", ratio("1000 scale wall", "deployment scale wall"), 1.05},
		{"– writes per pod", m("1000 scale writes") / 1000, 1.1},
		{"A Deployment in place: wall ÷ a CloneSet's", ratio("deployment-in-place wall", "cloneset update wall"), 1.1},
		{"– writes per pod", m("deployment-in-place writes") / deploymentPods, 3.1},
		{"2,000 workloads not opted in: MiB that they add", m("bystanders resident") - m("no workloads resident"), 10},
		{"– after a restart", m("bystanders listed resident") - m("no workloads resident"), 10},
		{"– writes", m("bystanders writes") + m("bystanders listed writes"), 0},
		{"An edit of a shared ConfigMap: writes to each pod", m("shared edit pod writes") / sharingPods, 4},
		{"1,000 followed sets at rest: MiB that they add", m("followed resident") - m("unfollowed resident"), 40},
		{"– writes", m("followed writes"), 0},
		{"10,000 unrelated ConfigMaps: MiB that they add", m("other maps resident") - m("followed resident"), 1},
		{"– writes", m("other maps writes"), 0},
		{"One set of 10,000: update CPU ÷ that of 1,000 pods", ratio("10000 update cpu", "1000 update cpu"), 12},
		{"– scale CPU ÷ that of 1,000 pods", ratio("10000 scale cpu", "1000 scale cpu"), 12},
		{"– peak MiB", m("10000 update peak"), 130},
		{"One set of 50,000: update CPU per pod ÷ at 10,000", fivefold("50000 update cpu", "10000 update cpu"), 1.3},
		{"– scale CPU per pod", fivefold("50000 scale cpu", "10000 scale cpu"), 1.3},
		{"– peak memory per pod", fivefold("50000 update peak", "10000 update peak"), 1.3},
		{"1,000 sets of 10: update CPU ÷ that of 1,000 pods", ratio("sets update cpu", "1000 update cpu"), 13},
		{"– scale CPU ÷ that of 1,000 pods", ratio("sets scale cpu", "1000 scale cpu"), 12},
		{"– peak MiB", m("sets update peak"), 250},
		{"5,000 sets: update CPU per pod ÷ that of 1,000", fivefold("5000 sets update cpu", "sets update cpu"), 1.3},
		{"– scale CPU per pod", fivefold("5000 sets scale cpu", "sets scale cpu"), 1.3},
		{"– peak memory per pod", fivefold("5000 sets update peak", "sets update peak"), 1.3},
		{"Idle: MiB", m("idle resident"), 45},
		{"– writes", m("idle writes") + m("unrelated writes"), 0},
		{"– MiB that 10,000 unrelated pods add", m("unrelated resident") - m("idle resident"), 5},
		{"– % of a core while they are created", 100 * ratio("unrelated cpu", "unrelated wall"), 1},
		{"Restart over 1,000 sets: writes to them", m("restart writes"), 0},
		{"– seconds from cache sync to a fresh edit's first pod write", m("restart first pod write"), 2},
		{"10 pods beside 10,000: seconds to the first write", m("beside first write"), 1},
		{"Pull job: writes per node, of 500", m("500 nodes writes") / 500, 1.1},
		{"– writes per node, of 5,000", m("5000 nodes writes") / 5000, 1.1},
		{"– CPU at 5,000 ÷ that at 500", ratio("5000 nodes cpu", "500 nodes cpu"), 12},
		{"– peak MiB at 5,000", m("5000 nodes peak"), 100},
		{"50 jobs on 500 nodes: spec writes per job and node", m("50 jobs spec writes") / (manyJobs * 500), 0.3},
		{"200 warm workloads on 1,000 nodes: MiB at rest", m("warm resident"), 200},
		{"– after a restart", m("warm listed resident"), 200},
		{"– at the peak", max(m("warming peak"), m("new node peak")), 200},
		{"– writes at rest", m("warm writes") + m("warm listed writes"), 0},
		{"– a new node: writes to its NodeImage after its creation", m("new node spec writes") - 1, 1},
		{"– seconds from its last pull to the removal of its taint", m("taint delay"), 1},
		{"Real node: seconds for a job of a cached image", m("cached wall"), 0.5},
		{"– the daemon's peak MiB", m("daemon peak"), 35},
	}
}

// workRows are the pieces of work that the first table shows: the name that each is measured under, and its label.
var workRows = []struct{ name, label string }{
	{"floor update", "Update 1,000 pods: the floor"},
	{"larger floor update", "– the floor, on pods with a CloneSet's fields"},
	{"clearing floor update", "– the floor, clearing managedFields"},
	{"deployment update", "– a Deployment"},
	{"1000 update", "– Berth"},
	{"floor scale", "Scale to 1,000: the floor"},
	{"deployment scale", "– a Deployment"},
	{"1000 scale", "– Berth"},
	{"cloneset update", "Update 1,000 pods in place: a CloneSet"},
	{"deployment-in-place", "A Deployment of 1,000: opted in"},
	{"deployment-replaced", "– not opted in"},
	{"statefulset-in-place", "A StatefulSet of 100: opted in"},
	{"statefulset-replaced", "– not opted in"},
	{"daemonset-in-place", "A DaemonSet on 300 nodes: opted in"},
	{"daemonset-replaced", "– not opted in"},
	{"shared edit", "Edit a ConfigMap that 1,000 pods mount"},
	{"10000 scale", "One set of 10,000: scale"},
	{"10000 update", "– update"},
	{"50000 scale", "One set of 50,000: scale"},
	{"50000 update", "– update"},
	{"100 sets scale", "100 sets of 10: scale"},
	{"100 sets update", "– update"},
	{"sets scale", "1,000 sets of 10: scale"},
	{"sets update", "– update"},
	{"5000 sets scale", "5,000 sets of 10: scale"},
	{"5000 sets update", "– update"},
	{"500 nodes", "A job on 500 nodes"},
	{"5000 nodes", "A job on 5,000 nodes"},
	{"50 jobs", "50 jobs on 500 nodes"},
	{"warming", "Add 1,000 nodes to 200 warm workloads"},
	{"new node", "– one more node"},
}

// report is Markdown. It leaves out what was not measured.
func (f figures) report() string {
	return f.workTable() + "\n" + f.realNodeTable() + "\n" + f.goalTable()
}

func tableRow(cells ...string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

func tableHeader(cells ...string) string {
	return tableRow(cells...) + strings.Repeat("|---", len(cells)) + "|\n"
}

// cell is empty for what was not measured.
func (f figures) cell(format, name string) string {
	return strings.TrimSuffix(fmt.Sprintf(format, f.median(name)), "NaN")
}

func (f figures) workTable() string {
	table := tableHeader("Work", "Samples", "Wall, s", "Controller CPU, s", "Peak MiB", "Writes", "API server CPU, s")
	for _, row := range workRows {
		samples := len(f[row.name+" wall"])
		if samples == 0 {
			continue
		}
		writes := f.cell("%.0f", row.name+" writes")
		if writes == "0" {
			writes = "" // only Berth's identity is audited
		}
		table += tableRow(
			row.label,
			fmt.Sprint(samples),
			f.cell("%.1f", row.name+" wall"),
			f.cell("%.2f", row.name+" cpu"),
			f.cell("%.0f", row.name+" peak"),
			writes,
			f.cell("%.1f", row.name+" server cpu"),
		)
	}
	return table
}

func (f figures) realNodeTable() string {
	table := tableHeader("20 pods on the real node", "Runs", "Pod-seconds out of service", "Wall, s", "Creation, s")
	for _, rollout := range nodeRollouts {
		name := rollout.name
		if samples := len(f[name+" wall"]); samples > 0 {
			table += tableRow(name, fmt.Sprint(samples),
				f.cell("%.0f", name+" outage"), f.cell("%.1f", name+" wall"), f.cell("%.1f", name+" scale wall"))
		}
	}
	return table
}

func (f figures) goalTable() string {
	table := tableHeader("Figure", "Measured", "Target", "")
	for _, g := range f.goals() {
		if math.IsNaN(g.value) {
			continue
		}
		outcome := "**missed**"
		if g.met() {
			outcome = "met"
		}
		table += tableRow(g.what, fmt.Sprintf("%.3g", g.value), fmt.Sprint("≤ ", g.most), outcome)
	}
	return table
}

// The plot's measures, in pixels. A bar as long as targetWidth just meets its goal.
const (
	labelWidth  = 430
	targetWidth = 170
	rowHeight   = 20
)

// plot draws each goal as a share of its target, in SVG.
func (f figures) plot() string {
	goals := slices.DeleteFunc(f.goals(), func(g goal) bool { return math.IsNaN(g.value) || g.most == 0 })
	const width = labelWidth + 2*targetWidth + 50
	const targetX = labelWidth + targetWidth
	height := rowHeight * (len(goals) + 2)

	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" `, width, height)
	svg.WriteString(`font-family="sans-serif" font-size="13">` + "\n")
	svg.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	for i, g := range goals {
		g.drawBar(&svg, rowHeight*(i+2))
	}
	fmt.Fprintf(&svg, `<path d="M%d 22V%d" stroke="black"/>`, targetX, height)
	fmt.Fprintf(&svg, `<text x="%d" y="16" text-anchor="middle">target (shorter is better)</text>`, targetX)
	svg.WriteString("\n</svg>\n")
	return svg.String()
}

// drawBar draws the goal's label, bar and value. The bar is cut off at twice the target.
func (g goal) drawBar(svg *strings.Builder, y int) {
	width := targetWidth * min(max(g.value/g.most, 0), 2)
	colour := "#d8703b"
	if g.met() {
		colour = "#3b7dd8"
	}
	fmt.Fprintf(svg, `<text x="8" y="%d">%s</text>`, y, g.what)
	fmt.Fprintf(svg, `<rect x="%d" y="%d" width="%.0f" height="14" fill="%s"/>`, labelWidth, y-12, width, colour)
	fmt.Fprintf(svg, `<text x="%.0f" y="%d">%.3g</text>`+"\n", labelWidth+max(width, targetWidth)+6, y, g.value)
}
