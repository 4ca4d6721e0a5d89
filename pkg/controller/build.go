package controller

import (
	"fmt"

	"k8s.io/client-go/informers"

	"github.com/berth-project/berth/pkg/controller/cloneset"
	"github.com/berth-project/berth/pkg/controller/imagelistpulljob"
	"github.com/berth-project/berth/pkg/controller/imagepulljob"
	"github.com/berth-project/berth/pkg/controller/keepwarm"
	"github.com/berth-project/berth/pkg/controller/nodeimage"
	"github.com/berth-project/berth/pkg/controller/workload"
)

// builder gives each controller its part of the host's Config.
type builder struct {
	Config
	// requests connects the ImagePullJob and NodeImage controllers.
	requests *nodeimage.Requests
	// pullsImages says that the ImagePullJob controller is selected, so that a rollout can pull first.
	pullsImages   bool
	runsCloneSets bool
}

func (b builder) build(name string) (Controller, error) {
	switch name {
	case cloneset.Name:
		return cloneset.New(b.cloneSetConfig())
	case imagepulljob.Name:
		return imagepulljob.New(b.imagePullJobConfig())
	case imagelistpulljob.Name:
		return imagelistpulljob.New(b.imageListPullJobConfig())
	case nodeimage.Name:
		return nodeimage.New(b.nodeImageConfig())
	case workload.Name:
		return workload.New(b.workloadConfig())
	case keepwarm.Name:
		return keepwarm.New(b.keepWarmConfig())
	default:
		return nil, fmt.Errorf("unknown controller %q", name)
	}
}

func (b builder) cloneSetConfig() cloneset.Config {
	core := b.KubeInformers.Core().V1()
	berth := b.Informers.Apps().V1alpha1()
	config := cloneset.Config{
		KubeClient:         b.KubeClient,
		Client:             b.Client,
		CloneSets:          berth.CloneSets(),
		Pods:               core.Pods(),
		Revisions:          b.KubeInformers.Apps().V1().ControllerRevisions(),
		Claims:             core.PersistentVolumeClaims(),
		Nodes:              core.Nodes(),
		ClearManagedFields: b.ClearManagedFields,
		KeyNamespace:       b.KeyNamespace,
		Registerer:         b.Registerer,
		Workers:            b.Workers,
	}
	if b.pullsImages {
		config.Images = &cloneset.ImageInformers{NodeImages: berth.NodeImages(), Jobs: berth.ImagePullJobs()}
	}
	if b.Policies != nil {
		rollouts := b.Policies.Informers.Berth().V1alpha1()
		config.Steps = &cloneset.Steps{
			Client:     b.Policies.Client,
			States:     rollouts.RolloutStates(),
			Policies:   rollouts.RolloutPolicies(),
			Prometheus: b.Policies.Prometheus,
		}
	}
	return config
}

func (b builder) imagePullJobConfig() imagepulljob.Config {
	berth := b.Informers.Apps().V1alpha1()
	return imagepulljob.Config{
		KubeClient:      b.KubeClient,
		Client:          b.Client,
		Nodes:           b.KubeInformers.Core().V1().Nodes(),
		NodeImages:      berth.NodeImages(),
		Jobs:            berth.ImagePullJobs(),
		Requests:        b.requests,
		DaemonNamespace: b.DaemonNamespace,
		RegistryLimits:  &b.RegistryLimits,
		Registerer:      b.Registerer,
		Workers:         b.Workers,
	}
}

func (b builder) imageListPullJobConfig() imagelistpulljob.Config {
	berth := b.Informers.Apps().V1alpha1()
	return imagelistpulljob.Config{
		KubeClient: b.KubeClient,
		Client:     b.Client,
		Lists:      berth.ImageListPullJobs(),
		Jobs:       berth.ImagePullJobs(),
		Registerer: b.Registerer,
		Workers:    b.Workers,
	}
}

func (b builder) nodeImageConfig() nodeimage.Config {
	berth := b.Informers.Apps().V1alpha1()
	return nodeimage.Config{
		KubeClient:     b.KubeClient,
		Client:         b.Client,
		Nodes:          b.KubeInformers.Core().V1().Nodes(),
		NodeImages:     berth.NodeImages(),
		Jobs:           berth.ImagePullJobs(),
		Requests:       b.requests,
		CreationDelay:  b.NodeImageCreationDelay,
		StartupTimeout: b.StartupTimeout,
		Registerer:     b.Registerer,
		Workers:        b.Workers,
	}
}

// workloadInformers has the Deployments, StatefulSets and DaemonSets, so that no two controllers cache them twice.
func (b builder) workloadInformers() informers.SharedInformerFactory {
	if b.Workloads != nil && b.Workloads.KubeInformers != nil {
		return b.Workloads.KubeInformers
	}
	return b.KubeInformers
}

func (b builder) keepWarmConfig() keepwarm.Config {
	apps, berth := b.workloadInformers().Apps().V1(), b.Informers.Apps().V1alpha1()
	config := keepwarm.Config{
		KubeClient:   b.KubeClient,
		Client:       b.Client,
		Lists:        berth.ImageListPullJobs(),
		Deployments:  apps.Deployments(),
		StatefulSets: apps.StatefulSets(),
		DaemonSets:   apps.DaemonSets(),
		Registerer:   b.Registerer,
		Workers:      b.Workers,
	}
	if b.runsCloneSets {
		config.CloneSets = berth.CloneSets()
	}
	return config
}

func (b builder) workloadConfig() workload.Config {
	kube := b.workloadInformers()
	apps := kube.Apps().V1()
	config := workload.Config{
		KubeClient:         b.KubeClient,
		Client:             b.Workloads.Client,
		States:             b.Workloads.Informers.Berth().V1alpha1().RolloutStates(),
		Deployments:        apps.Deployments(),
		StatefulSets:       apps.StatefulSets(),
		DaemonSets:         apps.DaemonSets(),
		Pods:               kube.Core().V1().Pods(),
		ReplicaSets:        apps.ReplicaSets(),
		Revisions:          apps.ControllerRevisions(),
		ClearManagedFields: b.ClearManagedFields,
		KeyNamespace:       b.KeyNamespace,
		Registerer:         b.Registerer,
		Workers:            b.Workers,
	}
	if b.Policies != nil {
		config.Policies = b.Policies.Informers.Berth().V1alpha1().RolloutPolicies()
		config.Prometheus = b.Policies.Prometheus
	}
	if b.pullsImages || b.Workloads.ForeignPulls {
		berth := b.Informers.Apps().V1alpha1()
		config.Images = &workload.Images{
			Client:     b.Client,
			Nodes:      b.KubeInformers.Core().V1().Nodes(),
			NodeImages: berth.NodeImages(),
			Jobs:       berth.ImagePullJobs(),
			Foreign:    b.Workloads.ForeignPulls,
		}
	}
	return config
}
