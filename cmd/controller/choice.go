package main

import (
	"context"
	"errors"
	"slices"

	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/berth-project/berth/internal/process/preflight"
	"github.com/berth-project/berth/pkg/controller"
	"github.com/berth-project/berth/pkg/controller/cloneset"
	"github.com/berth-project/berth/pkg/controller/imagepulljob"
	"github.com/berth-project/berth/pkg/controller/workload"
)

// choice is what the process runs, given its flags and what the cluster has.
type choice struct {
	names []string
	// foreignPulls says that the workload controller pulls through ImagePullJobs that another process serves.
	foreignPulls bool
	// policies says that workloads can take the steps of RolloutPolicies.
	policies bool
	// keepWarm says that berth.dev/keep-warm is served.
	keepWarm bool
}

// besideOpenKruise is what remains of the choice while OpenKruise's manager runs, and serves the jobs.
func (c choice) besideOpenKruise() choice {
	return choice{
		names:        []string{workload.Name},
		foreignPulls: c.foreignPulls || slices.Contains(c.names, imagepulljob.Name),
		policies:     c.policies,
	}
}

// choose checks that the cluster has what the selected controllers need. It logs what the process will do without.
func (p *process) choose(ctx context.Context, restConfig *rest.Config, selected []string) (choice, error) {
	required := p.required(selected)
	if err := preflight.Check(ctx, restConfig, p.needs(required)); err != nil {
		return choice{}, err
	}
	if !slices.Contains(selected, workload.Name) {
		return choice{names: selected}, nil
	}

	pullsImages := slices.Contains(selected, imagepulljob.Name)
	if !slices.Contains(required, workload.Name) {
		const without = "Not running the workload controller; see docs/running.md"
		possible, err := checkOptional(ctx, restConfig, preflight.ForWorkloads(pullsImages), without)
		if !possible {
			return choice{names: required}, err
		}
	}
	if pullsImages {
		return choice{names: selected}, nil
	}
	const without = "Deployments, StatefulSets and DaemonSets will be updated without pulling first"
	possible, err := checkOptional(ctx, restConfig, preflight.ForPullingFirst(), without)
	return choice{names: selected, foreignPulls: possible}, err
}

// servesPolicies does without them where it must, so that an install from before them still starts.
func servesPolicies(ctx context.Context, restConfig *rest.Config, names []string) (bool, error) {
	if !slices.Contains(names, cloneset.Name) && !slices.Contains(names, workload.Name) {
		return false, nil
	}
	const without = "A workload that names a RolloutPolicy will not be updated; see docs/canary.md"
	return checkOptional(ctx, restConfig, preflight.ForPolicies(), without)
}

// keepsWarm does without, for the same reason.
func keepsWarm(ctx context.Context, restConfig *rest.Config, names []string) (bool, error) {
	if !controller.CanKeepWarm(names) {
		return false, nil
	}
	const without = "No workload will be kept warm; see docs/warm-nodes.md"
	return checkOptional(ctx, restConfig, preflight.ForKeepingWarm(), without)
}

// required leaves out a workload controller that only "*" has added, so that an install from before it still starts.
func (p *process) required(selected []string) []string {
	if len(selected) == 1 || slices.Contains(p.config.Controllers, workload.Name) {
		return selected
	}
	return slices.DeleteFunc(slices.Clone(selected), func(name string) bool { return name == workload.Name })
}

func (p *process) needs(names []string) []preflight.Need {
	needs := preflight.ForControllers(names)
	if p.election.Enabled {
		needs = append(needs, preflight.ForLease(p.election.Namespace, p.election.Name)...)
	}
	return needs
}

// checkOptional logs the message if the cluster lacks what is needed. A cluster that does not answer is an error.
func checkOptional(
	ctx context.Context, restConfig *rest.Config, needs []preflight.Need, message string,
) (possible bool, err error) {
	err = preflight.Check(ctx, restConfig, needs)
	if lacking, ok := errors.AsType[*preflight.LackError](err); ok {
		klog.FromContext(ctx).Info(message, "cause", lacking.Lack)
		return false, nil
	}
	return err == nil, err
}
