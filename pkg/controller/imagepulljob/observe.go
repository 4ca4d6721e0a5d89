package imagepulljob

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/image/pulljob"
	"github.com/berth-project/berth/internal/image/pulltask"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/internal/reconcile/ownwrites"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
	"github.com/berth-project/berth/pkg/controller/internal/narrowwatch"
)

// resolvedSpec is what follows from a job's spec before any node is looked at.
type resolvedSpec struct {
	// invalid says what is wrong with the spec.
	invalid string
	options pulljob.Options
	// registry is that of the image.
	registry string
	// podNodes are the nodes of the pods that podSelector selects, unless podsUnreadable says why they are not known.
	podNodes       []string
	podsUnreadable string
}

// snapshot is all that makePlan knows of a job and the cluster.
type snapshot struct {
	job *v1alpha1.ImagePullJob
	resolvedSpec

	// targets are all nodes, by name.
	targets []*target
	// requests are those that the job has on the board, by node.
	requests map[string]pulltask.Request
	// requestCounts counts all jobs' requests there, by node.
	requestCounts map[string]int
	// allRequests has them, if the registry has a limit.
	allRequests map[string][]pulltask.Request
	line        registryLine

	secrets        []v1alpha1.ReferenceObject
	secretProblems []string
}

// resolveSpec validates the spec, and follows its podSelector to the nodes.
func (p *pass) resolveSpec() (resolvedSpec, error) {
	spec := readSpec(p.job)
	if spec.invalid != "" {
		return spec, nil
	}
	if p.job.Spec.PodSelector == nil {
		p.pods.Hold(p.key)
		return spec, nil
	}

	selector, err := metav1.LabelSelectorAsSelector(&p.job.Spec.PodSelector.LabelSelector)
	if err != nil {
		return spec, err
	}
	watches := p.pods.Hold(p.key, narrowwatch.Scope{Namespace: p.job.Namespace, Labels: selector.String()})
	pods, err := watches[0].List()
	if errors.Is(err, ownwrites.ErrCacheBehind) {
		return spec, err
	}
	if err != nil {
		spec.podsUnreadable = fmt.Sprint("the pods cannot be read: ", err)
	}
	spec.podNodes = nodesOf(pods)
	return spec, nil
}

// readSpec is what follows from the job alone.
func readSpec(job *v1alpha1.ImagePullJob) resolvedSpec {
	image, _ := imageref.Parse(job.Spec.Image) // validate reports the error
	return resolvedSpec{
		invalid:  validate(&job.Spec),
		options:  pulljob.ReadOptions(job.Annotations, &job.Spec.ImagePullJobTemplate),
		registry: image.Registry(),
	}
}

func nodesOf(pods []*corev1.Pod) []string {
	var nodes []string
	for _, pod := range pods {
		if pod.Spec.NodeName != "" && podstate.Active(pod) {
			nodes = append(nodes, pod.Spec.NodeName)
		}
	}
	return nodes
}

// observe reads the board and the caches. It writes nothing.
func (p *pass) observe(spec resolvedSpec, line registryLine) (snapshot, error) {
	// The requests come first: one that is gone from the board is then certain to be in the cache.
	requests := p.config.Requests.OfJob(p.job.UID)
	requestCounts := p.config.Requests.Waiting()
	var allRequests map[string][]pulltask.Request
	if line.limit > 0 {
		allRequests = p.config.Requests.All()
		for _, left := range line.left {
			allRequests[left.node] = append(allRequests[left.node], left.Request)
		}
	}

	nodes, err := p.nodes.List(labels.Everything())
	if err != nil {
		return snapshot{}, err
	}
	nodeImages, err := p.nodeImages.List(labels.Everything())
	if err != nil {
		return snapshot{}, err
	}
	return snapshot{
		job:            p.job,
		resolvedSpec:   spec,
		targets:        p.targets.update(nodes, nodeImages),
		requests:       requests,
		requestCounts:  requestCounts,
		allRequests:    allRequests,
		line:           line,
		secrets:        p.memory.secrets.references,
		secretProblems: p.memory.secrets.problems,
	}, nil
}
