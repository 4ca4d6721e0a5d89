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

func (f figures) goals() []goal {
	m := f.median
	ratio := func(a, b string) float64 { return m(a) / m(b) }
	return []goal{
		{"Update of 1,000 pods: wall ÷ the floor's", ratio("1000 update wall", "floor update wall"), 1.2},
		{"– CPU ÷ the Deployment's", ratio("1000 update cpu", "deployment update cpu"), 0.75},
		{"– writes per pod", m("1000 update writes") / 1000, 3.1},
		{"– conflicts, % of writes", 100 * ratio("1000 update conflicts", "1000 update writes"), 2},
		{"Scale to 1,000: wall ÷ the floor's", ratio("1000 scale wall", "floor scale wall"), 1.2},
		{"– writes per pod", m("1000 scale writes") / 1000, 2.1},
		{"One set of 10,000: update CPU ÷ that of 1,000 pods", ratio("10000 update cpu", "1000 update cpu"), 12},
		{"– scale CPU ÷ that of 1,000 pods", ratio("10000 scale cpu", "1000 scale cpu"), 12},
		{"– peak MiB", m("10000 update peak"), 250},
		{"1,000 sets of 10: update CPU ÷ that of 1,000 pods", ratio("sets update cpu", "1000 update cpu"), 12},
		{"– scale CPU ÷ that of 1,000 pods", ratio("sets scale cpu", "1000 scale cpu"), 12},
		{"– peak MiB", m("sets update peak"), 250},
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
		{"Real node: seconds for a job of a cached image", m("cached wall"), 0.5},
		{"– the daemon's peak MiB", m("daemon peak"), 35},
		{"– heavy pods: pod-seconds out of service ÷ the Deployment's", ratio("heavy-berth outage", "heavy-deployment outage"), 0.4},
	}
}

var rows = [][2]string{
	{"floor update", "Update 1,000 pods: the floor"}, {"json floor update", "– the floor with JSON patches"}, {"clearing floor update", "– the floor, clearing managedFields"},
	{"deployment update", "– a Deployment"}, {"1000 update", "– Berth"},
	{"floor scale", "Scale to 1,000: the floor"}, {"1000 scale", "– Berth"},
	{"10000 scale", "One set of 10,000: scale"}, {"10000 update", "– update"}, {"sets scale", "1,000 sets of 10: scale"}, {"sets update", "– update"},
	{"500 nodes", "A job on 500 nodes"}, {"5000 nodes", "A job on 5,000 nodes"}, {"50 jobs", "50 jobs on 500 nodes"},
}

// report is Markdown. It leaves out what was not measured.
func (f figures) report() string {
	var text strings.Builder
	line := func(cells ...string) { text.WriteString("| " + strings.Join(cells, " | ") + " |\n") }
	header := func(cells ...string) {
		line(cells...)
		text.WriteString(strings.Repeat("|---", len(cells)) + "|\n")
	}
	cell := func(format, name string) string {
		return strings.TrimSuffix(fmt.Sprintf(format, f.median(name)), "NaN")
	}

	header("Work", "Runs", "Wall, s", "Controller CPU, s", "Peak MiB", "Writes", "API server CPU, s")
	for _, row := range rows {
		if name := row[0]; len(f[name+" wall"]) > 0 {
			writes := cell("%.0f", name+" writes")
			if name == "deployment update" {
				writes = "" // only Berth's identity is audited
			}
			line(row[1], fmt.Sprint(len(f[name+" wall"])), cell("%.1f", name+" wall"), cell("%.2f", name+" cpu"), cell("%.0f", name+" peak"), writes, cell("%.1f", name+" server cpu"))
		}
	}
	text.WriteString("\n")
	header("20 pods on the real node", "Berth: pod-seconds out of service", "wall, s", "Deployment: pod-seconds", "wall, s")
	for _, name := range []string{"heavy", "tiny"} {
		if len(f[name+"-berth wall"]) > 0 {
			line(name, cell("%.0f", name+"-berth outage"), cell("%.1f", name+"-berth wall"), cell("%.0f", name+"-deployment outage"), cell("%.1f", name+"-deployment wall"))
		}
	}
	text.WriteString("\n")
	header("Figure", "Measured", "Target", "")
	for _, g := range f.goals() {
		if !math.IsNaN(g.value) {
			line(g.what, fmt.Sprintf("%.3g", g.value), fmt.Sprint("≤ ", g.most), map[bool]string{true: "met", false: "**missed**"}[g.value <= g.most])
		}
	}
	return text.String()
}

// plot draws each goal as a share of its target, in SVG.
func (f figures) plot() string {
	const labelWidth, targetWidth, rowHeight = 430, 170, 20
	goals := slices.DeleteFunc(f.goals(), func(g goal) bool { return math.IsNaN(g.value) || g.most == 0 })
	var bars strings.Builder
	for i, g := range goals {
		y, width := rowHeight*(i+2), targetWidth*min(max(g.value/g.most, 0), 2)
		fmt.Fprintf(&bars, `<text x="8" y="%d">%s</text><rect x="%d" y="%d" width="%.0f" height="14" fill="%s"/><text x="%.0f" y="%d">%.3g</text>`+"\n",
			y, g.what, labelWidth, y-12, width, map[bool]string{true: "#3b7dd8", false: "#d8703b"}[g.value <= g.most], labelWidth+max(width, targetWidth)+6, y, g.value)
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
%s<path d="M%[4]d 22V%[2]d" stroke="black"/><text x="%[4]d" y="16" text-anchor="middle">target (shorter is better)</text>
</svg>
`, labelWidth+2*targetWidth+50, rowHeight*(len(goals)+2), bars.String(), labelWidth+targetWidth)
}
