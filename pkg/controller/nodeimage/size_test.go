package nodeimage

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// failAll answers every entry with the longest message, in characters that JSON escapes.
func (b *bench) failAll() {
	now := metav1.NewTime(b.now)
	result := v1alpha1.PullResult{
		Phase: v1alpha1.ImagePhaseFailed, Reason: v1alpha1.PullNotFound, Unconfirmed: true,
		Message: strings.Repeat("<", 1024), CompletionTime: &now,
	}
	answer := func(_ imageref.Key, tag *v1alpha1.ImageTagSpec) *v1alpha1.ImageTagStatus {
		return &v1alpha1.ImageTagStatus{Tag: tag.Tag, Version: tag.Version, StartTime: &now, PullResult: result}
	}
	b.nodeImage.Status = pulltask.BuildStatus(b.nodeImage, answer)
}

func (b *bench) countEntered(requests []pulltask.Request) int {
	entered := 0
	for _, request := range requests {
		if pulltask.Find(b.nodeImage, request.Image, request.Job.UID).State != pulltask.Absent {
			entered++
		}
	}
	return entered
}

func TestNoJobsMakeANodeImageTooLargeToStore(t *testing.T) {
	const etcdLimit, forMetadata = 1536 << 10, 200 << 10
	long := strings.Repeat("n", 240)
	ownTag := func(r *pulltask.Request, i int) { r.Image.Tag = fmt.Sprint(i) }
	cases := map[string]struct {
		jobs         int
		edit         func(r *pulltask.Request, i int)
		leastEntered int
	}{
		"ordinary tags":     {1100, ownTag, 1024},
		"owners of one tag": {2000, func(r *pulltask.Request, _ int) { r.Job.Name = long }, 1000},
		"long names": {1100, func(r *pulltask.Request, i int) {
			r.Job.Name = long
			r.Image = imageref.Key{Name: fmt.Sprint(long, i%256), Tag: fmt.Sprint(long[:120], i)}
		}, 256},
		"sandbox configs in many namespaces": {100, func(r *pulltask.Request, i int) {
			r.Job.Namespace, r.Image.Name = fmt.Sprint(i), fmt.Sprint(i)
			r.SandboxConfig = &v1alpha1.SandboxConfig{Labels: map[string]string{"a": strings.Repeat("<", 5000)}}
		}, 10},
		"secrets in many namespaces": {100, func(r *pulltask.Request, i int) {
			r.Job.Namespace, r.Image.Name = fmt.Sprint(i), fmt.Sprint(i)
			for j := range 64 {
				r.Secrets = append(r.Secrets, v1alpha1.ReferenceObject{Name: fmt.Sprint(long, j)})
			}
		}, 10},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			b := newBench(t)
			var requests []pulltask.Request
			for i := range c.jobs {
				request := b.request(types.UID(fmt.Sprintf("%036d", i)), app, 600)
				request.Job.Namespace, request.Job.Name = "namespace", "job-of-a-usual-length"
				c.edit(&request, i)
				requests = append(requests, request)
			}
			b.plan(requests...)
			b.failAll()
			entered := b.countEntered(requests)

			// A retry keeps the last failure in the claim.
			for i := range requests {
				requests[i].Renewals = 1
			}
			b.plan(requests...)
			b.failAll()

			encoded, err := json.Marshal(b.nodeImage)
			if err != nil || len(encoded) > etcdLimit-forMetadata || entered < c.leastEntered {
				t.Errorf("%d jobs were entered, in %d KiB: %v", entered, len(encoded)>>10, err)
			}
		})
	}
}
