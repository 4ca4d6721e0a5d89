package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"

	"sigs.k8s.io/kustomize/kyaml/yaml"
)

// The limits of plan, each for all its files together. They keep a small file from taking minutes or gigabytes.
const (
	mebibyte = 1 << 20

	mostFileBytes = 8 * mebibyte
	mostListDepth = 8
	mostWorkloads = 500
	// The forecast holds a copy of every pod.
	mostPods     = 10_000
	mostPodBytes = 256 * mebibyte

	// The forecast goes through all pods for each wave, so a large workload gets fewer.
	mostWaves          = 1000
	mostPodsTimesWaves = 1_000_000
)

// inputSize counts the bytes that plan has read, as their YAML aliases would make them.
type inputSize int

// read takes one more input, if that keeps the total within the limit.
func (s *inputSize) read(input io.Reader) ([]byte, error) {
	room := mostFileBytes - int(*s)
	data, err := io.ReadAll(io.LimitReader(input, int64(room)+1))
	if err != nil {
		return nil, err
	}
	if len(data) > room {
		return nil, fmt.Errorf("it is too large: plan takes at most %d MiB in all", mostFileBytes/mebibyte)
	}
	expanded := expandedSize(data)
	if expanded > room {
		return nil, fmt.Errorf("it is too large once its YAML aliases are expanded: plan takes at most %d MiB in all",
			mostFileBytes/mebibyte)
	}
	*s += inputSize(max(len(data), expanded))
	return data, nil
}

// expandedSize measures the documents up to the first that is not YAML, which their real reader reports.
// It does not measure a file without aliases.
func expandedSize(data []byte) int {
	if !bytes.ContainsRune(data, '&') || !bytes.ContainsRune(data, '*') {
		return 0
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	total := 0
	for total <= mostFileBytes {
		var document yaml.Node
		if err := decoder.Decode(&document); err != nil {
			break
		}
		total += nodeSize(&document, map[*yaml.Node]int{})
	}
	return total
}

// nodeSize counts a byte for each node and for each byte of its value, and stops just beyond the limit. It keeps the
// size of each anchored node in anchored, so an alias costs one look-up however much it stands for.
//
// In [&a [x, x], *a, *a] the inner list counts 1+2+2 = 5, and the whole 1+5+5+5 = 16.
func nodeSize(node *yaml.Node, anchored map[*yaml.Node]int) int {
	const tooLarge = mostFileBytes + 1
	if node.Alias != nil {
		size, measured := anchored[node.Alias]
		if !measured {
			// The alias lies within the node that it stands for, so it expands without end.
			return tooLarge
		}
		return size
	}
	size := 1 + len(node.Value)
	for _, child := range node.Content {
		size = min(size+nodeSize(child, anchored), tooLarge)
	}
	if node.Anchor != "" {
		anchored[node] = size
	}
	return size
}

// forecastLoad is what the workloads of a file ask of the forecast.
type forecastLoad struct {
	pods     int
	podBytes int
}

// add counts a workload, and fails if that takes the file beyond a limit.
func (l *forecastLoad) add(w workload) error {
	pods := w.podsToForecast()
	l.pods += pods
	if l.pods > mostPods {
		return fmt.Errorf("it brings the file to %d pods, and plan takes at most %d", l.pods, mostPods)
	}
	template, err := w.template()
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(template)
	if err != nil {
		return err
	}
	l.podBytes += pods * len(encoded)
	if l.podBytes > mostPodBytes {
		return fmt.Errorf("it brings the file's pods to %d MiB, and plan takes at most %d MiB",
			l.podBytes/mebibyte, mostPodBytes/mebibyte)
	}
	return nil
}

// waveLimit is how many of a workload's waves to work out: 1,000 for up to 1,000 pods, 500 for 2,000 and 100 for
// 10,000.
func waveLimit(w workload) int {
	return min(mostWaves, mostPodsTimesWaves/max(w.podsToForecast(), 1))
}
