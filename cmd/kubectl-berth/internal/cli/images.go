package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-project/berth/internal/image/imageref"
	"github.com/berth-project/berth/internal/pod/podstate"
	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

// imagesOptions are the flags of images.
type imagesOptions struct {
	allNamespaces bool
	nodes         []string
	onlyMissing   bool
}

func (s *session) imagesCommand() *cobra.Command {
	var options imagesOptions
	cmd := &cobra.Command{
		Use:               "images [IMAGE...]",
		Short:             "Show which nodes have the images of pull jobs, and why the others do not",
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: s.connected(func(ctx context.Context, images []string) error {
			return s.images(ctx, images, options)
		}),
	}
	flags := cmd.Flags()
	flags.BoolVarP(&options.allNamespaces, "all-namespaces", "A", false, "The jobs of all namespaces.")
	flags.StringSliceVar(&options.nodes, "nodes", nil, "Node names. Default: all nodes.")
	flags.BoolVar(&options.onlyMissing, "missing", false, "Leave out the nodes that have the image.")
	_ = cmd.RegisterFlagCompletionFunc("nodes", s.completing(s.nodeNames))
	return cmd
}

func (s *session) images(ctx context.Context, images []string, options imagesOptions) error {
	namespace := s.namespace
	if options.allNamespaces {
		namespace = metav1.NamespaceAll
	}
	jobs, err := s.jobsOfImages(ctx, namespace, images)
	if err != nil {
		return err
	}
	fleet, err := s.readFleet(ctx, options.nodes)
	if err != nil {
		return err
	}

	rows := []imageRow{}
	for _, job := range jobs {
		podNodes, err := s.nodesOfSelectedPods(ctx, &job)
		if err != nil {
			return err
		}
		rows = append(rows, fleet.rowsOf(&job, podNodes)...)
	}
	slices.SortStableFunc(rows, byImageAndNode)
	present := len(rows) - len(slices.DeleteFunc(slices.Clone(rows), imageRow.isPresent))
	total := len(rows)
	if options.onlyMissing {
		rows = slices.DeleteFunc(rows, imageRow.isPresent)
	}
	return s.print(rows, func(out *textWriter) {
		drawImageRows(out, rows)
		out.linef("%d of %d present, for %d jobs", present, total, len(jobs))
	})
}

// jobsOfImages returns all jobs if no image is named.
func (s *session) jobsOfImages(
	ctx context.Context, namespace string, images []string,
) ([]v1alpha1.ImagePullJob, error) {
	var keys []imageref.Key
	for _, image := range images {
		key, err := imageref.Parse(image)
		if err != nil {
			return nil, err
		}
		keys = append(keys, key)
	}
	list, err := s.berth.AppsV1alpha1().ImagePullJobs(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(job v1alpha1.ImagePullJob) bool {
		key, _ := imageref.Parse(job.Spec.Image) // a malformed one is none of the keys
		return len(keys) > 0 && !slices.Contains(keys, key)
	}), nil
}

// readFleet reads all nodes if none is named.
func (s *session) readFleet(ctx context.Context, names []string) (fleet, error) {
	nodes, err := s.kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fleet{}, err
	}
	nodeImages, err := s.berth.AppsV1alpha1().NodeImages().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fleet{}, err
	}
	f := fleet{nodes: nodes.Items, nodeImages: map[string]*v1alpha1.NodeImage{}}
	for i := range nodeImages.Items {
		f.nodeImages[nodeImages.Items[i].Name] = &nodeImages.Items[i]
	}
	if len(names) == 0 {
		return f, nil
	}
	for _, name := range names {
		if !slices.ContainsFunc(f.nodes, func(node corev1.Node) bool { return node.Name == name }) {
			return fleet{}, errors.New("there is no node " + name)
		}
	}
	f.nodes = slices.DeleteFunc(f.nodes, func(node corev1.Node) bool { return !slices.Contains(names, node.Name) })
	return f, nil
}

// nodesOfSelectedPods returns none for a job with no podSelector, or a malformed one.
func (s *session) nodesOfSelectedPods(ctx context.Context, job *v1alpha1.ImagePullJob) (nodes []string, err error) {
	if job.Spec.PodSelector == nil || job.Status.CompletionTime != nil {
		return nil, nil
	}
	selector, malformed := metav1.LabelSelectorAsSelector(&job.Spec.PodSelector.LabelSelector)
	if malformed != nil {
		return nil, nil //nolint:nilerr // the job's status says so
	}
	pods, err := s.kube.CoreV1().Pods(job.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector.String()})
	if err != nil {
		return nil, err
	}
	for _, pod := range pods.Items {
		if podstate.Active(&pod) {
			nodes = append(nodes, pod.Spec.NodeName)
		}
	}
	return nodes, nil
}

func drawImageRows(out *textWriter, rows []imageRow) {
	if len(rows) == 0 {
		return
	}
	out.linef("IMAGE\tNODE\tSTATE\tDIGEST\tJOB\tDETAIL")
	for _, row := range rows {
		// As much of a digest as docker images shows.
		out.linef("%s\t%s\t%s\t%.19s\t%s/%s\t%s",
			row.Image, row.Node, row.State, row.Digest, row.Namespace, row.Job, row.Detail)
	}
}
