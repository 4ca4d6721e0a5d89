package imagepulljob

import (
	"cmp"
	"hash/fnv"
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-project/berth/internal/image/pulljob"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/kube/apiobject"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// The times of an entry, in seconds.
const (
	// The entry of a job that ends outlives the job's need for it by ttlMargin and less than ttlJitter more.
	ttlMargin = 300
	ttlJitter = 300

	// A job that never ends pulls again when its entry expires: after a day, give or take ten minutes.
	repeatEvery  = 24 * 60 * 60
	repeatJitter = 1200
	// leastRepeatDeadline bounds each of those pulls, unless a single attempt may take longer.
	leastRepeatDeadline = 1800
)

func (p *planner) newRequest(node string, renewals int32) pulltask.Request {
	job := p.job
	pullPolicy := cmp.Or(job.Spec.ImagePullPolicy, corev1.PullIfNotPresent)
	if p.options.Refresh > 0 && renewals > 0 {
		pullPolicy = corev1.PullAlways // only the registry knows whether the tag has moved
	}
	var jitter int64
	if !pulljob.KeepsEntries(job) {
		jitter = jitterFor(job.UID, node)
	}
	return pulltask.Request{
		Job: corev1.ObjectReference{
			APIVersion: v1alpha1.SchemeGroupVersion.String(),
			Kind:       string(apiobject.ImagePullJob),
			Namespace:  job.Namespace,
			Name:       job.Name,
			UID:        job.UID,
		},
		Image:           p.image,
		Renewals:        renewals,
		ImagePullPolicy: pullPolicy,
		Policy:          entryPolicy(&job.Spec.ImagePullJobTemplate, jitter),
		Secrets:         p.secrets,
		SandboxConfig:   job.Spec.SandboxConfig,
	}
}

// jitterFor returns a number that differs from node to node, and not from sync to sync.
func jitterFor(job types.UID, node string) int64 {
	digest := fnv.New32a()
	digest.Write([]byte(string(job) + "/" + node))
	return int64(digest.Sum32())
}

// entryPolicy derives a node's limits from the job's. The jitter keeps the entries of many nodes from expiring
// together.
func entryPolicy(spec *v1alpha1.ImagePullJobTemplate, jitter int64) v1alpha1.ImageTagPullPolicy {
	timeout, retries := pulltask.Attempts(spec.PullPolicy)
	policy := v1alpha1.ImageTagPullPolicy{
		PullPolicy: v1alpha1.PullPolicy{
			TimeoutSeconds: new(int32(timeout)),
			BackoffLimit:   new(int32(retries)),
		},
	}
	if spec.CompletionPolicy.Type == v1alpha1.Never {
		policy.TTLSecondsAfterFinished = new(int32(repeatEvery - repeatJitter/2 + jitter%repeatJitter))
		policy.ActiveDeadlineSeconds = new(max(leastRepeatDeadline, timeout))
		return policy
	}

	// With the defaults the entry is needed for 600 s × 3 retries, which makes a TTL from 2100 to 2399 s.
	needed := secondsNeeded(&spec.CompletionPolicy, timeout*retries)
	needed = min(max(needed, 0), math.MaxInt32-ttlMargin-ttlJitter)
	policy.TTLSecondsAfterFinished = new(int32(needed + ttlMargin + jitter%ttlJitter))
	policy.ActiveDeadlineSeconds = spec.CompletionPolicy.ActiveDeadlineSeconds
	return policy
}

// secondsNeeded estimates how long a job that ends may outlast its pull on one node.
func secondsNeeded(completion *v1alpha1.CompletionPolicy, retrySeconds int64) int64 {
	switch {
	case completion.TTLSecondsAfterFinished != nil:
		return int64(*completion.TTLSecondsAfterFinished)
	case completion.ActiveDeadlineSeconds != nil:
		return *completion.ActiveDeadlineSeconds
	default:
		return retrySeconds
	}
}
