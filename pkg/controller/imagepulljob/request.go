package imagepulljob

import (
	"cmp"
	"hash/fnv"
	"math"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

func (p *planner) request(node string, renewals int32) pulltask.Request {
	job := p.job
	digest := fnv.New32a()
	digest.Write([]byte(string(job.UID) + "/" + node))
	return pulltask.Request{
		Job: corev1.ObjectReference{
			APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: string(pulltask.JobKind), Namespace: job.Namespace, Name: job.Name, UID: job.UID,
		},
		Image:           p.image,
		Renewals:        renewals,
		ImagePullPolicy: cmp.Or(job.Spec.ImagePullPolicy, corev1.PullIfNotPresent),
		Policy:          entryPolicy(&job.Spec.ImagePullJobTemplate, int64(digest.Sum32())),
		Secrets:         p.secrets,
		SandboxConfig:   job.Spec.SandboxConfig,
	}
}

// entryPolicy derives a node's limits from the job's. The jitter keeps the entries of many nodes from expiring together.
func entryPolicy(spec *v1alpha1.ImagePullJobTemplate, jitter int64) v1alpha1.ImageTagPullPolicy {
	timeout, retries := pulltask.Attempts(spec.PullPolicy)
	policy := v1alpha1.ImageTagPullPolicy{PullPolicy: v1alpha1.PullPolicy{TimeoutSeconds: new(int32(timeout)), BackoffLimit: new(int32(retries))}}
	completion := &spec.CompletionPolicy
	if completion.Type == v1alpha1.Never {
		policy.TTLSecondsAfterFinished = new(int32(86400 - 600 + jitter%1200))
		policy.ActiveDeadlineSeconds = new(max(1800, timeout))
		return policy
	}

	base := timeout * retries
	if completion.TTLSecondsAfterFinished != nil {
		base = int64(*completion.TTLSecondsAfterFinished)
	} else if completion.ActiveDeadlineSeconds != nil {
		base = *completion.ActiveDeadlineSeconds
	}
	policy.TTLSecondsAfterFinished = new(int32(min(max(base, 0), math.MaxInt32-600) + 300 + jitter%300))
	policy.ActiveDeadlineSeconds = completion.ActiveDeadlineSeconds
	return policy
}
