package main

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/berth-project/berth/pkg/apis/apps/v1alpha1"
)

const manyJobs = 50

// pull creates a job for each image at once, and returns when all have pulled on every node.
func (b *bench) pull(name string, images ...string) func() error {
	jobs := b.Berth.AppsV1alpha1().ImagePullJobs(metav1.NamespaceDefault)
	done := func(object runtime.Object) bool {
		s := &object.(*v1alpha1.ImagePullJob).Status
		return s.CompletionTime != nil && int(s.Succeeded) == max(b.nodes, 1)
	}
	return func() error {
		return b.watchUntil(jobs.Watch, len(images), done, func() error {
			return forEach(b.ctx, len(images), func(i int) error {
				_, err := jobs.Create(b.ctx, &v1alpha1.ImagePullJob{
					ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(name, "-", i)},
					Spec: v1alpha1.ImagePullJobSpec{
						Image:                images[i],
						ImagePullJobTemplate: v1alpha1.ImagePullJobTemplate{Parallelism: new(intstr.FromInt32(50))},
					},
				}, metav1.CreateOptions{})
				return err
			})
		})
	}
}

func (b *bench) fewNodes() error {
	images := make([]string, manyJobs)
	for i := range images {
		images[i] = fmt.Sprintf("app-%d:v1", i)
	}
	return steps(
		b.startBerth,
		b.measured("500 nodes", b.pull("one", "web:v1")),
		b.measured("50 jobs", b.pull("many", images...)),
	)
}

func (b *bench) manyNodes() error {
	return steps(b.startBerth, b.measured("5000 nodes", b.pull("one", "web:v1")))
}
